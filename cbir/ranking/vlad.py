"""VLAD vectors (Jégou et al. 2010), power-normalised and reduced by PCA, for a nearest-neighbour index."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from cbir.features import Descriptor, FeatureTable
from cbir.features.table import locate
from cbir.kernels import frozen
from cbir.parallel import stream
from cbir.ranking.protocols import Arrays, Collection, Query, Ranker, Reads, Support
from cbir.vocabulary import Codebook, train_codebook
from cbir.vocabulary.kmeans import accumulate
from cbir.vocabulary.products import split

DIMENSION = 256
_PAIRS = 32
_TRAINING_DESCRIPTORS = 100_000
_TRAINING_IMAGES = 2000


def aggregate(codebook: Codebook, descriptors: np.ndarray) -> np.ndarray:
    """The unit VLAD vectors of an image and of its mirror, as two rows."""
    words = codebook.nearest(split(descriptors, codebook.permutation), 1, 1).ravel()
    residuals = np.empty((2, *codebook.centroids.shape), np.float32)
    for parity in (0, 1):
        sums, counts = np.zeros(codebook.centroids.shape, np.int64), np.zeros(codebook.pairs, np.int64)
        chosen = words & 1 == parity
        accumulate(frozen(descriptors[chosen]), words[chosen], codebook.permutation, sums, counts)
        residuals[parity] = sums - counts[:, None] * codebook.centroids
    # In the even word's frame, mirroring only swaps the two words of each pair.
    powered = _unit(np.sign(residuals) * np.sqrt(np.abs(residuals)))
    return _unit(np.stack([powered.ravel(), powered[::-1].ravel()]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class VladEncoder(ABC):
    """Stores each image's vector beside a subclass's search structure."""

    reads = Reads.DESCRIPTORS

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self.model = model
        self._codebook = Codebook(model, descriptor.mirror_permutation)

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        from sklearn.utils.extmath import randomized_svd

        permutation = collection.descriptor.mirror_permutation
        model = train_codebook(collection.sample(_TRAINING_DESCRIPTORS), _PAIRS, permutation, workers)
        codebook = Codebook(model, permutation)
        pairs = stream(lambda found: aggregate(codebook, found), collection.descriptors(_TRAINING_IMAGES), workers)
        vectors = np.concatenate(list(pairs))
        # Shrunk, so that centring a tiny collection does not erase it.
        mean = vectors.sum(axis=0) / (len(vectors) + 16)
        axes = randomized_svd(vectors - mean, min(DIMENSION, *vectors.shape), n_iter=3, random_state=0)[2]
        axes = np.pad(axes, ((0, DIMENSION - len(axes)), (0, 0)))
        mirrored_axes = np.roll(axes, axes.shape[1] // 2, axis=1)
        return {**model, "mean": mean, "axes": axes, "mirror": axes @ mirrored_axes.T}

    def mirror(self, vector: np.ndarray) -> np.ndarray:
        """The reduced vector of the mirrored image."""
        return self.model["mirror"] @ vector

    def vectors(self, descriptors: np.ndarray) -> np.ndarray:
        """The reduced unit vectors of an image and of its mirror. They are zero if it has no features."""
        if not len(descriptors):
            return np.zeros((2, DIMENSION), np.float32)
        centred = aggregate(self._codebook, descriptors) - self.model["mean"]
        return _unit(np.einsum("hi,di->hd", centred, self.model["axes"]))

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        vectors = stream(lambda row: self.vectors(table[row].descriptors)[0], range(len(table)), workers)
        return self._part(np.stack(list(vectors)))

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        return self._part(np.concatenate([part["vectors"][kept] for part, kept in zip(parts, keep, strict=True)]))

    def _part(self, vectors: np.ndarray) -> Arrays:
        return {"vectors": vectors, **self.structure(vectors)}

    @abstractmethod
    def structure(self, vectors: np.ndarray) -> Arrays:
        """The arrays of the search structure over a segment's vectors."""


class VladRanker(Ranker):
    """Scores a subclass's candidates by their exact cosine."""

    def prepare(self, query: Query, support: Sequence[Support]) -> np.ndarray:
        vectors = self.encoder.vectors(query.features.descriptors)
        for hit in support:
            segment, row = locate(self.starts, hit.position)
            stored = self.parts[segment]["vectors"][row]
            vectors[int(hit.opposite)] += stored
            vectors[1 - hit.opposite] += self.encoder.mirror(stored)
        return _unit(vectors)

    def scan(self, probe: np.ndarray, segment: int) -> np.ndarray:
        scores = np.zeros((len(self.alive[segment]), 2))
        for hand, vector in enumerate(probe):
            rows = self.candidates(segment, vector)
            scores[rows, hand] = np.maximum(np.einsum("nd,d->n", self.parts[segment]["vectors"][rows], vector), 0)
        return scores

    @abstractmethod
    def candidates(self, segment: int, vector: np.ndarray) -> np.ndarray:
        """The rows of a segment that are probably near `vector`."""
