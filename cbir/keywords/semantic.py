"""A stronger tagger on learned embeddings: kernel ridge regression from the embedding to each keyword."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg

from cbir.features.embedding import above_unrelated
from cbir.keywords.parameters import PARAMETERS

_IMAGES_PER_BLOCK = 2048
_SAME_KIND, _SAME_KIND_SPREAD = 0.5, 0.05  # cosines, on a scale where unrelated photos have 0


@dataclass(frozen=True)
class SemanticTagger:
    anchors: np.ndarray  # embeddings of tagged images
    coefficients: np.ndarray  # (anchors, keywords)

    @classmethod
    def fit(cls, embeddings: np.ndarray, tags: Any) -> Self:
        """Fit to unit embeddings and a sparse (images, keywords) matrix of their tags."""
        chosen = np.sort(np.random.default_rng(0).permutation(len(embeddings))[: PARAMETERS.max_anchors])
        anchors, frequencies = embeddings[chosen], np.maximum(tags.sum(axis=0), 1)
        gram = _kernel(anchors, anchors).astype(float)
        if len(chosen) == len(embeddings):
            left, right = gram + PARAMETERS.ridge * np.eye(len(gram)), tags.toarray()
        else:  # the subset of regressors (Rasmussen and Williams 2006)
            left, right = PARAMETERS.ridge * gram + 1e-4 * np.eye(len(gram)), np.zeros((len(gram), tags.shape[1]))
            for first in range(0, len(embeddings), _IMAGES_PER_BLOCK):
                near = _kernel(embeddings[first : first + _IMAGES_PER_BLOCK], anchors).astype(float)
                left, right = left + near.T @ near, right + (tags[first : first + _IMAGES_PER_BLOCK].T @ near).T
        coefficients = linalg.solve(left, right, assume_a="pos") / frequencies**PARAMETERS.rarity_power
        return cls(anchors, coefficients.astype(np.float32))

    def of_images(self, embeddings: np.ndarray) -> np.ndarray:
        """Return each keyword's share, summing to 1; zero for a zero embedding."""
        scores = np.concatenate([_kernel(block, self.anchors) @ self.coefficients for block in _blocks(embeddings)])
        scores = np.maximum(scores, 1e-9) ** 2
        return scores / scores.sum(axis=1, keepdims=True) * embeddings.any(axis=1, keepdims=True)

    def nearest(self, embeddings: np.ndarray) -> np.ndarray:
        """Return each embedding's cosine with the most similar tagged image."""
        return np.concatenate([(block @ self.anchors.T).max(axis=1) for block in _blocks(embeddings)])


def same_kind(cosines: np.ndarray, unrelated: float) -> np.ndarray:
    """Say from 0 to 1 how sure it is that pictures with these cosines show one kind of thing."""
    return 1 / (1 + np.exp((_SAME_KIND - above_unrelated(cosines, unrelated)) / _SAME_KIND_SPREAD))


def _blocks(embeddings: np.ndarray) -> list[np.ndarray]:
    return np.array_split(embeddings, 1 + len(embeddings) // _IMAGES_PER_BLOCK)


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.exp(PARAMETERS.kernel_sharpness * (first @ second.T - 1))
