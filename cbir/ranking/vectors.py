"""Parts with one vector for each image, and ranking by them, exactly or through a nearest-neighbour index."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from cbir.declarations import Declaration, Reads
from cbir.errors import InputError
from cbir.features import Descriptor, FeatureTable
from cbir.features.table import locate
from cbir.kernels import frozen
from cbir.neighbours import NEIGHBOURS, NeighbourIndex
from cbir.neighbours.distances import nearest_among
from cbir.options import SearchOptions
from cbir.ranking.parameters import RANKING, RankingParameters
from cbir.ranking.protocols import Arrays, Collection, IndexView, Query, Ranker, Support
from cbir.ranking.query_expansion import separating_direction


class QueryVectors(NamedTuple):
    """A query as a `VectorRanker` prepares it."""

    vectors: np.ndarray  # for the query's frame and its mirror
    allowed: np.ndarray  # by position


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors to length 1, leaving a zero vector as it is."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class VectorEncoder:
    """An encoder whose part holds one vector for each image, in `vectors`."""

    parameters: ClassVar[RankingParameters] = RANKING

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        return {"vectors": np.concatenate([part["vectors"][kept] for part, kept in zip(parts, keep, strict=True)])}


class PictureEncoder(VectorEncoder, ABC):
    """Makes each image's vector from its pixels, with nothing to train."""

    declared = Declaration(Reads.PICTURES)
    dimension: ClassVar[int]
    by_colour: ClassVar[bool] = False  # so that the index's colour constancy applies
    coarse: ClassVar[bool] = False  # so that a thumbnail will do

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self.model = model

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        return {"dimension": np.array([cls.dimension])}

    @classmethod
    @abstractmethod
    def describe(cls, rgb: np.ndarray) -> np.ndarray:
        """Return the vector of one picture."""

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        """Return zero rows for the engine to fill with `describe`, as the features say nothing of the pixels."""
        return {"vectors": np.zeros((len(table), self.dimension), np.float32)}


class VectorRanker(Ranker):
    """Ranks by the cosine of unit vectors. A zero row is an image that has no vector."""

    accepts: ClassVar[frozenset[str]] = frozenset({"neighbours", "discriminative"})
    implied_neighbours: ClassVar[str | None] = None  # where the method's name says which

    @classmethod
    def check(cls, options: SearchOptions) -> None:
        super().check(options)
        if options.neighbours:
            NEIGHBOURS[options.neighbours]
            if cls.implied_neighbours not in (None, options.neighbours):
                raise InputError(f"{options.method} is vlad with {cls.implied_neighbours}; for another index, use vlad")

    def __init__(self, source: IndexView, options: SearchOptions) -> None:
        super().__init__(source, options)
        self.indexes: dict[int, NeighbourIndex] = {}
        if (name := options.neighbours or self.implied_neighbours) not in (None, "exact"):
            kind, points = NEIGHBOURS[name or ""], [self.searchable(part["vectors"]) for part in self.parts]
            structures = source.structure(self.needs, name or "", lambda segment: kind.build(points[segment]))
            self.indexes = dict(enumerate(map(kind, points, structures)))

    @abstractmethod
    def vectors_of(self, query: Query) -> np.ndarray:
        """Return two rows: the vectors of the query's frame and of its mirror."""

    def searchable(self, vectors: np.ndarray) -> np.ndarray:
        """Convert vectors to points whose Euclidean neighbours are the most similar."""
        return vectors

    def mirrored(self, vector: np.ndarray) -> np.ndarray | None:
        """Return the vector of the mirror image, if it follows from the image's own."""
        return None

    def stored(self, position: int) -> np.ndarray:
        segment, row = locate(self.starts, position)
        return self.parts[segment]["vectors"][row]

    def examples(self, query: Query, support: Sequence[Support]) -> list[list[np.ndarray]]:
        """List, for each handedness, the query's vector and its supporters'."""
        examples = [[vector] for vector in self.vectors_of(query)]
        for hit in support:
            examples[hit.opposite].append(vector := self.stored(hit.position))
            if (mirrored := self.mirrored(vector)) is not None:
                examples[not hit.opposite].append(mirrored)
        return examples

    def prepare(self, query: Query, support: Sequence[Support]) -> QueryVectors:
        return QueryVectors(self.expanded_vectors(query, support), np.logical_or(*query.allowed.T))

    def expanded_vectors(self, query: Query, support: Sequence[Support]) -> np.ndarray:
        """Combine each handedness's examples into one vector: their mean or, against negatives, an SVM's normal."""
        examples = self.examples(query, support)
        if negatives := [self.stored(position) for position in query.negatives]:
            return unit(np.array([separating_direction(np.array(hand), np.array(negatives)) for hand in examples]))
        return unit(np.array([np.sum(hand, axis=0) for hand in examples]))

    def scan(self, prepared: QueryVectors, segment: int, also: np.ndarray | None = None) -> np.ndarray:
        """Score one segment. The positions in `also` are scored even if the index does not find them."""
        vectors = self.parts[segment]["vectors"]
        allowed = prepared.allowed[self.starts[segment] : self.starts[segment + 1]]
        if segment not in self.indexes:
            return self.compare(prepared.vectors, vectors, allowed)
        rows = self._candidates(self.indexes[segment], self.searchable(prepared.vectors), allowed)
        rows = np.union1d(rows, np.empty(0, int) if also is None else also - self.starts[segment])
        rows, scores = rows[(rows >= 0) & (rows < len(vectors))], np.zeros((len(vectors), 2))
        scores[rows] = self.compare(prepared.vectors, vectors[rows], allowed[rows])
        return scores

    def compare(self, queries: np.ndarray, vectors: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Return (n, 2) similarities. A method that scores only some rows must choose them among the `allowed`."""
        return np.maximum(np.einsum("nd,hd->nh", vectors, queries.astype(np.float32)), 0).astype(float)

    def _candidates(self, index: NeighbourIndex, points: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Return rows that include the nearest allowed ones.

        Where a filter leaves many out, all that an index finds may be among those. The rest are then compared
        directly, which at the size of a segment costs about as much as asking the index.
        """
        count, left_out = self.parameters.neighbours_per_segment, len(allowed) - np.count_nonzero(allowed)
        if left_out <= self.parameters.max_filtered_share * len(allowed):
            return index.search(points, count + int(left_out))[1]
        return nearest_among(index.vectors, frozen(points.astype(np.float32)), np.flatnonzero(allowed), count)
