"""VLAD (Jégou et al. 2010): the summed residuals in each of 64 words."""

from functools import cached_property

import numpy as np

from cbir.kernels import frozen
from cbir.ranking.aggregation import AggregateEncoder, AggregateRanker, signed_root
from cbir.ranking.protocols import Arrays, Collection
from cbir.ranking.vectors import unit
from cbir.vocabulary import Codebook, train_codebook
from cbir.vocabulary.descriptor_space import DescriptorSpace
from cbir.vocabulary.kmeans import accumulate


class VladEncoder(AggregateEncoder):
    @classmethod
    def fit_aggregator(cls, collection: Collection, workers: int) -> Arrays:
        space, parameters = DescriptorSpace(collection.descriptor), cls.parameters
        sample, training = (
            collection.sample(parameters.vlad_training_descriptors),
            space.for_training(parameters.vocabulary),
        )
        return train_codebook(sample, parameters.vlad_pairs, space.permutation, workers, parameters=training)

    @cached_property
    def _codebook(self) -> Codebook:
        return Codebook(self.model, self.space.permutation)

    def aggregate(self, points: np.ndarray) -> np.ndarray:
        codebook = self._codebook
        words = codebook.assign(points, probes=1)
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
