"""Scoring an index on a data set."""

from pathlib import Path
from typing import Any

from cbir.engine.index import Index
from cbir.engine.progress import Progress, reporting
from cbir.evaluation.datasets import Dataset, Task
from cbir.parallel import stream, worker_count


def evaluate(
    dataset: Dataset, index: Index, *, workers: int | None = None, progress: Progress = False, **options: Any
) -> float:
    """The data set's own metric over whole rankings. `options` are those of `Index.search`."""
    unreadable = {item.path for item in index.skipped}

    def rank(task: Task) -> list[Path | None]:
        hits = [] if task.image in unreadable else index.search(task.image, None, region=task.region, **options)
        return list(dict.fromkeys(hit.path for hit in hits))  # a file of several pages counts once

    with reporting(progress) as report:
        total = 0.0
        rankings = stream(rank, dataset.tasks, worker_count(workers))
        for done, (task, ranking) in enumerate(zip(dataset.tasks, rankings, strict=True), 1):
            total += dataset.score_task(task, ranking)
            report("Searching", done, len(dataset.tasks))
    return total / len(dataset.tasks)
