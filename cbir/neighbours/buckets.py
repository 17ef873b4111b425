"""What the indexes that sort vectors into buckets share: filing the rows, collecting them, and measuring them."""

from abc import abstractmethod

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import frozen, kernel, prefetch
from cbir.neighbours.distances import digest_of, offer, squared_digest_distance, squared_distance
from cbir.neighbours.interface import Arrays, NeighbourIndex

_CACHE_LINE = 64  # bytes
_AHEAD = 16  # items between asking for memory and using it
_BATCH = 64  # candidates that are sifted before the survivors are measured


class BucketIndex(NeighbourIndex):
    """The nearest among the rows of some buckets. Its structure has the arrays of `filed` and of `digests_of`."""

    def fits(self, structure: Arrays) -> bool:
        return len(structure.get("digests", ())) == len(self.vectors)

    @abstractmethod
    def probed(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        """For each query, the buckets to open, the likeliest first; -1 fills the rest."""

    def candidates(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        starts, rows, digests = (frozen(self.structure[name]) for name in ("bucket_starts", "bucket_rows", "digests"))
        step, error = map(float, self.structure["digest_scale"])
        known, asked = (self.vectors, digests, step, error), (queries, digest_of(queries, self.structure))
        return _nearest_in_buckets(known, asked, self.probed(queries, k, effort), starts, rows, k)


def filed(buckets: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """The rows in each of `count` buckets, from the (rows, tables) buckets of each row, numbered across the tables."""
    return {
        "bucket_starts": starts_of(np.bincount(buckets.ravel(), minlength=count)).astype(np.uint32),
        "bucket_rows": (np.argsort(buckets, axis=None, kind="stable") // buckets.shape[1]).astype(np.uint32),
    }


@kernel
def collect(
    opened: np.ndarray, starts: np.ndarray, rows: np.ndarray, seen: np.ndarray, found: np.ndarray, count: int
) -> int:
    """Append the buckets' rows that are not yet `seen` to the `count` in `found`, and return the new count.

    `seen` and `found` have room for every row.
    """
    for at, bucket in enumerate(opened):
        prefetch(starts, 4 * opened[min(at + _AHEAD, len(opened) - 1)])
        prefetch(rows, 4 * np.int64(starts[max(0, opened[min(at + _AHEAD // 2, len(opened) - 1)])]))
        if bucket >= 0:
            for row in rows[starts[bucket] : starts[bucket + 1]]:
                if row < len(seen) and not seen[row]:  # a damaged file may hold any number
                    seen[row], found[count], count = True, row, count + 1
    return count


@kernel
def _nearest_in_buckets(
    known: tuple[np.ndarray, np.ndarray, float, float],
    asked: tuple[np.ndarray, np.ndarray],
    opened: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    k: int,
) -> np.ndarray:
    nearest, size = np.full((len(opened), k), -1), len(known[0])
    seen, found = np.zeros(size, np.bool_), np.empty(size, np.uint32)
    for query in range(len(opened)):
        count = collect(opened[query], starts, rows, seen, found, 0)
        for row in found[:count]:
            seen[row] = False
        _choose_nearest(known, asked[0][query], asked[1][query], found[:count], nearest[query])
    return nearest


@kernel
def _choose_nearest(
    known: tuple[np.ndarray, np.ndarray, float, float],
    query: np.ndarray,
    query_digest: np.ndarray,
    found: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Fill `nearest` from `found`. A vector is read only if its digest leaves it a chance."""
    vectors, digests, step, error = known
    squares = np.full(len(nearest), np.inf, np.float32)
    hopeful = np.empty(_BATCH, np.uint32)
    for first in range(0, len(found), _BATCH):
        limit, count = (np.sqrt(squares[0]) / step + error) ** 2, 0
        for at in range(first, min(first + _BATCH, len(found))):
            prefetch(digests, np.int64(found[min(at + _AHEAD, len(found) - 1)]) * digests.strides[0])
            if squared_digest_distance(digests, found[at], query_digest) <= limit:
                hopeful[count], count = found[at], count + 1
        for row in hopeful[:count]:
            for offset in range(0, vectors.strides[0] + _CACHE_LINE, _CACHE_LINE):
                prefetch(vectors, np.int64(row) * vectors.strides[0] + offset)
        for row in hopeful[:count]:
            offer(squares, nearest, squared_distance(vectors, row, query), row)
