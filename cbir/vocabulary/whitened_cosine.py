"""Comparing fresh descriptors with indexed features, of which only a word and a signature are stored."""

from collections.abc import Mapping

import numpy as np

from cbir.vocabulary.descriptor_space import DescriptorSpace

_SAMPLE = 4096  # centroids, from which the whitening is estimated
_SHRINKAGE = 0.3  # of the mean variance, so that whitening does not amplify noise
_RESIDUAL = 0.45  # assumed along each direction of a signature, as a share of the centroids' own deviation


class WhitenedCosine:
    """The cosine after whitening, which plays down what most features share, such as being a bar or a blob."""

    def __init__(self, model: Mapping[str, np.ndarray], space: DescriptorSpace) -> None:
        self._space, self._centroids = space, model["centroids"]
        sample = self._centroids[:: len(self._centroids) // _SAMPLE + 1].astype(np.float32)
        self._mean = sample.mean(axis=0)
        variances, axes = np.linalg.eigh((sample - self._mean).T @ (sample - self._mean) / len(sample))
        self._whitening = axes / np.sqrt(variances.clip(0) + _SHRINKAGE * variances.mean() + 1)
        directions = model["rotation"].astype(np.float32)
        directions *= _RESIDUAL * np.sqrt(variances.mean()) / np.linalg.norm(directions, axis=1).mean()
        self._directions = directions @ self._whitening

    def __call__(self, descriptors: np.ndarray, words: np.ndarray, signatures: np.ndarray) -> np.ndarray:
        """Compare row by row. The result is about 0 for unrelated features, and over a half for the same one."""
        points, odd = self._space.points(descriptors), words % 2 == 1
        points = np.where(odd[:, None], points[:, self._space.permutation], points)  # as signatures are taken
        signs = np.unpackbits(signatures.view(np.uint8), axis=1, bitorder="little") * np.float32(2) - 1
        fresh = (points - self._mean) @ self._whitening
        stored = (self._centroids.take(words >> 1, axis=0, mode="clip") - self._mean) @ self._whitening
        stored += signs @ self._directions
        lengths = np.sqrt(np.vecdot(fresh, fresh) * np.vecdot(stored, stored))
        return np.vecdot(fresh, stored) / np.maximum(lengths, 1e-9)
