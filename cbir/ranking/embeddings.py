"""Ranking by the cosine of learned embeddings: exact in a small segment, through a faiss graph in a large one."""

from collections.abc import Sequence

import numpy as np

from cbir.declarations import Declaration, Reads
from cbir.errors import InputError
from cbir.features import Descriptor, FeatureTable
from cbir.neighbours import NEIGHBOURS
from cbir.options import SearchOptions
from cbir.ranking.pictures import kept_vectors
from cbir.ranking.protocols import EMBEDDINGS, Arrays, Collection, Query, Source, Support
from cbir.ranking.vectors import VectorRanker

_EXACT_BELOW = 4096  # images in a segment


def embedding_part(vectors: np.ndarray, searchable: bool = True) -> Arrays:
    """A zero row is an image that has no embedding yet. `searchable` is false while more rows are on their way."""
    if len(vectors) < _EXACT_BELOW or not searchable:
        return {"vectors": vectors}
    return {"vectors": vectors, **NEIGHBOURS["hnsw"].build(vectors)}


class EmbeddingEncoder:
    """Embeddings come from pixels, so only an update can make them. This keeps their places."""

    declared = Declaration(Reads.EMBEDDER, at_update=True)

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self._dimension = int(model["dimension"][0])

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        raise InputError("this index has no embeddings; add them with `cbir index --semantic`")

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        return embedding_part(np.zeros((len(table), self._dimension), np.float32), searchable=False)

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        return embedding_part(kept_vectors(parts, keep))


class EmbeddingRanker(VectorRanker):
    """The learned embeddings alone, in a semantic index."""

    needs = EMBEDDINGS

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        for segment, part in enumerate(self.parts):
            if "graph" in part and not options.neighbours:
                self.indexes[segment] = NEIGHBOURS["hnsw"](part["vectors"], part)

    def vectors_of(self, query: Query) -> np.ndarray:
        return np.array(query.embeddings)

    def examples(self, query: Query, support: Sequence[Support]) -> list[list[np.ndarray]]:
        """An embedding barely changes in a mirror, so it serves both handednesses. The query keeps half the say."""
        share = 1 if query.negatives else max(len(support), 1)
        return [[own, *(self.stored(hit.position) / share for hit in support)] for own in self.vectors_of(query)]
