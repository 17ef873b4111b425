"""A faiss HNSW graph over unit vectors (Malkov and Yashunin 2016), stored as bytes."""

import faiss
import numpy as np

_LINKS = 16


def build_graph(vectors: np.ndarray) -> np.ndarray:
    graph = faiss.IndexHNSWFlat(vectors.shape[1], _LINKS, faiss.METRIC_INNER_PRODUCT)
    for row in range(len(vectors)):  # added together, threads would link them in a different order each time
        graph.add(vectors[row : row + 1])
    return faiss.serialize_index(graph)


class Graph:
    def __init__(self, stored: np.ndarray) -> None:
        self._index = faiss.deserialize_index(stored)

    def nearest(self, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self._index.search(vectors, count, params=faiss.SearchParametersHNSW(efSearch=4 * count + 16))

    def neighbours(self, vectors: np.ndarray, count: int) -> np.ndarray:
        """The distinct rows among the `count` nearest to each of `vectors`."""
        effort = faiss.SearchParametersHNSW(efSearch=count)
        rows = np.concatenate([self._index.search(vector[None], count, params=effort)[1][0] for vector in vectors])
        return np.unique(rows[rows >= 0])
