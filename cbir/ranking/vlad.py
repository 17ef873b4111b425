"""VLAD (Jégou et al. 2010): the summed residuals in each of 64 words."""

from functools import cached_property

import numpy as np

from cbir.kernels import frozen
from cbir.ranking.aggregation import AggregateEncoder, AggregateRanker, signed_root
from cbir.ranking.protocols import Arrays, Collection
from cbir.ranking.vectors import unit
from cbir.vocabulary import Codebook, train_codebook
from cbir.vocabulary.kmeans import accumulate
from cbir.vocabulary.products import split
from cbir.vocabulary.space import Space

_PAIRS = 32
_TRAINING_DESCRIPTORS = 100_000


class VladEncoder(AggregateEncoder):
    @classmethod
    def fit_aggregator(cls, collection: Collection, workers: int) -> Arrays:
        space = Space(collection.descriptor)
        return train_codebook(
            collection.sample(_TRAINING_DESCRIPTORS),
            _PAIRS,
            space.permutation,
            workers,
            least_spread=space.least_spread,
        )

    @cached_property
    def _codebook(self) -> Codebook:
        return Codebook(self.model, self.space.permutation)

    def aggregate(self, points: np.ndarray) -> np.ndarray:
        codebook = self._codebook
        words = codebook.nearest(split(points, codebook.permutation), 1, 1).ravel()
        residuals = np.empty((2, *codebook.centroids.shape), np.float32)
        for parity in (0, 1):
            sums, counts = np.zeros(codebook.centroids.shape, np.int64), np.zeros(codebook.pairs, np.int64)
            chosen = words & 1 == parity
            accumulate(frozen(points[chosen]), words[chosen], codebook.permutation, sums, counts)
            residuals[parity] = sums - counts[:, None] * codebook.centroids
        return unit(unit(signed_root(residuals)).ravel())


class Vlad(AggregateRanker):
    """Residuals summed in 64 words and reduced to 256 numbers."""

    needs = "vlad"


class VladInGraph(Vlad):
    """vlad through hnsw."""

    implied_neighbours = "hnsw"


class VladInHashTables(Vlad):
    """vlad through lsh."""

    implied_neighbours = "lsh"
