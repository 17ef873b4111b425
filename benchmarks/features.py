"""Retrieval with pairings of detector and descriptor, the presets, affine adaptation and the learned descriptor.

`pairings` needs `learned` to have run.
"""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cbir
from benchmarks.common import INDEXES, SETS, THREADS, label_of, parser, print_table, read, remembered
from cbir.evaluation.datasets import Dataset
from cbir.evaluation.patch_pairs import judge, read_pairs
from cbir.evaluation.retrieval import evaluate
from cbir.evaluation.sequences import correct_matches, read_sequences
from cbir.features import DESCRIPTORS, Extractor
from cbir.features.learned.training import fit_descriptor, fit_layout
from cbir.options import PRESETS, BuildOptions

WORK = INDEXES / "features"
FOLDS = (("bark", "bikes", "graf", "leuven"), ("boat", "trees", "ubc", "wall"))
PAIRINGS: list[dict[str, Any]] = [
    {},
    {"detector": "dog", "descriptor": "rootsift"},
    {"detector": "dog", "affine": True},
    {"detector": "hessian"},
    {"detector": "hessian", "affine": True},
    {"detector": "dog-quick"},
    {"detector": "log"},
    {"detector": "mser", "affine": True},
    {"detector": "harris"},
    {"detector": "dense"},
    {"detector": "surf", "descriptor": "surf"},
    {"detector": "orb", "descriptor": "orb"},
    {"detector": "brisk", "descriptor": "brisk"},
    {"detector": "star", "descriptor": "brief"},
    *({"detector": "dog-quick", "descriptor": name} for name in ("gloh", "pca-sift", "mi-sift", "learned")),
]


def third_of(dataset: Dataset) -> Dataset:
    """Every third query with what it should find; and for Oxford, a quarter of the other images."""
    tasks = dataset.tasks[:: 12 if dataset.name == "ukbench" else 3]
    kept = {path for task in tasks for path in (task.image, *task.positives)}
    kept |= set(dataset.images[::4]) if dataset.name == "oxford" else set()
    return replace(dataset, images=[path for path in dataset.images if path in kept], tasks=tasks)


def measured(dataset: Dataset, options: dict[str, Any]) -> list[float]:
    shutil.rmtree(folder := WORK / "index", ignore_errors=True)
    if options.get("descriptor") == "learned":
        options = options | {"descriptor": WORK / "learned.json"}
    start, index = time.process_time(), cbir.Index.build(folder, dataset.images, workers=THREADS, **options)
    seconds = time.process_time() - start
    return [evaluate(dataset, index, workers=THREADS, refine=False), seconds, index.info().bytes, len(index)]


def retrieval(datasets: Sequence[Dataset], choices: Sequence[dict[str, Any]]) -> None:
    def row(options: dict[str, Any]) -> list[str]:
        found = remembered(WORK, label_of(options), lambda: [measured(dataset, options) for dataset in datasets])
        scores, *totals = zip(*found, strict=True)
        seconds, size, images = map(sum, totals)
        shown = (f"{score:.{digits}f}" for score, digits in zip(scores, (2, 1, 1), strict=True))
        return [f"`{label_of(options)}`", *shown, f"{1000 * seconds / images:.0f}", f"{size / images / 1000:.1f}"]

    sets = (f"{dataset.name}, {len(dataset.images)} images" for dataset in datasets)
    print_table(["", *sets, "Build, processor ms an image", "KB an image"], map(row, choices))


def adaptation(folder: Path) -> Iterator[list[object]]:
    for detector in ("dog", "hessian"):
        for affine in (False, True):
            extractor = Extractor(BuildOptions(detector=detector, affine=affine))
            yield [
                detector + ", affine" * affine,
                *(correct_matches(extractor, pair) for pair in read_sequences(folder, ["graf"])),
            ]


def learned(data: Path) -> None:
    """What is learned on one half of the sequences is judged on the other half, and on warps of Holidays photos."""
    halves, errors = [read_pairs(data / "affine", 4000, fold) for fold in FOLDS], dict[str, list[str]]()
    warped = read_pairs(data / "holidays", 4000)
    for train, test in (halves, halves[::-1]):
        steered, binned = fit_layout(train, "t3", "2r8s"), fit_layout(train, "t1", "2r8s")
        tried = {name: DESCRIPTORS[name]() for name in ("sift", "rootsift")}
        for layout in (steered, binned):
            for dimensions, bits in ((64, 8), (32, 4)):
                name = f"`--transform {layout.transform} --dimensions {dimensions} --bits {bits}`"
                tried[name] = fit_descriptor(train, layout, dimensions, bits)
        for name, descriptor in tried.items():
            found = [judge(descriptor, pairs) for pairs in (test, warped)]
            errors.setdefault(name, [f"{found[0]['bytes']:.0f}"]).extend(f"{each['error']:.2%}" for each in found)
    (WORK / "learned.json").write_text(fit_descriptor(train, steered, 64, 8).to_text())
    print_table(
        ["", "Bytes", *(place for fold in FOLDS[::-1] for place in (f"On {', '.join(fold)}", "On warps"))],
        ([name, *row] for name, row in errors.items()),
    )


def main() -> None:
    arguments = parser(__doc__, ("affine", "learned", "pairings", "presets")).parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    datasets = [read(arguments.data, name) for name in SETS]
    if "affine" in arguments.only:
        print_table(
            ["Correct matches on graf", *(f"1 to {n}" for n in range(2, 7))], adaptation(arguments.data / "affine")
        )
    if "learned" in arguments.only:
        learned(arguments.data)
    if "pairings" in arguments.only:
        retrieval(list(map(third_of, datasets)), PAIRINGS)
    if "presets" in arguments.only:
        retrieval(datasets, [{"preset": name} for name in PRESETS])
