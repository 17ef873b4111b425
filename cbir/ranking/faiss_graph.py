"""VLAD vectors in a faiss HNSW graph (Malkov and Yashunin 2016)."""

from collections.abc import Sequence

import faiss
import numpy as np

from cbir.ranking.protocols import Arrays
from cbir.ranking.vlad import DIMENSION, VladEncoder, VladRanker

_LINKS = 16
_NEIGHBOURS = 256  # asked of each segment


class GraphEncoder(VladEncoder):
    def structure(self, vectors: np.ndarray) -> Arrays:
        graph = faiss.IndexHNSWFlat(DIMENSION, _LINKS, faiss.METRIC_INNER_PRODUCT)
        for row in range(len(vectors)):  # added together, threads would link them in a different order each time
            graph.add(vectors[row : row + 1])
        return {"graph": faiss.serialize_index(graph)}


class GraphRanker(VladRanker):
    needs = "faiss"

    def __init__(self, encoder: VladEncoder, parts: Sequence[Arrays], alive: Sequence[np.ndarray]) -> None:
        super().__init__(encoder, parts, alive)
        self._graphs = [faiss.deserialize_index(part["graph"]) for part in parts]

    def candidates(self, segment: int, vector: np.ndarray) -> np.ndarray:
        effort = faiss.SearchParametersHNSW(efSearch=_NEIGHBOURS)
        rows = self._graphs[segment].search(vector[None], _NEIGHBOURS, params=effort)[1][0]
        return rows[rows >= 0]
