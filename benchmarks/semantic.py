"""Semantic search beside each of its channels, and the similarity measures on edited copies and derived sets."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cbir
from benchmarks.common import INDEXES, SETS, THREADS, index_of, parser, pixels_of, print_table, read
from cbir.evaluation import pavlidis
from cbir.evaluation.datasets import Dataset
from cbir.evaluation.edits import OCCLUDERS, brightened
from cbir.evaluation.mirror import evenly
from cbir.evaluation.retrieval import evaluate
from cbir.evaluation.synthetic import random_crop
from cbir.measures import Comparer
from cbir.parallel import stream

Row = tuple[str, str]
MEASURES = ("local", "semantic")
SAMPLED = 30  # mirrored queries and crops in each set


def semantic_index(dataset: Dataset) -> cbir.Index:
    folder = INDEXES / f"{dataset.name}-semantic"
    if not folder.exists():
        shutil.copytree(index_of(dataset).directory, folder)
    return cbir.Index.build(folder, dataset.images, semantic=True, workers=THREADS)


def _channels(dataset: Dataset, index: cbir.Index) -> list[float]:
    """The scores of both channels together, of the local one and of the embeddings."""
    channels: list[dict[str, Any]] = [{}, {"semantic": False}, {"method": "embedding", "verify": False}]
    return [evaluate(dataset, index, workers=THREADS, refine=False, **options) for options in channels]


def search(data: Path, images: int) -> Iterator[Row]:
    random = np.random.default_rng(0)
    for name in SETS:
        dataset = read(data, name)
        index = semantic_index(dataset)
        yield f"{name}: fused / local / embeddings", " / ".join(f"{score:.3f}" for score in _channels(dataset, index))
        sources = evenly(dataset.images, SAMPLED)
        crops = [random_crop(pixels_of(path), random).pixels for path in sources]
        plain, mirrored = index.search_many(crops), index.search_many(map(np.fliplr, crops))
        first = sum(hits[0].path == path for hits, path in zip(plain, sources, strict=True))
        rankings = [[[(hit.id, hit.score) for hit in hits] for hits in found] for found in (plain, mirrored)]
        same = sum(ours == theirs for ours, theirs in zip(*rankings, strict=True))
        yield f"{name}: crops whose source is first / ranked the same in a mirror", f"{first} / {same} of {SAMPLED}"


def _copies_that_win(measure: str, photos: list[Path]) -> np.ndarray:
    comparer = Comparer(measure)
    originals = list(stream(comparer.describe, photos, THREADS))

    def wins(at: int) -> list[bool]:
        pixels, random = pixels_of(photos[at]), np.random.default_rng(at)
        height, width = (round(side * random.uniform(0.5, 0.9)) for side in pixels.shape[:2])
        top, left = random.integers(len(pixels) - height), random.integers(pixels.shape[1] - width)
        crop, barred = pixels[top : top + height, left : left + width], OCCLUDERS["vertical"](pixels, 0.5, random)
        unrelated = comparer.compare(originals[at], originals[at - len(photos) // 2])
        edits = (brightened(pixels), crop, barred)
        return [comparer.compare(originals[at], comparer.describe(edit)) > unrelated for edit in edits]

    return np.sum(list(stream(wins, range(len(photos)), THREADS)), axis=0)


def copies(data: Path, images: int) -> Iterator[Row]:
    photos = evenly(read(data, "holidays").images, images)
    for measure in MEASURES:
        counts = " / ".join(map(str, _copies_that_win(measure, photos)))
        yield f"{measure}: brightened / cropped / barred copies above an unrelated photo", f"{counts} of {len(photos)}"


def derived(data: Path, images: int) -> Iterator[Row]:
    """Each set's A, B, F, L and M made anew from its F, with each occluder and another crop."""
    for measure in MEASURES:
        comparer, held, failures = Comparer(measure), 0, []
        for name, given in pavlidis.read_sets(data / "pavlidis").items():
            described = {role: comparer.describe(path) for role, path in given.items()}
            for seed, occluder in enumerate(OCCLUDERS):
                made = pavlidis.derive(given["F"], [], occluder, seed)
                described |= {role: comparer.describe(image) for role, image in made.items()}
                pairs = {pair for _, *both in pavlidis.CLAIMS for pair in both}
                values = {pair: comparer.compare(described[pair[0]], described[pair[1]]) for pair in pairs}
                for group, greater, lesser in pavlidis.CLAIMS:
                    if (measure, group) == ("local", 2):  # it makes no claim to know a subject
                        continue
                    if values[greater] > values[lesser]:
                        held += 1
                    else:
                        failures.append(f"{name} {occluder} {greater}>{lesser}")
        yield f"{measure}: derived sets", f"{held} of {held + len(failures)}; fails: {', '.join(failures) or 'none'}"


def main() -> None:
    parts = {part.__name__: part for part in (search, copies, derived)}
    options = parser(__doc__, parts)
    options.add_argument("--images", type=int, default=100, help="Holidays photos to edit")
    arguments = options.parse_args()
    for name in arguments.only:
        print_table(["", "measured"], parts[name](arguments.data, arguments.images))
