"""Recall against time for the nearest-neighbour indexes, on RootSIFT descriptors of Oxford photos and one thread."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import cbir
from benchmarks.common import THREADS, parser, print_table, read, timed
from cbir.features import Extractor
from cbir.images import load
from cbir.neighbours import NEIGHBOURS
from cbir.options import BuildOptions
from cbir.parallel import stream
from cbir.plots.saving import save

_FIRST_EFFORT = {"kd-trees": 64, "hnsw": 10}
_QUERIES, _WANTED, _ENOUGH = 500, 0.9, 0.98


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--photos", type=int, default=100)
    options.add_argument("--plot", type=Path, default=Path("neighbours.png"))
    arguments = options.parse_args()
    dataset, extractor = read(arguments.data, "oxford"), Extractor(BuildOptions())
    photos = dataset.images[:: len(dataset.images) // arguments.photos][: arguments.photos]
    found = list(
        stream(
            lambda path: extractor.extract(load(path)).descriptors,
            [*photos, *(task.image for task in dataset.tasks[::5])],
            THREADS,
        )
    )
    known, asked = (
        np.concatenate(found[: len(photos)]),
        np.random.default_rng(0).permutation(np.concatenate(found[len(photos) :]))[:_QUERIES],
    )
    figure, rows = Figure(figsize=(7.5, 4.5), layout="constrained"), []
    axes = figure.subplots()
    with threadpool_limits(1):
        tenth = (exact := cbir.nearest_neighbours(known)).search(asked)[0]
        exact_seconds = min(timed(exact.search, asked)[1] for _ in range(3))
        for kind in NEIGHBOURS:
            (index, building), curve = timed(cbir.nearest_neighbours, known, kind), []
            index.search(asked[:1])
            for effort in _FIRST_EFFORT.get(kind, 1) * 2 ** np.arange(9):
                (distances, _), seconds = timed(index.search, asked, 10, effort)
                curve.append((np.mean(distances <= tenth[:, -1:] * 1.00001), 1000 * seconds / len(asked), effort))
                if curve[-1][0] >= _ENOUGH:
                    break
            axes.semilogy(*np.array(curve).T[:2], "o-", label=kind, markersize=4)
            recall, milliseconds, effort = next((point for point in curve if point[0] >= _WANTED), curve[-1])
            size, ratio = (
                sum(array.nbytes for array in index.structure.values()) / len(known),
                1000 * exact_seconds / len(asked) / milliseconds,
            )
            rows.append(
                [
                    f"`{kind}`",
                    effort,
                    f"{recall:.3f}",
                    f"{milliseconds:.3f}",
                    f"{ratio:.1f}",
                    f"{building:.1f}",
                    f"{size:.0f}",
                ]
            )
    print_table(
        [
            f"{len(known):,} descriptors",
            "Effort",
            "Recall@10",
            "ms a query",
            "Speed over exact",
            "Build, s",
            "Bytes each",
        ],
        rows,
    )
    axes.set(xlabel="recall@10", ylabel="ms a query", title=f"{len(known):,} RootSIFT descriptors, one thread")
    axes.legend(frameon=False, ncols=2)
    save(figure, arguments.plot)
