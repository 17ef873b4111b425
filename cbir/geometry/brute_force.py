"""Brute-force matching of two images, which needs no vocabulary."""

from collections.abc import Iterator, Sequence

import numpy as np

from cbir.features import Features
from cbir.features.table import positions_and_sizes
from cbir.geometry.matching import repeat_weights, tentative_matches
from cbir.geometry.two_view import VERIFICATION, IsOverlay, MatchedPair, hypotheses_of
from cbir.kernels import frozen

_BITS_PER_UNIT = 0.2  # the Hamming distance of two signatures, per unit of distance between their descriptors
_BLOCK = 1024  # rows that are compared at once, to bound the memory


def two_nearest(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each of `first`, the row of its nearest in `second`, and the (n, 2) distances of the two nearest."""
    rows, distances = np.zeros(len(first), np.int64), np.full((len(first), 2), np.inf)
    for start, squares in _squared_distances(first, second):
        span, each = slice(start, start + _BLOCK), np.arange(len(squares))
        rows[span] = squares.argmin(axis=1)
        nearest = squares[each, rows[span]]
        squares[each, rows[span]] = np.inf
        distances[span] = np.sqrt(np.stack([nearest, squares.min(axis=1)], axis=1))
    return rows, distances


def match_descriptors(
    first: Features, second: Features, permutation: np.ndarray, hands: Sequence[bool], is_overlay: IsOverlay
) -> MatchedPair:
    """Find the tentative matches of two images. `permutation` turns a descriptor into that of its mirror image."""
    parameters, circles = VERIFICATION, positions_and_sizes(first.keypoints, first.frame)
    limit, weights = parameters.matching.unrelated_distance, repeat_weights(parameters.matching)

    def repeats(rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        sums = [np.bincount(rows, each, len(circles)) for each in weights[distances].T]
        return np.column_stack(sums).astype(np.float32)

    rows, others, distances = _close_pairs(first.descriptors, first.descriptors, limit)
    elsewhere = np.hypot(*(circles[rows, :2] - circles[others, :2]).T) > circles[rows, 2]
    in_query, matches = repeats(rows[elsewhere], distances[elsewhere]), {}
    sizes, keypoints = (
        np.array([*first.frame[:2], *second.frame[:2]], float),
        (frozen(first.keypoints), frozen(second.keypoints)),
    )
    for opposite in hands:
        seen = second.descriptors[:, permutation] if opposite else second.descriptors
        rows, others, distances = _close_pairs(first.descriptors, seen, limit)
        keys = np.full(len(seen), limit << 32)
        np.minimum.at(keys, others, distances << 32 | rows)
        closest = np.column_stack([keys & 0xFFFFFFFF, keys >> 32]).astype(np.int32)
        found = closest, repeats(rows, distances), in_query
        matches[int(opposite)] = tentative_matches(*found, *keypoints, sizes, opposite, weights, parameters.matching)
    return MatchedPair(matches, hypotheses_of(matches, sizes), sizes, keypoints, is_overlay=is_overlay)


def _close_pairs(first: np.ndarray, second: np.ndarray, limit: int) -> tuple[np.ndarray, ...]:
    """Return the rows in each array, and the distances in bits, of the pairs that are closer than `limit`."""
    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int64))]
    for start, squares in _squared_distances(first, second):
        rows, others = np.divmod(close := np.flatnonzero(squares < (limit / _BITS_PER_UNIT) ** 2), len(second))
        found.append((start + rows, others, (_BITS_PER_UNIT * np.sqrt(squares.ravel()[close])).astype(np.int64)))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _squared_distances(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the first row of each block of `first`, and its squared distances to all of `second`."""
    others = second.astype(np.float32)  # these integers' products are exact in 32 bits
    for start in range(0, len(first) if len(second) else 0, _BLOCK):
        block = first[start : start + _BLOCK].astype(np.float32)
        squares = -2 * block @ others.T
        squares += (others**2).sum(axis=1)
        squares += (block**2).sum(axis=1)[:, None]
        yield start, squares
