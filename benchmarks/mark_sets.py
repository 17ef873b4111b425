"""Finding a boxed mark, such as a letterhead or a logo, in other pictures."""

import csv
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from cbir.evaluation.datasets import Dataset, Task

_VARIANTS = {"centenary": "chief"}  # has no queries, and is neither right nor wrong for the mark that it varies

Search = Callable[[Task, bool], Iterable[Path | None]]  # a task's images, best first; only verified ones if True


class Scores(NamedTuple):
    """In percent. Recall is the mean over queries; precision is of all their verified hits together."""

    mean_average_precision: float
    recall: float
    precision: float


@dataclass(frozen=True)
class Marks:
    dataset: Dataset  # a task is named by its label
    pages: dict[str, frozenset[Path]]  # that have each label

    @classmethod
    def read(cls, folder: Path, queries: slice = slice(3)) -> "Marks":
        """From `images/` and `boxes.csv`. `queries` chooses among a label's boxes, the largest first."""
        images, boxes = folder.resolve() / "images", defaultdict(list)
        with open(folder / "boxes.csv", encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                x, y, width, height = (float(row[name]) for name in ("x", "y", "width", "height"))
                boxes[row["label"]].append((images / row["file"], (x, y, width, height)))
        pages, tasks = {label: frozenset(path for path, _ in own) for label, own in boxes.items()}, []
        for label in sorted(boxes.keys() - _VARIANTS):
            largest: dict[Path, tuple[float, float, float, float]] = {}
            for path, box in sorted(boxes[label], key=lambda item: -item[1][2] * item[1][3]):
                largest.setdefault(path, box)
            for path, box in list(largest.items())[queries]:
                tasks.append(Task(label, path, pages[label] - {path}, _junk(pages, label) | {path}, box))
        return cls(Dataset(folder.name, sorted(images.iterdir()), tasks), pages)

    @property
    def labels(self) -> list[str]:
        return sorted({task.name for task in self.dataset.tasks})

    def only(self, labels: Collection[str]) -> "Marks":
        tasks = [task for task in self.dataset.tasks if task.name in labels]
        return replace(self, dataset=replace(self.dataset, tasks=tasks))

    def scores(self, search: Search) -> Scores:
        tasks = self.dataset.tasks
        verified = [set(search(task, True)) - task.ignored for task in tasks]
        right = [len(found & task.positives) for task, found in zip(tasks, verified, strict=True)]
        return Scores(
            self.dataset.score(search(task, False) for task in tasks),
            100 * fmean(count / len(task.positives) for task, count in zip(tasks, right, strict=True)),
            100 * sum(right) / max(sum(map(len, verified)), 1),
        )

    def best_f1(self, label: str, motifs: Sequence[Collection[Path | None]]) -> float:
        """Of the motif whose pages best match those of `label`. The pages of its variants count neither way."""
        wanted = self.pages[label]
        found = (set(motif) - _junk(self.pages, label) for motif in motifs)
        return max((2 * len(own & wanted) / (len(own) + len(wanted)) for own in found), default=0.0)


def _junk(pages: dict[str, frozenset[Path]], label: str) -> frozenset[Path]:
    variants = (pages.get(variant, ()) for variant, of in _VARIANTS.items() if of == label)
    return frozenset().union(*variants) - pages[label]
