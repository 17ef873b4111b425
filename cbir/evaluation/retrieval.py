"""Scoring an index on a data set."""

from pathlib import Path
from statistics import fmean
from typing import Any

from cbir.engine.index import Index
from cbir.engine.progress import Progress, reporting
from cbir.evaluation.datasets import Dataset, Task
from cbir.parallel import stream, worker_count


def evaluate(
    dataset: Dataset, index: Index, *, workers: int | None = None, progress: Progress = False, **options: Any
) -> float:
    """The data set's own metric over whole rankings. `options` are those of `Index.search`."""
    return fmean(query_scores(dataset, index, workers=workers, progress=progress, **options))


def query_scores(
    dataset: Dataset, index: Index, *, workers: int | None = None, progress: Progress = False, **options: Any
) -> list[float]:
    """The same for each of `dataset.tasks`."""
    unreadable = {item.path for item in index.skipped}

    def rank(task: Task) -> list[Path | None]:
        hits = [] if task.image in unreadable else index.search(task.image, None, region=task.region, **options)
        return list(dict.fromkeys(hit.path for hit in hits))  # a file of several pages counts once

    with reporting(progress) as report:
        scores = []
        rankings = stream(rank, dataset.tasks, worker_count(workers))
        for done, (task, ranking) in enumerate(zip(dataset.tasks, rankings, strict=True), 1):
            scores.append(dataset.score_task(task, ranking))
            report("Searching", done, len(dataset.tasks))
    return scores
