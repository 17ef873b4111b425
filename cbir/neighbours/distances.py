"""Euclidean distances, and a heap that keeps the k nearest."""

import numba
import numpy as np

from cbir.kernels import kernel


@numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy")  # summed in any order, and so in vector registers
def squared_distance(vectors: np.ndarray, row: int, query: np.ndarray) -> np.float32:
    total = np.float32(0)
    for at in range(len(query)):
        total += (np.float32(vectors[row, at]) - query[at]) ** 2
    return total


@kernel
def squared_distances(vectors: np.ndarray, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the squared distance from each query to its own `rows`; 0 for a row that does not exist."""
    squares = np.zeros(rows.shape, np.float32)
    for query in range(len(rows)):
        for at, row in enumerate(rows[query]):
            if 0 <= row < len(vectors):
                squares[query, at] = squared_distance(vectors, row, queries[query])
    return squares


@kernel
def push_nearest(squares: np.ndarray, rows: np.ndarray, square: float, row: int) -> None:
    """Put a row in a max-heap of the nearest, if it beats the farthest. Of two that tie, the lower row is nearer."""
    if (square, row) > (squares[0], rows[0]):
        return
    at, child = 0, 1
    while child < len(rows):
        child += child + 1 < len(rows) and (squares[child + 1], rows[child + 1]) > (squares[child], rows[child])
        if (square, row) > (squares[child], rows[child]):
            break
        squares[at], rows[at] = squares[child], rows[child]
        at, child = child, 2 * child + 1
    squares[at], rows[at] = square, row


@kernel
def nearest_among(vectors: np.ndarray, queries: np.ndarray, among: np.ndarray, k: int) -> np.ndarray:
    """Return each query's `k` nearest of the rows `among`, in no order; -1 fills the rest. Each row is read once."""
    squares, rows = np.full((len(queries), k), np.inf, np.float32), np.full((len(queries), k), -1)
    for row in among:
        for query in range(len(queries)):
            square = squared_distance(vectors, row, queries[query])
            if square < squares[query, 0]:  # as a rule it is not, and the call costs more than the distance
                push_nearest(squares[query], rows[query], square, row)
    return rows
