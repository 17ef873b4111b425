"""Every method on UKBench, Holidays and Oxford, in one table. `fusion` needs corel5k/ too."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

import cbir
from benchmarks.common import (
    INDEXES,
    SETS,
    THREADS,
    index_of,
    jpeg,
    label_of,
    parser,
    pixels_of,
    print_table,
    read,
    remembered,
)
from benchmarks.internals.probes import lend_tagger, method_bytes, search_seconds
from benchmarks.keywords import learned
from cbir.engine import RANKERS
from cbir.evaluation.datasets import Dataset, Task
from cbir.neighbours import NEIGHBOURS
from cbir.options import SearchOptions
from cbir.parallel import stream

Options = dict[str, Any]
METHODS = [name for name in RANKERS if name not in ("faiss", "lsh", "embedding")]  # aliases, and one for `BUILDS`
SEARCHES: list[Options] = [
    *({"method": name} for name in METHODS),
    {"expand": False},
    {"expansion": "discriminative"},
    {"expansion": "multiple"},
    {"augment": True},
    {"assignment": "hard"},
    {"idf": "lp"},
    {"method": "tfidf", "assignment": "soft"},
    {"method": "tfidf", "idf": "lp"},
    {"method": "tfidf", "expand": False},
    {"method": "tfidf", "expansion": "discriminative"},
    *({"method": "vlad", "neighbours": name} for name in NEIGHBOURS if name != "exact"),
    *({"method": "colour-histogram", "distance": name} for name in ("l2", "chi-square", "kl", "emd")),
]
BUILDS: list[tuple[Options, list[str]]] = [
    ({"descriptor": "sift-quick"}, ["asmk", "tfidf"]),
    ({"vocabulary": True}, ["asmk"]),
    ({"kmeans": "exact"}, ["asmk"]),
    *([({"semantic": True}, ["asmk", "embedding"])] if find_spec("transformers") else []),
]
HALVES = 10
WORK = INDEXES / "methods"


def ranked(index: cbir.Index, dataset: Dataset, options: Options, mirrored: bool = False) -> list[list[cbir.Hit]]:
    def search(task: Task) -> list[cbir.Hit]:
        pixels = pixels_of(task.image, task.region)
        # A lossless mirror gives the very same hits, as the tests show.
        return index.search(jpeg(pixels[:, ::-1]) if mirrored else pixels, None, refine=False, **options)

    return list(stream(search, dataset.tasks, THREADS))


def score_of(dataset: Dataset, rankings: Sequence[list[cbir.Hit]], paths: Mapping[str, Path]) -> float:
    """A hit whose id is not in `paths` is left out."""
    return fmean(
        dataset.score_task(task, (paths[hit.id] for hit in hits if hit.id in paths))
        for task, hits in zip(dataset.tasks, rankings, strict=True)
    )


def row_of(folder: Path, dataset: Dataset, search: Options) -> dict[str, float]:
    index, paths = cbir.Index.open(folder), {str(path): path for path in dataset.images}
    figures = {
        "alone": score_of(dataset, ranked(index, dataset, search | {"verify": False, "expansion": "average"}), paths),
        "score": score_of(dataset, ranked(index, dataset, search), paths),
    }
    if dataset.name == "holidays":
        figures["mirrored"] = score_of(dataset, ranked(index, dataset, search, mirrored=True), paths)
    if dataset.name == "oxford":
        times = stream(lambda task: search_seconds(index, task, refine=False, **search)[1], dataset.tasks, THREADS)
        figures |= {"seconds": median(times), "bytes": method_bytes(index) / len(index)}
    return figures


def with_keywords(index: cbir.Index, data: Path) -> cbir.Index:
    """These sets have no tags, so `fusion` gets its attributes from a tagger that was learned on Corel."""
    if not index.words.known:
        lend_tagger(learned(data), index)
    return index


def rows(datasets: Sequence[Dataset], data: Path) -> Iterator[list[str]]:
    for dataset in datasets:
        with_keywords(index_of(dataset), data)

    def rebuilt(methods: list[str], dataset: Dataset, change: Options) -> list[dict[str, float]]:
        shutil.rmtree(folder := WORK / "changed", ignore_errors=True)
        shutil.copytree(INDEXES / dataset.name, folder)
        lender = INDEXES / ("holidays" if dataset.name == "oxford" else "oxford")
        cbir.Index.build(folder, workers=THREADS, **({"vocabulary": lender} if "vocabulary" in change else change))
        return [row_of(folder, dataset, {"method": method}) for method in methods]

    def cells(label: str, found: Sequence[dict[str, float]]) -> list[str]:
        scores = [
            f"{each[column]:.{digits}f}"
            for column in ("alone", "score")
            for each, digits in zip(found, (2, 1, 1), strict=True)
        ]
        return [
            f"`{label}`",
            *scores,
            f"{found[1]['mirrored']:.1f}",
            f"{1000 * found[2]['seconds']:.0f}",
            f"{found[2]['bytes']:,.0f}",
        ]

    def on_each_set(work: Callable[[Dataset, Options], Any], options: Options) -> Any:
        return remembered(WORK, label_of(options), lambda: [work(dataset, options) for dataset in datasets])

    for search in SEARCHES:
        yield cells(label_of(search), on_each_set(lambda each, how: row_of(INDEXES / each.name, each, how), search))
    for change, methods in BUILDS:
        found = on_each_set(partial(rebuilt, methods), change)
        for method, figures in zip(methods, zip(*found, strict=True), strict=True):
            yield cells(label_of(change if method == SearchOptions.method else change | {"method": method}), figures)


def handedness(dataset: Dataset, data: Path) -> dict[str, list[float]]:
    """Each method's ranking alone, with the collection as it is and with random halves of it mirrored.

    One index holds each image both ways, and a score counts one of the two, so that all scores share the models.
    """
    lender = index_of(dataset).directory
    pictures = (
        (f"{flip} {number}", pixels_of(path)[:, :: -1 if flip else 1])
        for number, path in enumerate(dataset.images)
        for flip in (0, 1)
    )
    index = cbir.Index.build(WORK / "both-ways", pictures, canonical=False, vocabulary=lender, workers=THREADS)
    with_keywords(index, data)
    choices = np.vstack(
        [np.zeros(len(dataset.images)), np.random.default_rng(0).integers(2, size=(HALVES, len(dataset.images)))]
    )
    counted = [
        {f"{int(flips[number])} {number}": path for number, path in enumerate(dataset.images)} for flips in choices
    ]

    def figures(method: str) -> list[float]:
        rankings = ranked(index, dataset, {"method": method, "verify": False})
        plain, *mirrored = (score_of(dataset, rankings, paths) for paths in counted)
        return [plain, fmean(mirrored), min(mirrored)]

    return {method: figures(method) for method in METHODS}


def main() -> None:
    arguments = parser(__doc__, ("table", "handedness")).parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    datasets = [read(arguments.data, name) for name in SETS]
    datasets[0] = replace(datasets[0], tasks=datasets[0].tasks[::4])
    if "table" in arguments.only:
        sets = ["UKBench", "Holidays", "Oxford"]
        print_table(
            ["", *(f"{name}, ranking alone" for name in sets), *sets, "Holidays, mirrored", "ms", "Bytes"],
            rows(datasets, arguments.data),
        )
    if "handedness" in arguments.only:
        found = remembered(WORK, "handedness", lambda: handedness(datasets[1], arguments.data))
        print_table(
            ["Holidays", "As it is", "Half mirrored", f"The worst of {HALVES} halves"],
            ([f"`{name}`", *(f"{value:.1f}" for value in both)] for name, both in found.items()),
        )
