"""Reflection consistency: whether a flipped query gets the answer that the query itself gets."""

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


def evenly(paths: Sequence[Path], count: int) -> list[Path]:
    return [paths[at] for at in np.unique(np.linspace(0, len(paths) - 1, min(count, len(paths))).round().astype(int))]


def _change(plain: Scores, flipped: Scores, top: Sequence[Hashable]) -> float:
    """A user's measure may be negative, or infinite as PSNR is. A change to or from infinity counts as 1."""
    scale = max((abs(score) for score in plain.values() if math.isfinite(score)), default=0) or 1
    changes = [abs(plain[item] - flipped.get(item, 0)) for item in top if plain[item] != flipped.get(item, 0)]
    return sum(change / scale if math.isfinite(change) else 1 for change in changes) / max(len(top), 1)


def _comes_first(path: Path, scores: Scores, images: int) -> bool:
    """It may share first place with its copies, but not with everything."""
    best = max(scores.values(), default=0)
    return scores.get(path) == best and list(scores.values()).count(best) < max(images, 2)


def _consistency(
    subject: str, queries: Sequence[Path], images: int, k: int, scorers: Mapping[bool, Callable[[np.ndarray], Scores]]
) -> Iterator[Consistency]:
    def answers(path: Path) -> dict[tuple[bool, str], tuple[float, float, float]]:
        pixels, found = load(path, colour=True).pixels, {}
        for handling, score in scorers.items():
            plain = score(pixels)
            top = list(plain)[:k]
            for name, flip in FLIPS.items():
                flipped = score(flip(pixels))
                found[handling, name] = (
                    len(set(top) & set(list(flipped)[:k])) / len(top) if top else float(not flipped),
                    _change(plain, flipped, top),
                    float(_comes_first(path, flipped, images)),
                )
        return found

    rows = list(stream(answers, queries, worker_count(None)))
    for handling, flip in product(scorers, FLIPS):
        yield Consistency(subject, flip, handling, *np.mean([row[handling, flip] for row in rows], axis=0).tolist())


def of_search(index: Index, queries: Sequence[Path], k: int = 10) -> Iterator[Consistency]:
    def scorer(handling: bool) -> Callable[[np.ndarray], Scores]:
        def score(pixels: np.ndarray) -> Scores:
            hits = index.search(pixels, None, mirror=handling, refine=False)
            return {(hit.path if (hit.page or 1) == 1 else (hit.path, hit.page)): hit.score for hit in hits}

        return score

    return _consistency("search", queries, len(index), k, {handling: scorer(handling) for handling in (True, False)})


def of_measure(measure: str | Function, images: Sequence[Path], k: int = 3) -> Iterator[Consistency]:
    """Each of `images` is a query against all of them. Without mirror handling, a function is judged as it is."""
    comparers = {handling: Comparer(measure, mirror=handling) for handling in (True, False)}

    def scorer(handling: bool) -> Callable[[np.ndarray], Scores]:
        comparer = comparers[handling]
        sign = -1 if comparer.is_distance else 1
        described = {path: comparer.describe(path) for path in images}

        def score(pixels: np.ndarray) -> Scores:
            query = comparer.describe(pixels)
            values = ((path, sign * comparer.value(query, other)) for path, other in described.items())
            return dict(sorted(values, key=lambda item: -item[1]))

        return score

    return _consistency(
        comparers[True].name, images, len(images), k, {handling: scorer(handling) for handling in comparers}
    )
