"""Reflection consistency: whether a flipped query gets the same answer as the query itself."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from cbir.engine.index import Index
from cbir.images import load
from cbir.measures import Comparer
from cbir.measures.own import Function
from cbir.parallel import stream, worker_count

FLIPS = {"horizontal": np.fliplr, "vertical": np.flipud}
Scores = Mapping[Hashable, float]  # best first


@dataclass(frozen=True)
class Consistency:
    subject: str  # "search", or a measure
    flip: str
    mirror_handling: bool
    agreement: float  # the share of the top k that the flipped query keeps
    score_difference: float  # the mean change in the query's own top k, relative to its largest score
    accuracy: float  # the share of flipped queries whose unflipped original comes first


def _change(plain: Scores, flipped: Scores, top: Sequence[Hashable]) -> float:
    """Return the mean change of the `top` scores, relative to the largest. One to or from infinity counts as 1."""
    scale = max((abs(score) for score in plain.values() if math.isfinite(score)), default=0) or 1
    changes = [abs(plain[item] - flipped.get(item, 0)) for item in top if plain[item] != flipped.get(item, 0)]
    return sum(change / scale if math.isfinite(change) else 1 for change in changes) / max(len(top), 1)


def _comes_first(path: Path, scores: Scores, images: int) -> bool:
    """Say whether the image has the best score. It may share that with its copies, but not with every image."""
    best = max(scores.values(), default=0)
    return scores.get(path) == best and list(scores.values()).count(best) < max(images, 2)


def _consistency(
    subject: str, queries: Sequence[Path], images: int, k: int, score: Callable[[bool, np.ndarray], Scores]
) -> Iterator[Consistency]:
    """Compare each query's answers with those of its flips, with and without mirror handling."""

    def answers(path: Path) -> dict[tuple[bool, str], tuple[float, float, float]]:
        pixels, found = load(path, colour=True).pixels, {}
        for handling in (True, False):
            plain = score(handling, pixels)
            top = list(plain)[:k]
            for name, flip in FLIPS.items():
                flipped = score(handling, flip(pixels))
                found[handling, name] = (
                    len(set(top) & set(list(flipped)[:k])) / len(top) if top else float(not flipped),
                    _change(plain, flipped, top),
                    float(_comes_first(path, flipped, images)),
                )
        return found

    rows = list(stream(answers, queries, worker_count(None)))
    for handling, flip in product((True, False), FLIPS):
        yield Consistency(subject, flip, handling, *np.mean([row[handling, flip] for row in rows], axis=0).tolist())


def of_search(index: Index, queries: Sequence[Path], k: int = 10) -> Iterator[Consistency]:
    """Measure the consistency of the default search."""

    def score(mirror: bool, pixels: np.ndarray) -> Scores:
        hits = index.search(pixels, None, mirror=mirror, refine=False)
        return {(hit.path if (hit.page or 1) == 1 else (hit.path, hit.page)): hit.score for hit in hits}

    return _consistency("search", queries, len(index), k, score)


def of_measure(measure: str | Function, images: Sequence[Path], k: int = 3) -> Iterator[Consistency]:
    """Measure the consistency of a similarity measure, with each of `images` as a query against all of them."""
    comparers = {mirror: Comparer(measure, mirror=mirror) for mirror in (True, False)}
    described = {mirror: [comparer.describe(path) for path in images] for mirror, comparer in comparers.items()}

    def score(mirror: bool, pixels: np.ndarray) -> Scores:
        comparer = comparers[mirror]
        query, sign = comparer.describe(pixels), -1 if comparer.is_distance else 1
        values = [sign * comparer.value(query, other) for other in described[mirror]]
        return dict(sorted(zip(images, values, strict=True), key=lambda item: -item[1]))

    return _consistency(comparers[True].name, images, len(images), k, score)
