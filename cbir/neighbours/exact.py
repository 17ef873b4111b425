"""Exact search by a linear scan."""

from functools import cached_property

import numpy as np

from cbir.kernels import frozen, kernel
from cbir.neighbours.distances import push_nearest, squared_distance
from cbir.neighbours.interface import Arrays, NeighbourIndex
from cbir.neighbours.multi_index_hashing import nearest_by_scan, words_of

_PRODUCTS_PER_BLOCK = 1 << 18  # so that they stay in the cache
_FLOAT32_EPSILON = 2.0**-23  # a product's error for each dimension, as a share of the two squared lengths


class LinearScan(NeighbourIndex):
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
        step, lengths = _PRODUCTS_PER_BLOCK // len(queries), (self._lengths, _least_squared_lengths(queries))
        for first in range(0, len(self.vectors), step):
            products = queries @ self.vectors[first : first + step].T
            _scan_block(self.vectors, queries, *lengths, first, products, squares, rows)
        return rows


def _least_squared_lengths(vectors: np.ndarray) -> np.ndarray:
    """Return the squared lengths less the most that rounding can add, so that distances from them are lower bounds."""
    return np.einsum("nd,nd->n", vectors, vectors) * np.float32(1 - (vectors.shape[1] + 4) * _FLOAT32_EPSILON)


@kernel
def _scan_block(
    vectors: np.ndarray,
    queries: np.ndarray,
    lengths: np.ndarray,
    query_lengths: np.ndarray,
    first: int,
    products: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Update the heaps from one block of dot products.

    Products only rule vectors out. The rest are measured directly, which stays precise far from the origin.
    """
    own = lengths[first:]
    for query in range(len(queries)):
        line, limit, any_near = products[query], squares[query, 0] - query_lengths[query], False
        for at in range(len(line)):  # in vector registers, and seldom true
            any_near |= not own[at] - (line[at] + line[at]) > limit
        for at in range(len(line) if any_near else 0):
            if not own[at] - (line[at] + line[at]) > squares[query, 0] - query_lengths[query]:
                push_nearest(
                    squares[query], rows[query], squared_distance(vectors, first + at, queries[query]), first + at
                )
