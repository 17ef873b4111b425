"""Ranking by the cosine of learned embeddings: exact in a small segment, through a faiss graph in a large one."""

from collections.abc import Sequence

import numpy as np

from cbir.errors import InputError
from cbir.features import Descriptor, FeatureTable
from cbir.features.table import locate
from cbir.options import SearchOptions
from cbir.ranking.protocols import EMBEDDINGS, Arrays, Collection, Query, Ranker, Reads, Source, Support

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

    reads = Reads.UPDATES

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self._dimension = int(model["dimension"][0])

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        raise InputError("this index has no embeddings; add them with `cbir index --semantic`")

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        return embedding_part(np.zeros((len(table), self._dimension), np.float32), searchable=False)

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        return embedding_part(np.concatenate([part["vectors"][kept] for part, kept in zip(parts, keep, strict=True)]))


class EmbeddingRanker(Ranker):
    needs = EMBEDDINGS

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._graphs = {}
        for segment, part in enumerate(self.parts):
            if "graph" in part:
                from cbir.ranking.graph import Graph

                self._graphs[segment] = Graph(part["graph"])

    def prepare(self, query: Query, support: Sequence[Support]) -> np.ndarray:
        asked = np.array(query.embeddings)
        for hit in support:  # an embedding barely changes in a mirror, so it serves both handednesses
            segment, row = locate(self.starts, hit.position)
            asked += self.parts[segment]["vectors"][row] / len(support)
        return asked / np.linalg.norm(asked, axis=1, keepdims=True)

    def scan(self, probe: np.ndarray, segment: int, also: np.ndarray | None = None) -> np.ndarray:
        """The positions in `also` are scored even if the graph does not find them."""
        vectors = self.parts[segment]["vectors"]
        rows, scores = np.arange(len(vectors)), np.zeros((len(vectors), 2))
        if graph := self._graphs.get(segment):
            wanted = np.empty(0, np.int64) if also is None else also - self.starts[segment]
            rows = np.union1d(graph.neighbours(probe, _NEIGHBOURS), wanted[(wanted >= 0) & (wanted < len(rows))])
            vectors = vectors[rows]
        scores[rows] = np.einsum("nd,hd->nh", vectors, probe)
        return np.maximum(scores, 0)
