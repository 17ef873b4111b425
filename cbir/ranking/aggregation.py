"""What VLAD and Fisher vectors share: PCA to a short unit vector, and ranking by it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from cbir.declarations import Declaration, Reads
from cbir.features import Descriptor, Features, FeatureTable
from cbir.parallel import stream
from cbir.ranking.pictures import kept_vectors
from cbir.ranking.protocols import Arrays, Collection, Query
from cbir.ranking.vectors import VectorRanker, unit
from cbir.vocabulary.space import Space

DIMENSION = 256
_TRAINING_IMAGES = 2000


class AggregateEncoder(ABC):
    declared = Declaration(Reads.DESCRIPTORS, outgrown=True)

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self.model, self.space = model, Space(descriptor)

    @classmethod
    @abstractmethod
    def fit_aggregator(cls, collection: Collection, workers: int) -> Arrays: ...

    @abstractmethod
    def aggregate(self, points: np.ndarray) -> np.ndarray:
        """One image's long, power-normalised unit vector."""

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        from sklearn.utils.extmath import randomized_svd

        encoder = cls(model := cls.fit_aggregator(collection, workers), collection.descriptor)

        def both_ways(image: tuple[FeatureTable, int]) -> list[np.ndarray]:
            return [
                encoder.aggregate(way)
                for way in encoder.space.both_ways(image[0][image[1]])[: 1 + encoder.space.closed]
            ]

        pairs = np.array(list(stream(both_ways, collection.images[:_TRAINING_IMAGES], workers)), np.float32)
        vectors = pairs.reshape(-1, pairs.shape[2])
        mean = vectors.sum(axis=0) / (len(vectors) + 16)  # shrunk, so that centring does not erase a tiny collection
        axes = randomized_svd(vectors - mean, min(DIMENSION, *vectors.shape), n_iter=3, random_state=0)[2]
        reduction = {"mean": mean, "axes": np.pad(axes, ((0, DIMENSION - len(axes)), (0, 0)))}
        if encoder.space.closed:
            own, mirrored = (
                (ways - mean).reshape(len(vectors), -1) @ reduction["axes"].T for ways in (pairs, pairs[:, ::-1])
            )
            reduction["mirror"] = np.linalg.lstsq(own, mirrored, rcond=1e-4)[0]
        return {**model, **reduction}

    def vector(self, points: np.ndarray) -> np.ndarray:
        if not len(points):
            return np.zeros(DIMENSION, np.float32)
        return unit(
            np.einsum("i,di->d", self.aggregate(points).astype(np.float32) - self.model["mean"], self.model["axes"])
        )

    def both_vectors(self, features: Features) -> np.ndarray:
        return np.array([self.vector(way) for way in self.space.both_ways(features)])

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        points = (self.space.points(table[row].descriptors) for row in range(len(table)))
        return {"vectors": np.array(list(stream(self.vector, points, workers)))}

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        return {"vectors": kept_vectors(parts, keep)}


class AggregateRanker(VectorRanker):
    def vectors_of(self, query: Query) -> np.ndarray:
        return self.encoder.both_vectors(query.features)

    def mirrored(self, vector: np.ndarray) -> np.ndarray | None:
        return vector @ self.encoder.model["mirror"] if "mirror" in self.encoder.model else None


def signed_root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))
