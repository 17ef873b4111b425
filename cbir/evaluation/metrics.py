"""Scores of one ranking."""

from collections.abc import Collection, Hashable, Iterable
from itertools import islice


def average_precision(ranking: Iterable[Hashable], positives: Collection[Hashable]) -> float:
    """The area under the precision-recall curve, by trapezoids, as the Oxford and Holidays programs take it."""
    found, area = 0, 0.0
    for before, item in enumerate(ranking):
        if item in positives:
            precision_before = found / before if before else 1.0
            found += 1
            area += (precision_before + found / (before + 1)) / 2
    return area / len(positives)


def count_in_top_four(ranking: Iterable[Hashable], positives: Collection[Hashable]) -> float:
    return sum(item in positives for item in islice(ranking, 4))
