"""Every method on UKBench, Holidays and Oxford, in one table. `fusion` needs corel5k/ too."""

import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import cbir
from benchmarks.common import (
    INDEXES,
    SETS,
    THREADS,
    index_of,
    label_of,
    parser,
    pixels_of,
    print_table,
    read,
    remembered,
)
from benchmarks.internals.probes import lend_tagger, method_bytes
from cbir.engine import RANKERS
from cbir.evaluation.datasets import Dataset, Task
from cbir.neighbours import NEIGHBOURS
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
]
SEMANTIC_BUILD: tuple[Options, list[str]] = ({"semantic": True}, ["asmk", "embedding"])
HALVES = 10
WORK = INDEXES / "methods"


def ranked(index: cbir.Index, dataset: Dataset, options: Options) -> list[list[cbir.Hit]]:
    def search(task: Task) -> list[cbir.Hit]:
        return index.search(task.image, None, region=task.region, refine=False, **options)

    return list(stream(search, dataset.tasks, THREADS))


def score_of(dataset: Dataset, rankings: Sequence[list[cbir.Hit]], paths: Mapping[str, Path]) -> float:
    """A hit whose id is not in `paths` is left out."""
    return fmean(
        dataset.score_task(task, (paths[hit.id] for hit in hits if hit.id in paths))
        for task, hits in zip(dataset.tasks, rankings, strict=True)
    )


def figures_of(folder: Path, dataset: Dataset, search: Options) -> dict[str, float]:
    """Score the ranking alone and the whole search. The first also derives what the method needs, so is not timed."""
    index, paths = cbir.Index.open(folder), {str(path): path for path in dataset.images}
    alone = ranked(index, dataset, search | {"verify": False, "expansion": "average"})
    ranked(index, replace(dataset, tasks=dataset.tasks[:1]), search)  # loads the kernels
    start = time.process_time()
    whole = ranked(index, dataset, search)
    return {
        "seconds": (time.process_time() - start) / len(whole),
        "alone": score_of(dataset, alone, paths),
        "whole": score_of(dataset, whole, paths),
        "bytes": method_bytes(index) / len(index),
    }


def with_keywords(index: cbir.Index, data: Path) -> cbir.Index:
    """These sets have no tags, so `fusion` gets its attributes from a tagger learned on Corel's 500 test photos."""
    if not index.words.known:
        tags = data.resolve() / "corel5k" / "test.tsv"
        photos = [tags.parent / row.split("\t")[0] for row in tags.read_text().splitlines()]
        teacher = cbir.Index.build(WORK / "corel", photos, preset="fast", workers=THREADS)
        if not teacher.words.known:
            teacher.words.learn(tags)
        lend_tagger(teacher, index)
    return index


def column(dataset: Dataset, data: Path, builds: Sequence[tuple[Options, list[str]]]) -> Iterator[dict[str, Any]]:
    """Yield each row's label and its figures on one set."""
    folder, changed = WORK / dataset.name, WORK / "changed"
    with_keywords(cbir.Index.build(folder, dataset.images, keep_descriptors=True, workers=THREADS), data)

    def row(index: Path, build: Options, search: Options) -> dict[str, Any]:
        return {"label": label_of(build | search)} | figures_of(index, dataset, search)

    def rows(build: Options, searches: Sequence[Options]) -> list[dict[str, Any]]:
        if not build:
            return [row(folder, build, search) for search in searches]
        shutil.rmtree(changed, ignore_errors=True)
        shutil.copytree(folder, changed)
        if "vocabulary" in build:
            lender = index_of(read(data, "holidays" if dataset.name == "oxford" else "oxford"))
            cbir.Index.build(changed, workers=THREADS, vocabulary=lender.directory)
        else:
            cbir.Index.build(changed, workers=THREADS, **build)
        return [row(changed, build, search) for search in searches]

    plan: list[tuple[Options, list[Options]]] = [({}, [search]) for search in SEARCHES]
    plan += [(build, [{"method": method} for method in methods]) for build, methods in builds]
    for build, searches in plan:
        name = f"{dataset.name} {len(dataset.tasks)} {label_of(build or searches[0])}"
        yield from remembered(WORK, name, partial(rows, build, searches))


def cells(row: Sequence[dict[str, Any]], datasets: Sequence[Dataset]) -> list[str]:
    """Format one row of the table. Its time and size are those on the last set."""
    scores = [
        f"{figures[stage]:.{2 if dataset.name == 'ukbench' else 1}f}"
        for figures, dataset in zip(row, datasets, strict=True)
        for stage in ("alone", "whole")
    ]
    return [f"`{row[0]['label']}`", *scores, f"{1000 * row[-1]['seconds']:.0f}", f"{row[-1]['bytes']:,.0f}"]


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
    options = parser(__doc__, ("table", "handedness"))
    options.add_argument("--sets", nargs="+", choices=SETS, default=SETS, help="the sets of the table")
    options.add_argument("--every", type=int, default=1, metavar="N", help="take every N-th query of the table's sets")
    options.add_argument("--semantic", action="store_true", help="add the rows that need the semantic extra")
    arguments = options.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    if "table" in arguments.only:
        whole_sets = [read(arguments.data, name) for name in arguments.sets]
        datasets = [replace(dataset, tasks=dataset.tasks[:: arguments.every]) for dataset in whole_sets]
        builds = [*BUILDS, SEMANTIC_BUILD] if arguments.semantic else BUILDS
        columns = [list(column(dataset, arguments.data, builds)) for dataset in datasets]
        headings = [f"{name}, {stage}" for name in arguments.sets for stage in ("ranking alone", "whole search")]
        print_table(["", *headings, "ms", "Bytes"], (cells(row, datasets) for row in zip(*columns, strict=True)))
    if "handedness" in arguments.only:
        found = remembered(WORK, "handedness", lambda: handedness(read(arguments.data, "holidays"), arguments.data))
        print_table(
            ["Holidays", "As it is", "Half mirrored", f"The worst of {HALVES} halves"],
            ([f"`{name}`", *(f"{value:.1f}" for value in both)] for name, both in found.items()),
        )
