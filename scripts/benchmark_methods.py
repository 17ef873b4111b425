"""Every method on UKBench, Holidays and Oxford, in one table. `fusion` needs corel5k/ too."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
from benchmark_words import learned
from benchmarking import INDEXES, SETS, THREADS, label_of, parser, print_table, read, remembered, timed

import cbir
from cbir.engine.pictures import as_jpeg
from cbir.engine.search import best_results, glimpse_of
from cbir.engine.tagging import store_tagger
from cbir.engine.view import View
from cbir.evaluation.datasets import Dataset, Task
from cbir.features import Extractor, Features
from cbir.images import ImageLike, load
from cbir.neighbours import NEIGHBOURS
from cbir.options import BuildOptions, SearchOptions
from cbir.parallel import stream
from cbir.ranking import RANKERS
from cbir.ranking.protocols import TAGGER
from cbir.store import Store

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
    ({"descriptor": "sift"}, ["asmk", "tfidf"]),
    ({"vocabulary": True}, ["asmk"]),
    ({"kmeans": "exact"}, ["asmk"]),
    *([({"semantic": True}, ["asmk", "embedding"])] if find_spec("transformers") else []),
]
HALVES = 10
WORK = INDEXES / "methods"


@cache
def _query(task: Task, mirrored: bool, canonical: bool) -> tuple[ImageLike, Features]:
    image: ImageLike = load(task.image, region=task.region, colour=True).pixels
    if mirrored and isinstance(image, np.ndarray):
        image = as_jpeg(image[:, ::-1], 90)  # a lossless mirror gives the very same hits, as the tests show
    return image, Extractor(BuildOptions(canonical=canonical)).extract(load(image))


def ranked(view: View, task: Task, options: SearchOptions, mirrored: bool = False) -> tuple[list[int], float]:
    """Positions, best first, and the seconds of the search after local extraction."""
    image, features = _query(task, mirrored, view.extractor.options.canonical)
    results, seconds = timed(
        lambda: best_results(
            view, features, None, options, None, glimpse_of(view, image, None, features.frame, options)
        )
    )
    return [hit.position for hit in sorted(results, key=lambda hit: -hit.score)], seconds


def scored(view: View, dataset: Dataset, options: SearchOptions, mirrored: bool = False) -> tuple[float, float]:
    """The set's score, and the median seconds."""
    paths = [Path(image[0].label) if image else None for image in view.records()]
    rankings, seconds = zip(
        *stream(lambda task: ranked(view, task, options, mirrored), dataset.tasks, THREADS), strict=True
    )
    return score_of(dataset, rankings, paths), median(seconds)


def score_of(dataset: Dataset, rankings: Sequence[list[int]], paths: Sequence[Path | None]) -> float:
    """An image whose path is None is left out."""
    return fmean(
        dataset.score_task(task, filter(None, (paths[position] for position in ranking)))
        for task, ranking in zip(dataset.tasks, rankings, strict=True)
    )


def row_of(folder: Path, dataset: Dataset, search: Options) -> dict[str, float]:
    view, options = View(Store(folder)), SearchOptions(**search)
    alone = replace(options, verify=False, expansion="average")
    figures = {"alone": scored(view, dataset, alone)[0]}
    figures["score"], figures["seconds"] = scored(view, dataset, options)
    if dataset.name == "holidays":
        figures["mirrored"] = scored(view, dataset, options, mirrored=True)[0]
    parts = [part for encoding in view.derived.everything().values() for part in encoding.parts.values()]
    own = sum(array.nbytes for part in parts if "feature_words" not in part for array in part.values())
    return figures | {"bytes": own / view.snapshot.live}


def with_words(index: cbir.Index, data: Path) -> Store:
    """These sets have no tags, so `fusion` gets its attributes from a tagger that was learned on Corel."""
    store, teacher = Store(index.directory), Store(learned(data))
    if not index.words.known:
        model = teacher.snapshot().models[TAGGER]
        store_tagger(store, teacher.read(model.file), model.images)
    return store


def rows(datasets: Sequence[Dataset], data: Path) -> Iterator[list[str]]:
    for dataset in datasets:
        with_words(cbir.Index.build(INDEXES / dataset.name, dataset.images, workers=THREADS), data)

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
    lender = cbir.Index.build(INDEXES / dataset.name, dataset.images, workers=THREADS).directory
    pictures = (
        (f"{flip} {number}", load(path, colour=True).pixels[:, :: -1 if flip else 1])
        for number, path in enumerate(dataset.images)
        for flip in (0, 1)
    )
    index = cbir.Index.build(WORK / "both-ways", pictures, canonical=False, vocabulary=lender, workers=THREADS)
    view = View(with_words(index, data))
    entries = [tuple(map(int, image[0].label.split())) for image in view.records() if image]
    choices = np.vstack(
        [np.zeros(len(dataset.images)), np.random.default_rng(0).integers(2, size=(HALVES, len(dataset.images)))]
    )
    counted = [
        [dataset.images[number] if flips[number] == flip else None for flip, number in entries] for flips in choices
    ]

    def figures(method: str) -> list[float]:
        options = SearchOptions(method, verify=False)
        rankings = list(stream(lambda task: ranked(view, task, options)[0], dataset.tasks, THREADS))
        plain, *mirrored = (score_of(dataset, rankings, paths) for paths in counted)
        return [plain, fmean(mirrored), min(mirrored)]

    return {method: figures(method) for method in METHODS}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=("table", "handedness"))
    arguments = options.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    datasets = [read(arguments.data, name) for name in SETS]
    datasets[0] = replace(datasets[0], tasks=datasets[0].tasks[::4])
    if arguments.only != "handedness":
        sets = ["UKBench", "Holidays", "Oxford"]
        print_table(
            ["", *(f"{name}, ranking alone" for name in sets), *sets, "Holidays, mirrored", "ms", "Bytes"],
            rows(datasets, arguments.data),
        )
    if arguments.only != "table":
        found = remembered(WORK, "handedness", lambda: handedness(datasets[1], arguments.data))
        print_table(
            ["Holidays", "As it is", "Half mirrored", f"The worst of {HALVES} halves"],
            ([f"`{name}`", *(f"{value:.1f}" for value in both)] for name, both in found.items()),
        )


if __name__ == "__main__":
    main()
