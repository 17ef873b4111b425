"""Patch tokens as binary codes: a second kind of local feature, from the forward pass that gives the embedding.

A token's code says on which side of some hyperplanes it lies. They depend on the model alone, never on the collection,
so codes stay valid as an index grows, and an index of two images has the same codes as one of a million.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class TokenParameters:
    """How tokens become codes. An index stores codes, so changing any of these calls for a rebuild."""

    model_types: tuple[str, ...] = ("dinov2", "dinov2_with_registers")  # other models' tokens do not match as well
    earlier_layer: int = 3  # from the end. It tells places and products apart better, and the last layer objects
    bits: int = 96  # for each of the two layers
    whitening_power: float = 0.25  # each of the earlier layer's components is divided by its variance to this power


TOKENS = TokenParameters()
CODE_WORDS = 2 * TOKENS.bits // 64
NO_TOKENS = np.empty((0, CODE_WORDS), np.uint64)


def hyperplanes(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit each layer's centre and (dimension, bits) normals to a sample of (n, 2, dimension) tokens.

    The normals are random directions. For the earlier layer they are first whitened in part, and kept to about `bits`
    principal components; the last layer's components would only be the sample's subjects. Unlike the components
    themselves, this changes smoothly with the sample, so every machine arrives at the same hyperplanes.
    """
    variances, axes = np.linalg.eigh(np.cov(tokens[:, 0].T))
    variances = np.maximum(variances, 1e-9)
    gains = variances ** (1 - TOKENS.whitening_power) / (variances + variances[-TOKENS.bits :][0])
    random = np.random.RandomState(0).randn(tokens.shape[2], TOKENS.bits)  # a stream that numpy will never change
    left, _, right = np.linalg.svd(random, full_matrices=False)
    earlier = (axes * gains / gains.max()) @ axes.T @ left @ right
    return tokens.mean(axis=0), np.array([earlier, left @ right])


def codes_of(projections: np.ndarray) -> np.ndarray:
    """Pack the signs of (patches, bits) projections into (patches, words) codes."""
    return np.packbits(projections > 0, axis=1).view(np.uint64)
