"""Verifying two images without a vocabulary, by comparing all their descriptors."""

import numpy as np

from cbir.features import Features
from cbir.geometry.matching import NO_RIVAL
from cbir.geometry.verifier import Agreement, best_agreement

_BITS_PER_UNIT = 0.2  # the Hamming distance of two signatures, per unit of distance between their descriptors
_BLOCK = 1024


def two_nearest(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of `first`, the row of its nearest in `second`, and the (n, 2) distances of the two nearest."""
    rows, distances = np.zeros(len(first), np.int64), np.full((len(first), 2), np.inf)
    others = second.astype(np.float32)  # these integers' products are exact in 32 bits
    for start in range(0, len(first) if len(second) else 0, _BLOCK):
        block, span = first[start : start + _BLOCK].astype(np.float32), slice(start, start + _BLOCK)
        squares, each = (others**2).sum(axis=1) - 2 * (block @ others.T), np.arange(len(block))
        rows[span] = squares.argmin(axis=1)
        nearest = squares[each, rows[span]]
        squares[each, rows[span]] = np.inf
        distances[span] = np.sqrt(np.stack([nearest, squares.min(axis=1)], axis=1) + (block**2).sum(axis=1)[:, None])
    return rows, distances


def agreement_of(
    first: Features, second: Features, permutation: np.ndarray, hands: tuple[bool, ...] = (False, True)
) -> Agreement | None:
    def table(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        rows, distances = two_nearest(ours, theirs)
        return np.column_stack([rows, np.minimum(distances * _BITS_PER_UNIT, NO_RIVAL)]).astype(np.int32)

    tables = {}
    for opposite in hands:
        seen = second.descriptors[:, permutation] if opposite else second.descriptors
        tables[opposite] = table(first.descriptors, seen), table(seen, first.descriptors)
    return best_agreement(tables, (first.frame, second.frame), (first.keypoints, second.keypoints))
