"""Metrics of a ranking, and of predicted keywords."""

from collections.abc import Collection, Hashable, Iterable
from itertools import islice

import numpy as np


def average_precision(ranking: Iterable[Hashable], positives: Collection[Hashable]) -> float:
    """Return the area under the precision-recall curve by trapezoids, as in the Oxford and Holidays programs."""
    found, area = 0, 0.0
    for before, item in enumerate(ranking):
        if item in positives:
            precision_before = found / before if before else 1.0
            found += 1
            area += (precision_before + found / (before + 1)) / 2
    return area / len(positives)


def count_in_top_four(ranking: Iterable[Hashable], positives: Collection[Hashable]) -> float:
    """Return UKBench's score (Nistér and Stewénius 2006): the number of matches among the first four."""
    return sum(item in positives for item in islice(ranking, 4))


def percent_correct(scores: np.ndarray, truth: np.ndarray) -> float:
    """Give each image as many keywords as it truly has, and return the mean percentage of those that are right."""
    counts = truth.sum(axis=1, keepdims=True)
    return float(100 * np.mean((_best(scores, counts) * truth).sum(axis=1, keepdims=True) / counts))


def per_keyword(scores: np.ndarray, truth: np.ndarray, count: int = 5) -> dict[str, float]:
    """Give each image `count` keywords, and return precision and recall averaged over the test images' keywords."""
    given = np.broadcast_to(_best(scores, count), truth.shape)  # one row of scores may stand for all images
    used, right = truth.any(axis=0), (given * truth).sum(axis=0)
    precision, recall = (float(np.mean((right / np.maximum(total.sum(axis=0), 1))[used])) for total in (given, truth))
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return {"precision": precision, "recall": recall, "f1": f1, "words_recalled": int((right > 0).sum())}


def _best(scores: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    """Mark the `count` highest scores in each row."""
    return np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1) < count
