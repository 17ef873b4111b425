"""Multi-index hashing (Norouzi et al. 2012) on faiss's tables: exact neighbours in Hamming distance."""

import math
import threading
from functools import cached_property
from typing import Any

import faiss
import numpy as np

from cbir.neighbours.interface import Arrays, NeighbourIndex

_CODE_BITS = 256  # for real vectors
_LOOKUP_COST = 20  # in codes scanned


class MultiIndexHashing(NeighbourIndex):
    """Exact for binary codes. Real vectors are cut to sign bits, and effort times k of their neighbours measured."""

    default_effort = 32
    takes_codes = True
    _lock = threading.Lock()  # faiss keeps the radius in the index

    @classmethod
    def build(cls, vectors: np.ndarray) -> Arrays:
        structure, codes = {}, vectors
        if vectors.dtype != np.uint8:
            planes = np.random.default_rng(0).standard_normal((vectors.shape[1], _CODE_BITS), np.float32)
            structure = {"planes": planes, "offsets": vectors.mean(axis=0) @ planes}
            structure["codes"] = codes = _signs(vectors, structure)
        bits = min(8 * codes.shape[1], 24, max(4, len(codes).bit_length()))
        tables = faiss.IndexBinaryMultiHash(8 * codes.shape[1], 8 * codes.shape[1] // bits, bits)
        tables.add(codes)
        return structure | {"tables": faiss.serialize_index_binary(tables)}

    @cached_property
    def _tables(self) -> Any:
        return faiss.deserialize_index_binary(self.structure["tables"])

    def candidates(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        if queries.dtype != np.uint8:
            queries, k = _signs(queries, self.structure), min(k * effort, len(self.vectors))
        tables, codes = self._tables, self.structure.get("codes", self.vectors)
        rows, waiting, lookups = np.empty((len(queries), k), np.int64), np.arange(len(queries)), 0
        for radius in range(tables.b + 1):
            lookups += tables.nhash * math.comb(tables.b, radius)
            if not len(waiting) or lookups * _LOOKUP_COST > len(codes):
                break
            with self._lock:
                tables.nflip = radius
                distances, rows[waiting] = tables.search(queries[waiting], k)
            # A nearer code than this would be within the radius in at least one table.
            waiting = waiting[(rows[waiting, -1] < 0) | (distances[:, -1] >= tables.nhash * (radius + 1))]
        if len(waiting):  # so far from everything that a scan is quicker
            rows[waiting] = faiss.knn_hamming(queries[waiting], codes, k)[1]
        return rows


def _signs(vectors: np.ndarray, structure: Arrays) -> np.ndarray:
    return np.packbits(vectors @ structure["planes"] > structure["offsets"], axis=1)
