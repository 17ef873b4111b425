"""Hash tables keyed by the sides of hyperplanes, with multi-probe (Lv et al. 2007)."""

import heapq
from abc import abstractmethod
from functools import lru_cache

import numpy as np

from cbir.kernels import kernel
from cbir.neighbours.buckets import BucketIndex, filed
from cbir.neighbours.distances import digests_of
from cbir.neighbours.interface import Arrays

_MOST_PROBES = 1024  # for each table


def buckets(projections: np.ndarray) -> np.ndarray:
    """From (..., tables, bits) projections, the bucket in each table, numbered across the tables."""
    tables, bits = projections.shape[-2:]
    return (projections > 0) @ (1 << np.arange(bits)) + (np.arange(tables) << bits)


def probed_buckets(projections: np.ndarray, probes: int) -> np.ndarray:
    """For (n, tables, bits) projections, the (n, probes, tables) buckets across the nearest hyperplanes."""
    steps = _probing_steps(projections.shape[2], min(probes, _MOST_PROBES))
    return _flipped(buckets(projections), np.argsort(np.abs(projections)), steps)


@lru_cache(64)
def _probing_steps(bits: int, probes: int) -> np.ndarray:
    """For each probe, an earlier probe and the one bit to flip in that, by its rank in nearness to its hyperplane.

    The order is that of the expected sum of squared distances to the hyperplanes crossed, so it serves all queries.
    """
    steps, waiting = [(0, 0)], [(2, 0, 0)]
    while waiting and len(steps) < probes:
        cost, earlier, rank = heapq.heappop(waiting)
        if rank + 1 < bits:  # the next bit as well, or in place of this one
            own, following = (rank + 1) * (rank + 2), (rank + 2) * (rank + 3)
            heapq.heappush(waiting, (cost + following, len(steps), rank + 1))
            heapq.heappush(waiting, (cost + following - own, earlier, rank + 1))
        steps.append((earlier, rank))
    return np.array(steps)


class HashTables(BucketIndex):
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
        return {"planes": planes, "offsets": offsets} | filed(keys, len(planes) << bits) | digests_of(vectors)

    def probed(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        projections = np.tensordot(queries, self.structure["planes"], (1, 2)) - self.structure["offsets"]
        return probed_buckets(projections, effort).reshape(len(queries), -1)


class RandomHyperplanes(HashTables):
    """Locality-sensitive hashing (Charikar 2002) in 32 tables. Effort is the buckets opened in each, up to 1,024."""

    default_effort = 16

    @classmethod
    def hyperplanes(cls, vectors: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
        planes = np.random.default_rng(0).standard_normal((32, bits, vectors.shape[1]), np.float32)
        return planes, planes @ vectors.mean(axis=0)


@kernel
def _flipped(own: np.ndarray, doubtful: np.ndarray, steps: np.ndarray) -> np.ndarray:
    opened = np.empty((len(own), len(steps), own.shape[1]), np.int64)
    for query in range(len(own)):
        for probe, (earlier, rank) in enumerate(steps):
            for table, bucket in enumerate(own[query]):
                flip = 1 << doubtful[query, table, rank]
                opened[query, probe, table] = opened[query, earlier, table] ^ flip if probe else bucket
    return opened
