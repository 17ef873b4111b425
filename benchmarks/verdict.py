"""How far verdicts and probabilities hold on real look-alikes, and how well `identify` tells products apart."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from matplotlib.figure import Figure

import cbir
from benchmarks import tasks
from benchmarks.common import THREADS, index_of, parser, pixels_of, print_table, read
from cbir.evaluation.datasets import Dataset, Task
from cbir.parallel import stream

_HITS = 200
_BINS = np.array([0.03, 0.25, 0.5, 0.7, 0.85, 0.95, 1.01])  # of probability, for the plot
_TILE = 348  # the side of a grocery photo

Judged = list[tuple[float, bool]]  # probabilities, with whether each was right


def search_row(name: str, dataset: Dataset, index: cbir.Index, judged: dict[str, Judged]) -> list[object]:
    def hits_of(task: Task) -> list[cbir.Hit]:
        hits = index.search(task.image, _HITS, region=task.region, refine=False, exclude_self=True)
        return [hit for hit in hits if hit.path not in task.ignored]

    found = list(zip(dataset.tasks, stream(hits_of, dataset.tasks, THREADS), strict=True))
    judged[name] = [(hit.probability, hit.path in task.positives) for task, hits in found for hit in hits]
    row: list[object] = [name]
    for verdict in ("verified", "likely"):
        kept = [
            (task.positives - {task.image}, {hit.path for hit in hits if getattr(hit, verdict)}) for task, hits in found
        ]
        recall = fmean(len(true & paths) / len(true) for true, paths in kept)
        precision = sum(len(true & paths) for true, paths in kept) / max(sum(len(paths) for _, paths in kept), 1)
        row.append(f"{100 * recall:.1f}, {100 * precision:.1f}")
        if verdict == "verified":
            right, wrong = (
                sum(bool(true & paths) for true, paths in kept),
                sum(bool(paths - true) for true, paths in kept),
            )
            row.append(f"{right} and {wrong} of {len(kept)}")
    near = [right for probability, right in judged[name] if 0.85 <= probability < 0.95]
    return [*row, f"{sum(near)} of {len(near)}"]


def searches(data: Path, thumbnails: bool, judged: dict[str, Judged]) -> Iterator[list[object]]:
    ukbench = read(data, "ukbench")
    sets = {
        "UKBench": replace(ukbench, tasks=ukbench.tasks[::4]),
        "Holidays": tasks.holidays(data),
        "Oxford": read(data, "oxford"),
        "Typed pages": tasks.typed_pages(data),
        "Letterheads": tasks.marks(data, "letters"),
        "Logos": tasks.marks(data, "logos"),
        "Objects": tasks.objects(data),
        "Groceries, by search": tasks.groceries(data),
    }
    for name, dataset in sets.items():
        with tempfile.TemporaryDirectory() as folder:
            index = index_of(dataset) if thumbnails else cbir.Index.build(folder, dataset.images, thumbnails=False)
            yield search_row(name, dataset, index, judged)


def product_of(path: Path | None) -> str:
    return path.parent.name if path else ""


def first_answers(index: cbir.Index, dataset: Dataset, by: str | None = None, left_out: bool = False) -> Judged:
    def first(task: Task) -> tuple[float, bool]:
        places = index.identify(task.image, by=by, without=[f"*/{task.name}/*"] * left_out or None)
        return (places[0].probability, product_of(places[0].path) == task.name) if places else (0.0, False)

    return list(stream(first, dataset.tasks, THREADS))


def identify_row(name: str, answers: Judged) -> list[object]:
    likely = [right for probability, right in answers if probability >= 0.5]
    shares = fmean(right for _, right in answers), len(likely) / len(answers), fmean(likely or [0])
    return [name, *(f"{100 * share:.1f}" for share in shares)]


def products(data: Path, judged: dict[str, Judged]) -> Iterator[list[object]]:
    index = index_of(dataset := tasks.groceries(data))
    judged["Groceries, by identify"] = first_answers(index, dataset)
    yield identify_row("One picture of each product", judged["Groceries, by identify"])
    yield identify_row("The true product left out", first_answers(index, dataset, left_out=True))
    folders = sorted({task.image.parent for task in tasks.groceries(data, fitting=True).tasks})
    pictures = [*dataset.images, *(path for folder in folders for path in sorted(folder.glob("*.jpg"))[-5:])]
    with tempfile.TemporaryDirectory() as folder, cbir.Index.build(folder, pictures) as larger:
        for path in pictures:
            larger.annotate(path, {"product": product_of(path)})
        yield identify_row("Five more photos of each, with `by`", first_answers(larger, dataset, "product"))
        yield identify_row("The same without `by`", first_answers(larger, dataset))


def shelves(data: Path, fitting: bool = False) -> Iterator[list[object]]:
    """Thirty shelves, each tiled from photos of six different products. A photo may show its product several times."""
    index, random = index_of(dataset := tasks.groceries(data, fitting)), np.random.default_rng(0)
    names = sorted({task.name for task in dataset.tasks})

    def draw(name: str) -> Task:
        own = [task for task in dataset.tasks if task.name == name]
        return own[random.integers(len(own))]

    def places_on(six: Sequence[Task]) -> list[tuple[int, bool, bool]]:
        tiles = [cv2.resize(pixels_of(task.image), (_TILE, _TILE), interpolation=cv2.INTER_AREA) for task in six]
        places = index.identify(np.vstack([np.hstack(tiles[:3]), np.hstack(tiles[3:])]))
        at = [int((found.outline.mean(axis=0) // _TILE).clip(0, (2, 1)) @ (1, 3)) for found in places]
        return [
            (tile, product_of(found.path) == six[tile].name, found.likely)
            for tile, found in zip(at, places, strict=True)
        ]

    found = list(
        stream(places_on, [list(map(draw, random.choice(names, 6, replace=False))) for _ in range(30)], THREADS)
    )
    for label, only_likely in (("Likely places", True), ("All places listed", False)):
        kept = [[(tile, right) for tile, right, likely in shelf if likely or not only_likely] for shelf in found]
        recall = sum(len({tile for tile, right in shelf if right}) for shelf in kept) / (6 * len(kept))
        yield [label, f"{100 * recall:.1f}", f"{100 * fmean(right for shelf in kept for _, right in shelf):.1f}"]


def plot_calibration(judged: dict[str, Judged], file: Path) -> None:
    figure = Figure(figsize=(7.5, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    for name, pairs in judged.items():
        probabilities, right = np.array(pairs).T
        bins = [np.digitize(probabilities, _BINS) == at for at in range(1, len(_BINS))]
        points = [(probabilities[own].mean(), right[own].mean()) for own in bins if own.sum() >= 10]
        axes.plot(*np.transpose(points), marker="o", label=name)
    axes.set(xlabel="Probability given", ylabel="Share that is right", xlim=(0, 1.02), ylim=(0, 1.02))
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(file, dpi=110)


def main() -> None:
    options = parser(__doc__, ("search", "identify", "shelves"))
    options.add_argument("--no-thumbnails", action="store_true", help="search indexes that have none")
    options.add_argument("--plot", type=Path, help="draw the calibration of the probabilities")
    arguments, judged = options.parse_args(), dict[str, Judged]()
    if "search" in arguments.only:
        headings = ["", "verified: recall, precision", "queries that verify a right and a wrong image"]
        rows = searches(arguments.data, not arguments.no_thumbnails, judged)
        print_table([*headings, "likely: recall, precision", "right at 0.85 to 0.95"], rows)
    if "identify" in arguments.only:
        print_table(["", "first is right", "first is likely", "right among those"], products(arguments.data, judged))
    if "shelves" in arguments.only:
        print_table(["", "products found in place", "precision"], shelves(arguments.data))
    if arguments.plot:
        plot_calibration(judged, arguments.plot)
