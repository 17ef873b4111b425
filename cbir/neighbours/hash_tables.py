"""Hash tables keyed by the sides of hyperplanes, with multi-probe (Lv et al. 2007)."""

from abc import abstractmethod

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import frozen, kernel, prefetch
from cbir.neighbours.interface import Arrays, NeighbourIndex, squared_distance

_DOUBTFUL_BITS = 8  # probes flip only the bits nearest their hyperplane


def buckets(projections: np.ndarray) -> np.ndarray:
    """From (..., tables, bits) projections, the bucket in each table, numbered across the tables."""
    tables, bits = projections.shape[-2:]
    return (projections > 0) @ (1 << np.arange(bits)) + (np.arange(tables) << bits)


def probed_buckets(projections: np.ndarray, probes: int) -> np.ndarray:
    """The (..., tables, probes) buckets likeliest to hold a neighbour: those across the nearest hyperplanes."""
    doubtful = np.argsort(np.abs(projections))[..., : min(_DOUBTFUL_BITS, probes.bit_length() + 1)]
    flips = (np.arange(2 ** doubtful.shape[-1]) >> np.arange(doubtful.shape[-1])[:, None] & 1).astype(np.float32)
    costs, most = np.take_along_axis(projections, doubtful, axis=-1) ** 2 @ flips, min(probes, 2 ** doubtful.shape[-1])
    masks = np.take_along_axis(
        (1 << doubtful).astype(np.float32) @ flips, np.argpartition(costs, most - 1)[..., :most], axis=-1
    )
    return buckets(projections)[..., None] ^ masks.astype(np.int64)


class HashTables(NeighbourIndex):
    @classmethod
    @abstractmethod
    def hyperplanes(cls, vectors: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
        """(tables, bits, dimension) normals and (tables, bits) offsets."""

    @classmethod
    def build(cls, vectors: np.ndarray) -> Arrays:
        bits = min(20, max(1, len(vectors).bit_length() - 2))  # a few vectors to a bucket
        planes, offsets = (array.astype(np.float32) for array in cls.hyperplanes(vectors, bits))
        blocks = np.array_split(vectors, 1 + len(vectors) // 8192)
        keys = np.concatenate([buckets(np.tensordot(block, planes, (1, 2)) - offsets) for block in blocks])
        return {
            "planes": planes,
            "offsets": offsets,
            "bucket_starts": starts_of(np.bincount(keys.ravel(), minlength=keys.shape[1] << bits)).astype(np.uint32),
            "bucket_rows": (np.argsort(keys, axis=None, kind="stable") // keys.shape[1]).astype(np.uint32),
        }

    def candidates(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        projections = np.tensordot(queries, self.structure["planes"], (1, 2)) - self.structure["offsets"]
        opened = np.ascontiguousarray(probed_buckets(projections, effort).reshape(len(queries), -1))
        starts, rows = (frozen(self.structure[name]) for name in ("bucket_starts", "bucket_rows"))
        return _nearest_in_buckets(self.vectors, queries, opened, starts, rows, k)


class RandomHyperplanes(HashTables):
    """Locality-sensitive hashing (Charikar 2002) in 32 tables. Effort is the buckets opened in each."""

    default_effort = 16

    @classmethod
    def hyperplanes(cls, vectors: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
        planes = np.random.default_rng(0).standard_normal((32, bits, vectors.shape[1]), np.float32)
        return planes, planes @ vectors.mean(axis=0)


@kernel
def _nearest_in_buckets(
    vectors: np.ndarray, queries: np.ndarray, opened: np.ndarray, starts: np.ndarray, rows: np.ndarray, k: int
) -> np.ndarray:
    nearest, seen_by, found = (
        np.full((len(queries), k), -1),
        np.full(len(vectors), -1, np.int32),
        np.empty(len(vectors), np.int64),
    )
    for query in range(len(queries)):
        count = 0
        for bucket in opened[query]:
            for row in rows[starts[bucket] : starts[bucket + 1]]:
                if row < len(vectors) and seen_by[row] != query:
                    seen_by[row], found[count] = query, row
                    count += 1
        squares = np.full(k, np.inf, np.float32)
        for at in range(count):
            for offset in range(0, vectors.strides[0], 64):
                prefetch(vectors, found[min(at + 4, count - 1)] * vectors.strides[0] + offset)
            square, place = squared_distance(vectors[found[at]], queries[query]), k - 1
            if square < squares[place]:
                while place and squares[place - 1] > square:
                    squares[place], nearest[query, place] = squares[place - 1], nearest[query, place - 1]
                    place -= 1
                squares[place], nearest[query, place] = square, found[at]
    return nearest
