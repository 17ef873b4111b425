"""A stronger tagger on learned embeddings: kernel ridge regression from the embedding to each keyword."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg

_MOST_ANCHORS = 5000
_SHARPNESS, _RIDGE = 2.0, 0.1
_RARITY = 0.2  # regression shrinks a rare keyword's score, so this power of its frequency is divided out
_BLOCK = 2048


@dataclass(frozen=True)
class SemanticTagger:
    anchors: np.ndarray
    coefficients: np.ndarray  # (anchors, keywords)

    @classmethod
    def fit(cls, embeddings: np.ndarray, tags: Any) -> Self:
        chosen = np.sort(np.random.default_rng(0).permutation(len(embeddings))[:_MOST_ANCHORS])
        anchors, frequencies = embeddings[chosen], np.maximum(tags.sum(axis=0), 1)
        gram = _kernel(anchors, anchors).astype(float)
        if len(chosen) == len(embeddings):
            left, right = gram + _RIDGE * np.eye(len(gram)), tags.toarray()
        else:  # the subset of regressors: every image counts, through the anchors
            left, right = _RIDGE * gram + 1e-4 * np.eye(len(gram)), np.zeros((len(gram), tags.shape[1]))
            for first in range(0, len(embeddings), _BLOCK):
                near = _kernel(embeddings[first : first + _BLOCK], anchors).astype(float)
                left, right = left + near.T @ near, right + (tags[first : first + _BLOCK].T @ near).T
        return cls(anchors, (linalg.solve(left, right, assume_a="pos") / frequencies**_RARITY).astype(np.float32))

    def of_images(self, embeddings: np.ndarray) -> np.ndarray:
        """Each keyword's share, summing to 1; zero for a zero embedding."""
        blocks = np.array_split(embeddings, 1 + len(embeddings) // _BLOCK)
        scores = np.concatenate(
            [np.maximum(_kernel(block, self.anchors) @ self.coefficients, 1e-9) ** 2 for block in blocks]
        )
        return scores / scores.sum(axis=1, keepdims=True) * embeddings.any(axis=1, keepdims=True)

    def nearest(self, embeddings: np.ndarray) -> np.ndarray:
        """Each one's cosine with the most similar tagged image."""
        blocks = np.array_split(embeddings, 1 + len(embeddings) // _BLOCK)
        return np.concatenate([(block @ self.anchors.T).max(axis=1) for block in blocks])


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.exp(_SHARPNESS * (first @ second.T - 1))
