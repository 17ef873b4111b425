"""Ranking by one vector for each image, exactly or through any nearest-neighbour index."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from cbir.errors import InputError
from cbir.features.table import locate
from cbir.kernels import frozen
from cbir.neighbours import NEIGHBOURS, NeighbourIndex
from cbir.neighbours.distances import nearest_among
from cbir.options import SearchOptions
from cbir.ranking.discriminative import separating_direction
from cbir.ranking.protocols import Query, Ranker, Source, Support

_NEIGHBOURS = 256  # asked of each segment
_FEW_LEFT_OUT = 1 / 32  # of a segment


class Probe(NamedTuple):
    vectors: np.ndarray  # for the query's frame and its mirror
    allowed: np.ndarray  # by position


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class VectorRanker(Ranker):
    """By the cosine of unit vectors. A zero row is an image that has no vector."""

    accepts: ClassVar[frozenset[str]] = frozenset({"neighbours", "discriminative"})
    implied_neighbours: ClassVar[str | None] = None  # where the method's name says which

    @classmethod
    def check(cls, options: SearchOptions) -> None:
        super().check(options)
        if options.neighbours:
            NEIGHBOURS[options.neighbours]
            if cls.implied_neighbours not in (None, options.neighbours):
                raise InputError(f"{options.method} is vlad with {cls.implied_neighbours}; for another index, use vlad")

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        self.indexes: dict[int, NeighbourIndex] = {}
        if (name := options.neighbours or self.implied_neighbours) not in (None, "exact"):
            kind, points = NEIGHBOURS[name or ""], [self.searchable(part["vectors"]) for part in self.parts]
            structures = source.structure(self.needs, name or "", lambda segment: kind.build(points[segment]))
            self.indexes = dict(enumerate(map(kind, points, structures)))

    @abstractmethod
    def vectors_of(self, query: Query) -> np.ndarray:
        """Two rows: of the query's frame and of its mirror."""

    def searchable(self, vectors: np.ndarray) -> np.ndarray:
        """Points whose Euclidean neighbours are the most similar."""
        return vectors

    def mirrored(self, vector: np.ndarray) -> np.ndarray | None:
        """The vector of the mirror image, if it follows from the image's own."""
        return None

    def stored(self, position: int) -> np.ndarray:
        segment, row = locate(self.starts, position)
        return self.parts[segment]["vectors"][row]

    def examples(self, query: Query, support: Sequence[Support]) -> list[list[np.ndarray]]:
        """For each handedness, the query's vector and its supporters'."""
        examples = [[vector] for vector in self.vectors_of(query)]
        for hit in support:
            examples[hit.opposite].append(vector := self.stored(hit.position))
            if (mirrored := self.mirrored(vector)) is not None:
                examples[not hit.opposite].append(mirrored)
        return examples

    def prepare(self, query: Query, support: Sequence[Support]) -> Probe:
        return Probe(self.sought(query, support), np.logical_or(*query.allowed.T))

    def sought(self, query: Query, support: Sequence[Support]) -> np.ndarray:
        """For each handedness, one vector from its examples."""
        examples = self.examples(query, support)
        if negatives := [self.stored(position) for position in query.negatives]:
            return unit(np.array([separating_direction(np.array(hand), np.array(negatives)) for hand in examples]))
        return unit(np.array([np.sum(hand, axis=0) for hand in examples]))

    def scan(self, probe: Probe, segment: int, also: np.ndarray | None = None) -> np.ndarray:
        """The positions in `also` are scored even if the index does not find them."""
        vectors = self.parts[segment]["vectors"]
        allowed = probe.allowed[self.starts[segment] : self.starts[segment + 1]]
        if segment not in self.indexes:
            return self.compare(probe.vectors, vectors, allowed)
        rows = _proposed(self.indexes[segment], self.searchable(probe.vectors), allowed)
        rows = np.union1d(rows, np.empty(0, int) if also is None else also - self.starts[segment])
        rows, scores = rows[(rows >= 0) & (rows < len(vectors))], np.zeros((len(vectors), 2))
        scores[rows] = self.compare(probe.vectors, vectors[rows], allowed[rows])
        return scores

    def compare(self, probe: np.ndarray, vectors: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """If it scores only some of the rows, it must choose them among the `allowed`."""
        return np.maximum(np.einsum("nd,hd->nh", vectors, probe.astype(np.float32)), 0).astype(float)


def _proposed(index: NeighbourIndex, points: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Rows that include the nearest allowed ones.

    Where many are left out, all that an index finds may be among those. The rest are then measured directly, which
    at the size of a segment costs about as much as asking the index.
    """
    if (left_out := len(allowed) - np.count_nonzero(allowed)) <= _FEW_LEFT_OUT * len(allowed):
        return index.search(points, _NEIGHBOURS + int(left_out))[1]
    return nearest_among(index.vectors, frozen(points.astype(np.float32)), np.flatnonzero(allowed), _NEIGHBOURS)
