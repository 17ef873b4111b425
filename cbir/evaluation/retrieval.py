"""Scoring an index on a data set."""

from statistics import fmean
from typing import Any

from cbir.engine.index import Index
from cbir.engine.progress import Progress, reporting
from cbir.evaluation.datasets import Dataset, Task
from cbir.parallel import stream, worker_count


def evaluate(
    dataset: Dataset, index: Index, *, workers: int | None = None, progress: Progress = False, **options: Any
) -> float:
    """Return the data set's own metric, such as mAP, over whole rankings. `options` are those of `Index.search`."""
    return fmean(query_scores(dataset, index, workers=workers, progress=progress, **options))


def query_scores(
    dataset: Dataset, index: Index, *, workers: int | None = None, progress: Progress = False, **options: Any
) -> list[float]:
    """Return the metric for each of `dataset.tasks`."""
    unreadable = {item.path for item in index.skipped}

    def score(task: Task) -> float:
        hits = [] if task.image in unreadable else index.search(task.image, None, region=task.region, **options)
        return dataset.score_task(task, dict.fromkeys(hit.path for hit in hits))  # a file of many pages counts once

    with reporting(progress) as report:
        scores = []
        for each in stream(score, dataset.tasks, worker_count(workers)):
            scores.append(each)
            report("Searching", len(scores), len(dataset.tasks))
    return scores
