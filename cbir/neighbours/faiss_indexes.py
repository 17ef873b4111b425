"""HNSW and IVF-PQ, by faiss."""

import math
from functools import cached_property, partial
from typing import Any

import faiss
import numpy as np

from cbir.neighbours.interface import PARAMETERS, Arrays, NeighbourIndex
from cbir.parallel import on_passing_thread, without_openmp

_MIN_VECTORS_FOR_PQ = 32  # a product quantiser has 16 centroids to train


class HNSW(NeighbourIndex):
    """A layered graph of near neighbours, HNSW (Malkov and Yashunin 2016). Effort is the width of the search."""

    default_effort = 64

    @classmethod
    @without_openmp()
    def build(cls, vectors: np.ndarray) -> Arrays:
        graph = faiss.IndexHNSWFlat(vectors.shape[1], PARAMETERS.hnsw_links)
        for row in range(len(vectors)):  # added together, threads would link them in a different order each time
            graph.add(vectors[row : row + 1])
        return {"graph": faiss.serialize_index(graph)}

    @cached_property
    def _index(self) -> Any:
        return faiss.deserialize_index(self.structure["graph"])

    @without_openmp()
    def candidates(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        return self._index.search(queries, k, params=faiss.SearchParametersHNSW(efSearch=max(k, effort)))[1]


class IVFPQ(NeighbourIndex):
    """Cells of product-quantised residuals, IVF-PQ (Jégou et al. 2011). Effort is the cells opened."""

    default_effort = 32

    @classmethod
    def build(cls, vectors: np.ndarray) -> Arrays:
        if len(vectors) < _MIN_VECTORS_FOR_PQ:
            return {}
        return on_passing_thread(partial(cls._trained, vectors, faiss.omp_get_max_threads()))

    @staticmethod
    def _trained(vectors: np.ndarray, threads: int) -> Arrays:
        faiss.omp_set_num_threads(threads)  # the caller's limit, as each thread has its own
        even = _padded(vectors)
        index = faiss.index_factory(even.shape[1], f"IVF{math.isqrt(len(even))},PQ{even.shape[1] // 2}x4fsr")
        for clustering in (index.cp, index.pq.cp):
            clustering.min_points_per_centroid = 1  # or it warns on standard error
        index.train(even)
        index.add(even)
        return {"codes": faiss.serialize_index(index)}

    @cached_property
    def _index(self) -> Any:
        return faiss.deserialize_index(self.structure["codes"])

    @without_openmp()
    def candidates(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        if not self.structure:
            return np.tile(np.arange(len(self.vectors)), (len(queries), 1))
        opened = faiss.SearchParametersIVF(nprobe=min(effort, self._index.nlist))
        shortlist = min(PARAMETERS.pq_shortlist * k, len(self.vectors))
        return self._index.search(_padded(queries), shortlist, params=opened)[1]


def _padded(vectors: np.ndarray) -> np.ndarray:
    """Pad to an even dimension, as each sub-quantiser takes two."""
    return np.pad(vectors, ((0, 0), (0, vectors.shape[1] % 2)))
