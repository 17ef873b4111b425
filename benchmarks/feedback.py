"""How much of a ranking's error goes when its first hits are marked right or wrong, and the search runs again."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import cbir
from benchmarks.common import parser, print_table
from benchmarks.semantic import TASKS, semantic_index
from cbir.evaluation.datasets import Task
from cbir.evaluation.metrics import average_precision

_HITS = 200
MARKS = {"subjects": 3, "logos": 10}  # the hits that are marked in each task


def _precisions(index: cbir.Index, task: Task, marks: int, semantic: bool) -> tuple[float, float] | None:
    """Return the average precision on the unmarked images, before and after; None if all right ones are marked."""

    def ranking(like: list[Path], unlike: list[Path]) -> list[Path]:
        hits = index.search([(task.image, task.region), *like], _HITS, unlike=unlike, semantic=semantic, refine=False)
        return [hit.path for hit in hits if hit.path and hit.path not in {task.image, *task.ignored, *like}]

    before = ranking([], [])
    right, wrong = ([path for path in before[:marks] if (path in task.positives) == kind] for kind in (True, False))
    if not (rest := task.positives - {task.image, *right}):
        return None
    return average_precision(before[marks:], rest), average_precision(ranking(right, wrong), rest)


def rows(data: Path, names: list[str], every: int) -> Iterator[list[object]]:
    for name in names:
        dataset, marks = TASKS[name](data), MARKS[name]
        index, dataset = semantic_index(dataset), replace(dataset, tasks=dataset.tasks[::every])
        for semantic in (True, False):
            found = filter(None, (_precisions(index, task, marks, semantic) for task in dataset.tasks))
            before, after = 100 * np.mean(list(found), axis=0)
            removed = f"{(after - before) / (100 - before):.0%}"
            yield [name, marks, "yes" if semantic else "no", f"{before:.1f}", f"{after:.1f}", removed]


def main() -> None:
    options = parser(__doc__, MARKS)
    options.add_argument("--every", type=int, default=1, help="take only every so many of the queries")
    asked = options.parse_args()
    headings = ["", "hits marked", "semantic", "mAP before", "after", "error removed"]
    print_table(headings, rows(asked.data, asked.only, asked.every))
