"""Euclidean distances, and digests: 64 bytes for each vector, whose distance is never more than the vectors' own.

A digest is the vector's place on the principal axes, clipped and rounded. Projecting and clipping can only shorten a
distance, and the most that rounding has moved any vector is recorded.
"""

from collections.abc import Mapping

import numba
import numpy as np

from cbir.kernels import kernel

DIGEST_BYTES = 64  # one cache line
_SAMPLE = 4000
_REACH, _STEPS = 3.0, 127  # standard deviations along the first axis, and steps in them
_BLOCK = 8192
_summing = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy")  # in any order, and so in vector registers


def digests_of(vectors: np.ndarray) -> dict[str, np.ndarray]:
    sample = vectors[:: 1 + len(vectors) // _SAMPLE].astype(float)
    centred, axes = sample - sample.mean(axis=0), np.zeros((vectors.shape[1], DIGEST_BYTES))
    principal = np.linalg.svd(centred, full_matrices=False)[2][:DIGEST_BYTES]
    axes[:, : len(principal)] = principal.T
    step = _REACH * (centred @ principal[0]).std() / _STEPS or 1.0
    model = {"digest_centre": sample.mean(axis=0).astype(np.float32), "digest_axes": np.float32(axes / step)}
    digests, error = _on_cache_lines(len(vectors)), 0.0
    for first in range(0, len(vectors), _BLOCK):
        places = digest_of(vectors[first : first + _BLOCK], model)
        digests[first : first + _BLOCK] = np.rint(places)
        error = max(error, np.linalg.norm(places - np.rint(places), axis=1).max())
    return model | {"digests": digests, "digest_scale": np.array([step, error + 0.01])}  # and float32's own rounding


def digest_of(vectors: np.ndarray, model: Mapping[str, np.ndarray]) -> np.ndarray:
    """In steps, before rounding."""
    return np.clip((vectors - model["digest_centre"]) @ model["digest_axes"], -_STEPS, _STEPS)


def _on_cache_lines(rows: int) -> np.ndarray:
    room = np.empty((rows + 1) * DIGEST_BYTES, np.int8)
    return room[-room.ctypes.data % DIGEST_BYTES :][: rows * DIGEST_BYTES].reshape(rows, DIGEST_BYTES)


@_summing
def squared_digest_distance(digests: np.ndarray, row: int, query: np.ndarray) -> np.float32:
    total = np.float32(0)
    for at in range(DIGEST_BYTES):
        total += (np.float32(digests[row, at]) - query[at]) ** 2
    return total


@_summing
def squared_distance(vectors: np.ndarray, row: int, query: np.ndarray) -> np.float32:
    total = np.float32(0)
    for at in range(len(query)):
        total += (vectors[row, at] - query[at]) ** 2
    return total


@kernel
def squared_distances(vectors: np.ndarray, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From each query to its own `rows`; 0 for a row that does not exist."""
    squares = np.zeros(rows.shape, np.float32)
    for query in range(len(rows)):
        for at, row in enumerate(rows[query]):
            if 0 <= row < len(vectors):
                squares[query, at] = squared_distance(vectors, row, queries[query])
    return squares


@kernel
def offer(squares: np.ndarray, rows: np.ndarray, square: float, row: int) -> None:
    """Keep the nearest in a heap that has the farthest of them first. Of two that tie, the lower row is nearer."""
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
    """For each query, its `k` nearest of the rows `among`, in no order; -1 fills the rest. It reads each row once."""
    squares, rows = np.full((len(queries), k), np.inf, np.float32), np.full((len(queries), k), -1)
    for row in among:
        for query in range(len(queries)):
            square = squared_distance(vectors, row, queries[query])
            if square < squares[query, 0]:  # as a rule it is not, and the call costs more than the distance
                offer(squares[query], rows[query], square, row)
    return rows
