"""Ranking by the cosine of learned embeddings: exact in a small segment, through a faiss graph in a large one."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, compress
from typing import ClassVar

import numpy as np

from cbir.declarations import Declaration, Reads
from cbir.errors import InputError
from cbir.features import Descriptor, FeatureTable
from cbir.features.embedding import DEFAULT_MODEL, DEFAULT_TEXT_MODEL, Embedding
from cbir.features.tokens import NO_TOKENS
from cbir.neighbours import NEIGHBOURS
from cbir.options import SearchOptions
from cbir.ranking.protocols import EMBEDDERS, EMBEDDINGS, Arrays, Collection, IndexView, Query, Support
from cbir.ranking.tokens import rows_with_tokens, token_arrays
from cbir.ranking.vectors import QueryVectors, VectorEncoder, VectorRanker, unit


def embedding_part(name: str, embeddings: Sequence[Embedding], searchable: bool = True) -> Arrays:
    """Return the arrays of the embedder `name`'s part. `searchable` is false while more rows are on their way."""
    return EMBEDDERS[name].arrays(embeddings, searchable)


def embeddings_in(part: Arrays) -> list[Embedding]:
    """Return the rows of an embedder's part."""
    rows = enumerate(zip(part["vectors"], rows_with_tokens(part), strict=True))
    return [Embedding(vector, part["tokens"][row] if has else NO_TOKENS) for row, (vector, has) in rows]


def fusion_candidates_of(scores: np.ndarray) -> np.ndarray:
    """Return the positions of the best positive scores, as many as fusion looks at, in no order."""
    among, count = np.flatnonzero(scores > 0), EmbeddingRanker.parameters.fusion_candidates
    return among if len(among) <= count else among[np.argpartition(-scores[among], count)[:count]]


class EmbeddingEncoder(VectorEncoder):
    """A row of `EMBEDDERS`: a part with one learned vector for each image, and the build option that switches it on.

    For another such part, register a subclass with an `option` of its own. Embeddings come from pixels, so only an
    update can make them; until then an image's row is zero.
    """

    declared = Declaration(Reads.EMBEDDER, at_update=True)
    option: ClassVar[str] = "semantic"  # the keyword of `Index.build`: True, a model's name or folder, or a function
    default_model: ClassVar[str] = DEFAULT_MODEL
    reads_text: ClassVar[bool] = False  # such a model never sees a flipped picture, as a text may be about its writing

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self._dimension = int(model["dimension"][0])

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        raise InputError(f"this index lacks the embeddings for that; add them with `cbir index --{cls.option}`")

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        return {"vectors": np.zeros((len(table), self._dimension), np.float32)}

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        rows = (compress(embeddings_in(part), kept) for part, kept in zip(parts, keep, strict=True))
        return self.arrays(list(chain.from_iterable(rows)))

    @classmethod
    def arrays(cls, embeddings: Sequence[Embedding], searchable: bool = True) -> Arrays:
        """Return the part that holds these embeddings, with indexes to search it by if they are many."""
        vectors = np.array([embedding.vector for embedding in embeddings])
        # A text lies far from all pictures, where a graph of their neighbours is a poor guide.
        exact = not searchable or cls.reads_text or len(vectors) < cls.parameters.min_graph_images
        tokens = token_arrays([embedding.tokens for embedding in embeddings], searchable)
        return {"vectors": vectors, **tokens, **({} if exact else NEIGHBOURS["hnsw"].build(vectors))}


class TextEmbeddingEncoder(EmbeddingEncoder):
    """Embeddings from a model that also embeds text, for searching by a description."""

    option, default_model, reads_text = "text", DEFAULT_TEXT_MODEL, True


class EmbeddingRanker(VectorRanker):
    """The learned embeddings alone, in a semantic index."""

    needs = EMBEDDINGS

    def __init__(self, source: IndexView, options: SearchOptions) -> None:
        super().__init__(source, options)
        for segment, part in enumerate(self.parts):
            if "graph" in part and not options.neighbours:
                self.indexes[segment] = NEIGHBOURS["hnsw"](part["vectors"], part)

    def vectors_of(self, query: Query) -> np.ndarray:
        return np.array([query.embedding] * 2)

    def examples(self, query: Query, support: Sequence[Support]) -> list[list[np.ndarray]]:
        """List the query's embedding and its supporters', which together weigh as much as the query.

        An embedding barely changes in a mirror, so it serves both handednesses.
        """
        share = 1 if query.negatives else max(len(support), 1)
        return [[own, *(self.stored(hit.position) / share for hit in support)] for own in self.vectors_of(query)]

    def cosines(self, query: Query, positions: np.ndarray) -> np.ndarray:
        """Return the query's cosine with each of these images."""
        return np.einsum("nd,d->n", self._rows(positions), self.vectors_of(query)[0])

    def likeness(self, query: Query, supporters: Sequence[int], also: np.ndarray) -> np.ndarray:
        """Return cosines after a mild whitening, for the nearest images and those in `also`; 0 for the others.

        What much of the collection shares, such as being a building, then counts for less.
        """
        examples = np.vstack([self.vectors_of(query)[:1], self._rows(np.array(supporters, int))])
        each = self.parameters.supporters_weight / (len(supporters) + 1)  # the query is one of them too
        weights = np.array([1 + each, *[each] * len(supporters)], np.float32)
        nearest = fusion_candidates_of(self._scanned(unit(weights @ examples), np.logical_or(*query.allowed.T)))
        chosen, likeness = np.union1d(nearest, also), np.zeros(self.starts[-1])
        likeness[chosen] = self.whitened(chosen) @ unit(weights @ self._whitened(examples))
        return np.maximum(likeness, 0)

    def whitened(self, positions: np.ndarray) -> np.ndarray:
        """Return these images' embeddings, after the whitening of `likeness`."""
        return self._whitened(self._rows(positions))

    def _scanned(self, vector: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        prepared = QueryVectors(np.array([vector, vector]), allowed)
        return np.concatenate([self.scan(prepared, segment)[:, 0] for segment in range(len(self.parts))]) * allowed

    def _rows(self, positions: np.ndarray) -> np.ndarray:
        rows = np.empty((len(positions), self.parts[0]["vectors"].shape[1]), np.float32)
        segments = np.searchsorted(self.starts, positions, "right") - 1
        for segment in np.unique(segments):
            here = segments == segment
            rows[here] = self.parts[segment]["vectors"][positions[here] - self.starts[segment]]
        return rows

    def _whitened(self, vectors: np.ndarray) -> np.ndarray:
        directions, damping = self._common_directions
        return unit(vectors - (vectors @ directions.T * damping) @ directions)

    @cached_property
    def _common_directions(self) -> tuple[np.ndarray, np.ndarray]:
        """The collection's strongest directions, and the share of each to take away."""
        live, parameters = np.flatnonzero(np.concatenate(self.alive)), self.parameters
        sample = self._rows(live[:: len(live) // parameters.whitening_images + 1]).astype(float)
        wide = sample.shape[1] > len(sample)
        energies, directions = np.linalg.eigh(sample @ sample.T if wide else sample.T @ sample)
        strongest = slice(-parameters.whitening_directions, None)
        energies, directions = np.maximum(energies[strongest], 0), directions.T[strongest]
        shares = energies / (len(sample) + parameters.whitening_prior_images)
        damping = 1 - (1 + shares / parameters.whitening_energy_share) ** -0.5
        return unit(directions @ sample if wide else directions).astype(np.float32), damping.astype(np.float32)
