"""Verifying two images without a vocabulary, by comparing all their descriptors."""

from collections.abc import Iterator

import numpy as np

from cbir.features import Features
from cbir.features.table import places_of
from cbir.geometry.agreement import Agreement, Comparison, best_of
from cbir.geometry.matching import LIKENESS, UNLIKE, Partners

_BITS_PER_UNIT = 0.2  # the Hamming distance of two signatures, per unit of distance between their descriptors
_BLOCK = 1024


def two_nearest(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of `first`, the row of its nearest in `second`, and the (n, 2) distances of the two nearest."""
    rows, distances = np.zeros(len(first), np.int64), np.full((len(first), 2), np.inf)
    for start, squares in _squared_distances(first, second):
        span, each = slice(start, start + _BLOCK), np.arange(len(squares))
        rows[span] = squares.argmin(axis=1)
        nearest = squares[each, rows[span]]
        squares[each, rows[span]] = np.inf
        distances[span] = np.sqrt(np.stack([nearest, squares.min(axis=1)], axis=1))
    return rows, distances


def agreement_of(
    first: Features, second: Features, permutation: np.ndarray, hands: tuple[bool, ...] = (False, True)
) -> Agreement | None:
    places, count = places_of(first.keypoints, first.frame), len(first.keypoints)
    rows, others, distances = _alike(first.descriptors, first.descriptors)
    elsewhere = np.hypot(*(places[rows, :2] - places[others, :2]).T) > places[rows, 2]
    in_query, partners = _counts(rows[elsewhere], distances[elsewhere], count), {}
    for opposite in hands:
        seen = second.descriptors[:, permutation] if opposite else second.descriptors
        rows, others, distances = _alike(first.descriptors, seen)
        keys = np.full(len(seen), UNLIKE << 32)
        np.minimum.at(keys, others, distances << 32 | rows)
        closest = np.column_stack([keys & 0xFFFFFFFF, keys >> 32]).astype(np.int32)
        partners[opposite] = Partners(closest, _counts(rows, distances, count), in_query)
    return best_of([Comparison(partners, (first.frame, second.frame), (first.keypoints, second.keypoints))])


def _alike(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows in each of the pairs that are not `UNLIKE`, and their distances in bits."""
    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int64))]
    for start, squares in _squared_distances(first, second):
        rows, others = np.divmod(close := np.flatnonzero(squares < (UNLIKE / _BITS_PER_UNIT) ** 2), len(second))
        found.append((start + rows, others, (_BITS_PER_UNIT * np.sqrt(squares.ravel()[close])).astype(np.int64)))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _counts(rows: np.ndarray, distances: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([np.bincount(rows, each, count) for each in LIKENESS[distances].T]).astype(np.float32)


def _squared_distances(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """For a block of `first` at a time, with its first row."""
    others = second.astype(np.float32)  # these integers' products are exact in 32 bits
    for start in range(0, len(first) if len(second) else 0, _BLOCK):
        block = first[start : start + _BLOCK].astype(np.float32)
        squares = -2 * block @ others.T
        squares += (others**2).sum(axis=1)
        squares += (block**2).sum(axis=1)[:, None]
        yield start, squares
