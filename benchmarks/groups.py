"""How well `groups` gathers the pictures of one thing, and what that costs against a build."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import comb
from pathlib import Path

import cbir
from benchmarks import tasks
from benchmarks.common import INDEXES, THREADS, corel_photos, parser, print_table, read
from cbir.evaluation.datasets import Dataset
from cbir.images.finding import Walk

_UPDATE = 10  # images


def pairwise_scores(groups: Sequence[Sequence[Path | None]], labels: Mapping[Path | None, object]) -> list[float]:
    """Return the precision, recall and F1 of pairs. A pair of two images without a label counts neither way."""

    def pairs(sizes: Iterable[int]) -> int:
        return sum(comb(size, 2) for size in sizes)

    known = [[labels[path] for path in group if path in labels] for group in groups]
    right = sum(pairs(Counter(own).values()) for own in known)
    found = pairs(map(len, groups)) - pairs(len(group) - len(own) for group, own in zip(groups, known, strict=True))
    wanted = pairs(Counter(labels.values()).values())
    return [right / max(found, 1), right / wanted, 2 * right / (found + wanted)]


def accuracy_rows(data: Path, semantic: bool) -> Iterator[list[object]]:
    subjects = tasks.subjects(data)
    alone = replace(subjects, name="subjects-alone", images=[task.image for task in subjects.tasks])
    datasets: list[Dataset] = [read(data, "ukbench"), read(data, "holidays"), subjects, alone]
    for dataset in datasets + ([tasks.objects(data)] if (data / "objects").exists() else []):
        folder = INDEXES / (dataset.name + "-semantic" * semantic)
        index = cbir.Index.build(folder, dataset.images, semantic=semantic, workers=THREADS)
        groups = [[member.path for member in group] for group in index.groups(workers=THREADS)]
        true_groups = ({task.image, *task.positives} for task in dataset.tasks)
        labels: dict[Path | None, object] = {path: min(group) for group in true_groups for path in group}
        strict = pairwise_scores(groups, {path: path for path in dataset.images} | labels)[-1]
        scores = (f"{score:.3f}" for score in (*pairwise_scores(groups, labels), strict))
        yield [dataset.name, "semantic" if semantic else "default", *scores, len(groups[0])]


def cost_row(images: Sequence[Path], semantic: bool) -> list[object]:
    """Return shares of a build's processor time: the first run, the second, and one after a small update."""

    def seconds(work: Callable[[], object]) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    added = images[:: len(images) // _UPDATE][:_UPDATE]
    with tempfile.TemporaryDirectory() as folder:

        def group() -> None:
            with cbir.Index.open(folder) as index:
                index.groups(workers=THREADS)

        first = sorted({*images} - {*added})
        build = seconds(lambda: cbir.Index.build(folder, first, semantic=semantic, workers=THREADS).close())
        runs = [seconds(group), seconds(group)]
        cbir.Index.build(folder, added, workers=THREADS).close()
        shares = (f"{each / build:.3f}" for each in (*runs, seconds(group)))
        return [f"{len(images):,}", "semantic" if semantic else "default", f"{build:.0f}", *shares]


def main() -> None:
    options = parser(__doc__, ("accuracy", "costs"))
    options.add_argument("--semantic", action="store_true", help="with embeddings, which needs the model")
    options.add_argument("--among", nargs="+", type=Path, default=[], help="further folders for the costs")
    options.add_argument("--counts", nargs="+", type=int, default=[1000], help="of images, for the costs")
    arguments = options.parse_args()
    data, semantic = arguments.data, arguments.semantic
    if "accuracy" in arguments.only:
        headings = ["set", "index", "precision", "recall", "F1", "F1, all pairs of distractors wrong", "largest group"]
        print_table(headings, accuracy_rows(data, semantic))
    if "costs" in arguments.only:
        images = [path for name in ("ukbench", "holidays", "oxford") for path in read(data, name).images]
        images += [Path(path) for folder in arguments.among for path in sorted(Walk().files(str(folder.resolve())))]
        images += corel_photos(data)
        headings = ["images", "index", "build, s", "first run, in builds", "second run", f"after adding {_UPDATE}"]
        print_table(headings, (cost_row(images[:count], semantic) for count in arguments.counts))
