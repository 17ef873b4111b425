"""Ranking by the cosine of learned embeddings: exact in a small segment, through a faiss graph in a large one."""

from collections.abc import Sequence

import numpy as np

from cbir.errors import InputError
from cbir.features import Descriptor, FeatureTable
from cbir.features.table import locate, starts_of
from cbir.ranking.protocols import EMBEDDINGS, Arrays, Collection, Query, Support

_EXACT_BELOW = 4096  # images in a segment
_NEIGHBOURS = 512


def embedding_part(vectors: np.ndarray, searchable: bool = True) -> Arrays:
    """A zero row is an image that has no embedding yet. `searchable` is false while more rows are on their way."""
    if len(vectors) < _EXACT_BELOW or not searchable:
        return {"vectors": vectors}
    from cbir.ranking.graph import build_graph

    return {"vectors": vectors, "graph": build_graph(vectors)}


class EmbeddingEncoder:
    """Embeddings come from pixels, so only an update can make them. This keeps their places."""

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self._dimension = int(model["dimension"][0])

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        raise InputError("this index has no embeddings; add them with `cbir index --semantic`")

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        return embedding_part(np.zeros((len(table), self._dimension), np.float32), searchable=False)

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        return embedding_part(np.concatenate([part["vectors"][kept] for part, kept in zip(parts, keep, strict=True)]))


class EmbeddingRanker:
    needs = EMBEDDINGS

    def __init__(self, encoder: EmbeddingEncoder, parts: Sequence[Arrays], alive: Sequence[np.ndarray]) -> None:
        self._vectors = [part["vectors"] for part in parts]
        self._starts = starts_of([len(live) for live in alive])
        self._graphs = {}
        for segment, part in enumerate(parts):
            if "graph" in part:
                from cbir.ranking.graph import Graph

                self._graphs[segment] = Graph(part["graph"])

    def score(self, query: Query, support: Sequence[Support] = (), also: np.ndarray | None = None) -> np.ndarray:
        """The positions in `also` are scored even if the graph does not find them."""
        asked = np.array(query.embeddings)
        for hit in support:  # an embedding barely changes in a mirror, so it serves both handednesses
            segment, row = locate(self._starts, hit.position)
            asked += self._vectors[segment][row] / len(support)
        asked /= np.linalg.norm(asked, axis=1, keepdims=True)
        scores = np.zeros((self._starts[-1], 2))
        for segment, vectors in enumerate(self._vectors):
            start, rows = self._starts[segment], np.arange(len(vectors))
            if graph := self._graphs.get(segment):
                wanted = np.empty(0, np.int64) if also is None else also[(also >= start) & (also < start + len(rows))]
                rows = np.union1d(graph.neighbours(asked, _NEIGHBOURS), wanted - start)
                vectors = vectors[rows]
            scores[start + rows] = np.einsum("nd,hd->nh", vectors, asked)
        return np.maximum(scores, 0)
