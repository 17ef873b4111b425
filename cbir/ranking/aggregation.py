"""What VLAD and Fisher vectors share: PCA to a short unit vector, and ranking by it."""

from abc import ABC, abstractmethod

import numpy as np

from cbir.declarations import Declaration, Reads
from cbir.features import Descriptor, FeatureTable
from cbir.parallel import stream
from cbir.ranking.protocols import Arrays, Collection, Query
from cbir.ranking.vectors import VectorEncoder, VectorRanker, unit
from cbir.vocabulary.descriptor_space import DescriptorSpace


class AggregateEncoder(VectorEncoder, ABC):
    """Aggregates an image's descriptors into one vector, and reduces that by PCA."""

    declared = Declaration(Reads.DESCRIPTORS, outgrown=True)

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self.model, self.space = model, DescriptorSpace(descriptor)

    @classmethod
    @abstractmethod
    def fit_aggregator(cls, collection: Collection, workers: int) -> Arrays:
        """Train what `aggregate` needs, such as a codebook."""

    @abstractmethod
    def aggregate(self, points: np.ndarray) -> np.ndarray:
        """Return one image's long, power-normalised unit vector."""

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        """Train the aggregator and the PCA and, where it can, a matrix that mirrors a reduced vector."""
        from sklearn.utils.extmath import randomized_svd

        encoder = cls(model := cls.fit_aggregator(collection, workers), collection.descriptor)

        def aggregates(image: tuple[FeatureTable, int]) -> list[np.ndarray]:
            table, row = image
            return list(map(encoder.aggregate, encoder.space.with_mirror(table[row])[: 1 + encoder.space.closed]))

        images, dimension = (
            collection.images[: cls.parameters.aggregate_training_images],
            cls.parameters.aggregate_dimension,
        )
        pairs = np.array(list(stream(aggregates, images, workers)), np.float32)
        vectors = pairs.reshape(-1, pairs.shape[2])
        mean = vectors.sum(axis=0) / (len(vectors) + 16)  # shrunk, so that centring does not erase a tiny collection
        axes = randomized_svd(vectors - mean, min(dimension, *vectors.shape), n_iter=3, random_state=0)[2]
        reduction = {"mean": mean, "axes": np.pad(axes, ((0, dimension - len(axes)), (0, 0)))}
        if encoder.space.closed:
            own, mirrored = (
                (hands - mean).reshape(len(vectors), -1) @ reduction["axes"].T for hands in (pairs, pairs[:, ::-1])
            )
            reduction["mirror"] = np.linalg.lstsq(own, mirrored, rcond=1e-4)[0]
        return {**model, **reduction}

    def vector(self, points: np.ndarray) -> np.ndarray:
        """Return one image's reduced unit vector."""
        if not len(points):
            return np.zeros(len(self.model["axes"]), np.float32)
        return unit(
            np.einsum("i,di->d", self.aggregate(points).astype(np.float32) - self.model["mean"], self.model["axes"])
        )

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        points = (self.space.points(table[row].descriptors) for row in range(len(table)))
        return {"vectors": np.array(list(stream(self.vector, points, workers)))}


class AggregateRanker(VectorRanker):
    def vectors_of(self, query: Query) -> np.ndarray:
        return np.array([self.encoder.vector(points) for points in self.encoder.space.with_mirror(query.features)])

    def mirrored(self, vector: np.ndarray) -> np.ndarray | None:
        return vector @ self.encoder.model["mirror"] if "mirror" in self.encoder.model else None


def signed_root(values: np.ndarray) -> np.ndarray:
    """Apply power normalisation (Perronnin et al. 2010)."""
    return np.sign(values) * np.sqrt(np.abs(values))
