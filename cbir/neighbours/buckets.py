"""What LSH, kd-trees and multi-index hashing share: buckets of rows, and measuring the candidates in them.

As in a VA-file (Weber et al. 1998), most candidates are ruled out by a small approximation, before their vector is
read. It is the vector's place on the principal axes, clipped and rounded to bytes. Projecting and clipping can only
shorten a distance, and the largest rounding error is recorded, so no neighbour is lost.
"""

from abc import abstractmethod

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import frozen, kernel, prefetch
from cbir.neighbours.distances import push_nearest, squared_distance
from cbir.neighbours.interface import PARAMETERS, Arrays, NeighbourIndex

_CACHE_LINE = 64  # bytes, and also the length of an approximation
_PREFETCH_DISTANCE = 16  # items between asking for memory and using it
_FILTER_BATCH = 64  # candidates that are filtered before the survivors are measured
_CLIP_DEVIATIONS = 3.0  # an approximation reaches this many standard deviations of the first axis
_INT8_MAX = 127
_ROWS_PER_BLOCK = 8192

_Indexed = tuple[np.ndarray, np.ndarray, float, float]  # vectors, approximations, their step and rounding error


class BucketIndex(NeighbourIndex):
    """An index that searches some buckets. Its structure comes from `bucket_lists` and `fit_approximations`."""

    def fits(self, structure: Arrays) -> bool:
        return len(structure.get("digests", ())) == len(self.vectors)

    @abstractmethod
    def probed(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        """Return for each query the buckets to open, the likeliest first; -1 fills the rest."""

    def candidates(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        starts, rows, approximations = (
            frozen(self.structure[name]) for name in ("bucket_starts", "bucket_rows", "digests")
        )
        step, error = map(float, self.structure["digest_scale"])
        indexed, asked = (self.vectors, approximations, step, error), (queries, projected(queries, self.structure))
        return _nearest_in_buckets(indexed, asked, self.probed(queries, k, effort), starts, rows, k)


def in_blocks(rows: np.ndarray) -> list[np.ndarray]:
    """Split the rows into blocks, so that work on them needs little memory."""
    return np.array_split(rows, 1 + len(rows) // _ROWS_PER_BLOCK)


def fit_approximations(vectors: np.ndarray) -> dict[str, np.ndarray]:
    """Return the vectors' approximations with their PCA model. Saved structures call them digests."""
    sample = vectors[:: 1 + len(vectors) // PARAMETERS.training_sample].astype(float)
    centred, axes = sample - sample.mean(axis=0), np.zeros((vectors.shape[1], _CACHE_LINE))
    principal = np.linalg.svd(centred, full_matrices=False)[2][:_CACHE_LINE]
    axes[:, : len(principal)] = principal.T
    step = _CLIP_DEVIATIONS * (centred @ principal[0]).std() / _INT8_MAX or 1.0
    model = {"digest_centre": sample.mean(axis=0).astype(np.float32), "digest_axes": np.float32(axes / step)}
    room, error = np.empty((len(vectors) + 1) * _CACHE_LINE, np.int8), 0.0
    aligned = room[-room.ctypes.data % _CACHE_LINE :][: len(vectors) * _CACHE_LINE].reshape(-1, _CACHE_LINE)
    for first in range(0, len(vectors), _ROWS_PER_BLOCK):
        places = projected(vectors[first : first + _ROWS_PER_BLOCK], model)
        aligned[first : first + _ROWS_PER_BLOCK] = np.rint(places)
        error = max(error, np.linalg.norm(places - np.rint(places), axis=1).max())
    return model | {"digests": aligned, "digest_scale": np.array([step, error + 0.01])}  # and float32's own rounding


def projected(vectors: np.ndarray, model: Arrays) -> np.ndarray:
    """Return the vectors' approximations before rounding."""
    return np.clip((vectors - model["digest_centre"]) @ model["digest_axes"], -_INT8_MAX, _INT8_MAX)


def bucket_lists(buckets: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """List the rows in each of `count` buckets, given each row's bucket in each table, numbered across the tables."""
    return {
        "bucket_starts": starts_of(np.bincount(buckets.ravel(), minlength=count)).astype(np.uint32),
        "bucket_rows": (np.argsort(buckets, axis=None, kind="stable") // buckets.shape[1]).astype(np.uint32),
    }


@kernel
def collect_rows(
    opened: np.ndarray, starts: np.ndarray, rows: np.ndarray, seen: np.ndarray, found: np.ndarray, count: int
) -> int:
    """Append the buckets' rows that are not yet `seen` to the `count` in `found`, and return the new count.

    `seen` and `found` have room for every row.
    """
    for at, bucket in enumerate(opened):
        prefetch(starts, 4 * opened[min(at + _PREFETCH_DISTANCE, len(opened) - 1)])
        prefetch(rows, 4 * np.int64(starts[max(0, opened[min(at + _PREFETCH_DISTANCE // 2, len(opened) - 1)])]))
        if bucket >= 0:
            for row in rows[starts[bucket] : starts[bucket + 1]]:
                if row < len(seen) and not seen[row]:  # a damaged file may hold any number
                    seen[row], found[count], count = True, row, count + 1
    return count


@kernel
def _nearest_in_buckets(
    indexed: _Indexed,
    asked: tuple[np.ndarray, np.ndarray],
    opened: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    k: int,
) -> np.ndarray:
    """Return each query's `k` nearest rows in its `opened` buckets. `asked` is the queries and their projections."""
    nearest, size = np.full((len(opened), k), -1), len(indexed[0])
    seen, found = np.zeros(size, np.bool_), np.empty(size, np.uint32)
    for query in range(len(opened)):
        count = collect_rows(opened[query], starts, rows, seen, found, 0)
        for row in found[:count]:
            seen[row] = False
        _choose_nearest(indexed, asked[0][query], asked[1][query], found[:count], nearest[query])
    return nearest


@kernel
def _choose_nearest(
    indexed: _Indexed,
    query: np.ndarray,
    projected_query: np.ndarray,
    found: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Fill `nearest` from `found`. A vector is read only if its approximation leaves it a chance."""
    vectors, approximations, step, error = indexed
    squares = np.full(len(nearest), np.inf, np.float32)
    survivors = np.empty(_FILTER_BATCH, np.uint32)
    for first in range(0, len(found), _FILTER_BATCH):
        limit, count = (np.sqrt(squares[0]) / step + error) ** 2, 0
        for at in range(first, min(first + _FILTER_BATCH, len(found))):
            coming = found[min(at + _PREFETCH_DISTANCE, len(found) - 1)]
            prefetch(approximations, np.int64(coming) * approximations.strides[0])
            if squared_distance(approximations, found[at], projected_query) <= limit:
                survivors[count], count = found[at], count + 1
        for row in survivors[:count]:
            for offset in range(0, vectors.strides[0] + _CACHE_LINE, _CACHE_LINE):
                prefetch(vectors, np.int64(row) * vectors.strides[0] + offset)
        for row in survivors[:count]:
            push_nearest(squares, nearest, squared_distance(vectors, row, query), row)
