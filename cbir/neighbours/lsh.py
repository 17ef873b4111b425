"""Locality-sensitive hashing (LSH): hash tables keyed by the sides of hyperplanes, with multi-probe (Lv et al. 2007).

The hyperplanes are random (Charikar 2002), or learned by complementary projection hashing (Jin et al. 2013).
"""

import heapq
from abc import abstractmethod
from functools import lru_cache

import numpy as np

from cbir.kernels import kernel
from cbir.neighbours.buckets import BucketIndex, bucket_lists, fit_approximations, in_blocks
from cbir.neighbours.interface import PARAMETERS, Arrays


def buckets(projections: np.ndarray) -> np.ndarray:
    """Turn (..., tables, bits) projections into a bucket in each table, numbered across the tables."""
    tables, bits = projections.shape[-2:]
    return (projections > 0) @ (1 << np.arange(bits)) + (np.arange(tables) << bits)


def probed_buckets(projections: np.ndarray, probes: int) -> np.ndarray:
    """Turn (n, tables, bits) projections into the (n, probes, tables) buckets across the nearest hyperplanes."""
    steps = _probing_steps(projections.shape[2], min(probes, PARAMETERS.lsh_max_probes))
    return _flipped(buckets(projections), np.argsort(np.abs(projections)), steps)


@lru_cache(64)
def _probing_steps(bits: int, probes: int) -> np.ndarray:
    """Return the multi-probe sequence: each probe is an earlier probe with one more bit flipped.

    A bit is given by its rank in nearness to its hyperplane. Probes are ordered by the expected sum of squared
    distances to the hyperplanes crossed, so one sequence serves all queries.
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
    """Hash tables over the hyperplanes that a subclass chooses."""

    @classmethod
    @abstractmethod
    def hyperplanes(cls, vectors: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (tables, bits, dimension) normals and (tables, bits) offsets."""

    @classmethod
    def build(cls, vectors: np.ndarray) -> Arrays:
        bits = min(PARAMETERS.lsh_max_bits, max(1, len(vectors).bit_length() - 2))  # a few vectors to a bucket
        planes, offsets = (array.astype(np.float32) for array in cls.hyperplanes(vectors, bits))
        keys = np.concatenate([buckets(np.tensordot(block, planes, (1, 2)) - offsets) for block in in_blocks(vectors)])
        return (
            {"planes": planes, "offsets": offsets}
            | bucket_lists(keys, len(planes) << bits)
            | fit_approximations(vectors)
        )

    def probed(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        projections = np.tensordot(queries, self.structure["planes"], (1, 2)) - self.structure["offsets"]
        return probed_buckets(projections, effort).reshape(len(queries), -1)


class RandomHyperplaneLSH(HashTables):
    """Locality-sensitive hashing (Charikar 2002) in 32 tables. Effort is the buckets opened in each, up to 1,024."""

    default_effort = 16

    @classmethod
    def hyperplanes(cls, vectors: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
        planes = np.random.default_rng(0).standard_normal((PARAMETERS.lsh_tables, bits, vectors.shape[1]), np.float32)
        return planes, planes @ vectors.mean(axis=0)


class ComplementaryProjectionHashing(HashTables):
    """Hyperplanes learned to cross sparse regions and to fill the buckets evenly. Effort is as for `lsh`."""

    default_effort = 64

    @classmethod
    def hyperplanes(cls, vectors: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(0)
        sample = vectors[random.permutation(len(vectors))[: PARAMETERS.training_sample]].astype(float)
        mean = sample.mean(axis=0)
        axes = np.linalg.svd(sample - mean, full_matrices=False)[2][: PARAMETERS.cph_axes]
        points, penalties, planes = (sample - mean) @ axes.T, np.ones(len(sample)), []
        for _ in range(PARAMETERS.cph_tables):
            sides = [np.ones(len(points))]
            # Each table starts from its own mix of the axes, or they would all find the same hyperplanes.
            mix = np.linalg.qr(random.normal(size=(len(axes), len(axes))))[0][:, : max(1, min(len(axes), 2 * bits))]
            for _ in range(bits):
                normal, offset = _learn_hyperplane(points @ mix, penalties / penalties.mean(), np.array(sides))
                projections = points @ (mix @ normal) - offset
                # Later hyperplanes avoid the points near this one.
                penalties += np.abs(projections) < PARAMETERS.cph_margin * projections.std()
                sides.append(np.sign(projections))
                planes.append(np.append(axes.T @ mix @ normal, offset))
        stacked = np.reshape(planes, (PARAMETERS.cph_tables, bits, -1))
        return stacked[..., :-1], stacked[..., -1] + stacked[..., :-1] @ mean


def _learn_hyperplane(points: np.ndarray, penalties: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, float]:
    """Find a hyperplane with few penalised points near it, that evenly splits each half made by the earlier ones."""
    from scipy.optimize import minimize

    margin, balance = PARAMETERS.cph_margin, PARAMETERS.cph_balance
    count, with_sides = len(points), sides @ points
    spectral = (points.T * penalties) @ points - balance / count * with_sides.T @ with_sides
    start = np.linalg.eigh(spectral)[1][:, -1]
    scale = (points @ start).std() or 1.0
    scaled = points / scale

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        length = np.linalg.norm(parameters[:-1])
        along = scaled @ (normal := parameters[:-1] / length)
        soft = np.tanh((along - parameters[-1]) / margin)
        near, imbalance = 1 - soft**2, sides @ soft / count
        slope = (2 * balance * imbalance @ sides - 2 * penalties * soft) * near / margin / count
        across = (slope @ scaled - normal * (slope @ along)) / length
        return float(penalties @ near / count + balance * imbalance @ imbalance), np.append(across, -slope.sum())

    options = {"maxiter": PARAMETERS.cph_iterations}
    best = minimize(cost, np.append(start, 0), jac=True, method="L-BFGS-B", options=options).x
    return best[:-1] / np.linalg.norm(best[:-1]), float(best[-1] * scale)


@kernel
def _flipped(own: np.ndarray, bits_by_nearness: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Apply the multi-probe sequence to each query's own buckets."""
    opened = np.empty((len(own), len(steps), own.shape[1]), np.int64)
    for query in range(len(own)):
        for probe, (earlier, rank) in enumerate(steps):
            for table, bucket in enumerate(own[query]):
                flip = 1 << bits_by_nearness[query, table, rank]
                opened[query, probe, table] = opened[query, earlier, table] ^ flip if probe else bucket
    return opened
