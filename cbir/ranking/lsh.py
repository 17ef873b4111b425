"""VLAD vectors in hash tables of random hyperplanes (Charikar 2002), with multi-probe (Lv et al. 2007)."""

import numpy as np

from cbir.features.table import starts_of
from cbir.ranking.protocols import Arrays, Collection
from cbir.ranking.vlad import DIMENSION, VladEncoder, VladRanker

TABLES = 32  # l
BITS = 10  # k
PROBES = 16  # buckets opened in each table
_DOUBTFUL_BITS = 6  # probes flip only the bits nearest their hyperplane
_FLIPS = (np.arange(2**_DOUBTFUL_BITS)[:, None] >> np.arange(_DOUBTFUL_BITS)) & 1
_TABLE_STARTS = np.arange(TABLES) << BITS


def buckets(projections: np.ndarray) -> np.ndarray:
    """From (..., TABLES, BITS) projections, the bucket in each table, numbered across the tables."""
    return (projections > 0) @ (1 << np.arange(BITS)) + _TABLE_STARTS


def probed_buckets(projections: np.ndarray) -> np.ndarray:
    """The (TABLES, PROBES) buckets likeliest to hold a neighbour: those across the nearest hyperplanes."""
    doubtful = np.argsort(np.abs(projections), axis=1)[:, :_DOUBTFUL_BITS]
    costs = np.take_along_axis(projections, doubtful, axis=1) ** 2 @ _FLIPS.T
    masks = np.take_along_axis((1 << doubtful) @ _FLIPS.T, np.argsort(costs, axis=1)[:, :PROBES], axis=1)
    return buckets(projections)[:, None] ^ masks


class HashEncoder(VladEncoder):
    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        planes = np.random.default_rng(0).standard_normal((TABLES, BITS, DIMENSION), np.float32)
        return {**super().fit(collection, workers), "planes": planes}

    def structure(self, vectors: np.ndarray) -> Arrays:
        keys = buckets(np.tensordot(vectors, self.model["planes"], (1, 2))).ravel()
        return {
            "bucket_starts": starts_of(np.bincount(keys, minlength=TABLES << BITS)).astype(np.uint32),
            "bucket_rows": (np.argsort(keys, kind="stable") // TABLES).astype(np.uint32),
        }


class HashRanker(VladRanker):
    needs = "lsh"

    def candidates(self, segment: int, vector: np.ndarray) -> np.ndarray:
        part = self.parts[segment]
        opened = probed_buckets(self.encoder.model["planes"] @ vector).ravel()
        starts = part["bucket_starts"][opened].astype(np.int64)
        sizes = part["bucket_starts"][opened + 1] - starts
        places = np.arange(sizes.sum()) + np.repeat(starts - starts_of(sizes)[:-1], sizes)
        return np.unique(part["bucket_rows"][places]).astype(np.int64)
