"""Recall against time for the nearest-neighbour indexes, on RootSIFT descriptors of Oxford photos and one thread."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import cbir
from benchmarks.common import THREADS, parser, print_table, read
from cbir.features import Extractor
from cbir.images import load
from cbir.neighbours import NEIGHBOURS, NeighbourIndex
from cbir.options import BuildOptions
from cbir.parallel import stream
from cbir.plots.saving import save

_FIRST_EFFORT = {"kd-trees": 256, "hnsw": 10}
_QUERIES, _WANTED, _ENOUGH = 500, 0.9, 0.98
_REPEATS = 3


class Point(NamedTuple):
    recall: float
    milliseconds: float
    effort: int


def processor_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def milliseconds(work: Callable[[], object]) -> float:
    """For each query, in the best of a few runs."""
    return 1000 * min(processor_seconds(work) for _ in range(_REPEATS)) / _QUERIES


def descriptors(data: Path, photos: int) -> tuple[np.ndarray, np.ndarray]:
    """Those to index, and queries from other photos."""
    dataset, extractor = read(data, "oxford"), Extractor(BuildOptions())
    paths = [*dataset.images[:: len(dataset.images) // photos][:photos], *(task.image for task in dataset.tasks[::5])]
    found = list(stream(lambda path: extractor.extract(load(path)).descriptors, paths, THREADS))
    asked = np.random.default_rng(0).permutation(np.concatenate(found[photos:]))[:_QUERIES]
    return np.concatenate(found[:photos]).astype(np.float32), asked.astype(np.float32)


def curve_of(index: NeighbourIndex, first_effort: int, asked: np.ndarray, tenth: np.ndarray) -> list[Point]:
    curve: list[Point] = []
    for effort in sorted({round(first_effort * 2 ** (step / 2)) for step in range(18)}):
        search = partial(index.search, asked, 10, effort, workers=1)
        curve.append(Point(np.mean(search()[0] <= tenth * 1.00001), milliseconds(search), effort))
        if curve[-1].recall >= _ENOUGH:
            break
    return curve


def on_vectors(known: np.ndarray, asked: np.ndarray, axes: Axes) -> Iterator[list[object]]:
    exact = partial(cbir.nearest_neighbours(known).search, asked, workers=1)
    tenth = exact()[0][:, -1:]
    for kind in NEIGHBOURS:
        cbir.nearest_neighbours(known[:1000], kind)  # compiled before it is timed
        start, index = time.process_time(), cbir.nearest_neighbours(known, kind)
        building, curve = time.process_time() - start, curve_of(index, _FIRST_EFFORT.get(kind, 1), asked, tenth)
        axes.semilogy(*np.array(curve).T[:2], "o-", label=kind, markersize=4)
        point = next((point for point in curve if point.recall >= _WANTED), curve[-1])
        # Timed again side by side, as the machine's speed drifts.
        own, theirs = map(milliseconds, (partial(index.search, asked, 10, point.effort, workers=1), exact))
        size = sum(array.nbytes for array in index.structure.values()) / len(known)
        figures = f"{point.recall:.3f}", f"{own:.3f}", f"{theirs / own:.1f}", f"{building:.1f}", f"{size:.0f}"
        yield [f"`{kind}`", point.effort, *figures]


def on_codes(known: np.ndarray, asked: np.ndarray) -> Iterator[list[object]]:
    """The same descriptors as the signs of random projections. Both indexes are exact."""
    planes, centre = np.random.default_rng(0).standard_normal((known.shape[1], 256), np.float32), known.mean(axis=0)
    for bits in (32, 64, 256):
        codes, queries = (np.packbits((rows - centre) @ planes[:, :bits] > 0, axis=1) for rows in (known, asked))
        scan, tables = (
            milliseconds(partial(cbir.nearest_neighbours(codes, kind, metric="hamming").search, queries, workers=1))
            for kind in ("exact", "mih")
        )
        yield [bits, f"{scan:.3f}", f"{scan / tables:.1f}"]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--photos", type=int, default=100)
    options.add_argument("--plot", type=Path, default=Path("neighbours.png"))
    arguments = options.parse_args()
    known, asked = descriptors(arguments.data, arguments.photos)
    axes = (figure := Figure(figsize=(7.5, 4.5), layout="constrained")).subplots()
    for kind in NEIGHBOURS:
        NEIGHBOURS[kind]  # the limit below holds only for libraries that are loaded
    with threadpool_limits(1):
        headings = ["Effort", "Recall@10", "ms a query", "Speed over exact", "Build, s", "Bytes each"]
        print_table([f"{len(known):,} descriptors", *headings], on_vectors(known, asked, axes))
        print_table(["Bits", "`exact`, ms a query", "Speed of `mih` over that"], on_codes(known, asked))
    title = f"{len(known):,} RootSIFT descriptors, one thread"
    axes.set(xlabel="recall@10", ylabel="processor ms a query", title=title)
    axes.legend(frameon=False, ncols=2)
    save(figure, arguments.plot)
