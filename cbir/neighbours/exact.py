"""Comparing a query with every vector."""

from functools import cached_property

import numpy as np

from cbir.kernels import frozen, kernel
from cbir.neighbours.codes import nearest_by_scan, words_of
from cbir.neighbours.distances import offer, squared_distance
from cbir.neighbours.interface import Arrays, NeighbourIndex

_PRODUCTS = 1 << 18  # at a time, so that they stay in the cache
_ROUNDING = 2.0**-23  # of a product, for each dimension, as a share of the two squared lengths


class Exact(NeighbourIndex):
    """Compares a query with every vector."""

    takes_codes = True

    @classmethod
    def build(cls, vectors: np.ndarray) -> Arrays:
        return {}

    @cached_property
    def _words(self) -> np.ndarray:
        return frozen(words_of(self.vectors).T)

    @cached_property
    def _lengths(self) -> np.ndarray:
        return _least_squared_lengths(self.vectors)

    def candidates(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        if queries.dtype == np.uint8:
            return nearest_by_scan(self._words, words_of(queries), k)
        squares, rows = np.full((len(queries), k), np.inf, np.float32), np.full((len(queries), k), len(self.vectors))
        step, lengths = _PRODUCTS // len(queries), (self._lengths, _least_squared_lengths(queries))
        for first in range(0, len(self.vectors), step):
            products = queries @ self.vectors[first : first + step].T
            _offer_near(self.vectors, queries, *lengths, first, products, squares, rows)
        return rows


def _least_squared_lengths(vectors: np.ndarray) -> np.ndarray:
    """Lowered by all that rounding can do, so that a distance worked from them is never too long."""
    return np.einsum("nd,nd->n", vectors, vectors) * np.float32(1 - (vectors.shape[1] + 4) * _ROUNDING)


@kernel
def _offer_near(
    vectors: np.ndarray,
    queries: np.ndarray,
    lengths: np.ndarray,
    query_lengths: np.ndarray,
    first: int,
    products: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Products only rule vectors out. The rest are measured directly, which stays precise far from the origin."""
    own = lengths[first:]
    for query in range(len(queries)):
        line, limit, hopeful = products[query], squares[query, 0] - query_lengths[query], False
        for at in range(len(line)):  # in vector registers, and seldom true
            hopeful |= not own[at] - (line[at] + line[at]) > limit
        for at in range(len(line) if hopeful else 0):
            if not own[at] - (line[at] + line[at]) > squares[query, 0] - query_lengths[query]:
                offer(squares[query], rows[query], squared_distance(vectors, first + at, queries[query]), first + at)
