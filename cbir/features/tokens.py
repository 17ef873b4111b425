"""Patch tokens as binary codes: a second kind of local feature, from the forward pass that gives the embedding.

A token's code says on which side of some hyperplanes it lies. They depend on the model alone, never on the collection,
so codes stay valid as an index grows, and an index of two images has the same codes as one of a million.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class TokenParameters:
    """How tokens become codes. An index stores codes, so changing any of the first four calls for a rebuild."""

    model_types: tuple[str, ...] = ("dinov2", "dinov2_with_registers")  # other models' tokens do not match as well
    earlier_layer: int = 3  # from the end. It tells places and products apart better, and the last layer objects
    bits: int = 96  # for each of the two layers
    whitening_power: float = 0.25  # each of the earlier layer's components is divided by its variance to this power
    mirror_ridge: float = 1.0  # how far the map to a mirror image's tokens is held to the identity, in mean variances
    centring: float = 0.35  # a query's tokens lose this share of their mean, which holds its light and its medium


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


def mirror_map(tokens: np.ndarray, of_mirrors: np.ndarray) -> np.ndarray:
    """Fit the matrix that takes a patch's token to the one it has in the mirror image, by ridge regression.

    Both are centred (pictures, patches, dimension) arrays. Tokens know left from right, and an image is stored in only
    one handedness. With this map, one forward pass of a query serves both.
    """
    pair = np.array([tokens, [flipped_grid(each) for each in of_mirrors]], float)
    sources, targets = (each.reshape(-1, tokens.shape[-1]) for each in (pair, pair[::-1]))
    products, identity = sources.T @ sources, np.eye(tokens.shape[-1])
    ridge = TOKENS.mirror_ridge * products.diagonal().mean() * identity
    return identity + np.linalg.solve(products + ridge, sources.T @ (targets - sources))


def flipped_grid(patches: np.ndarray) -> np.ndarray:
    """Put the rows of an array, one for each patch of a square grid, in the order of the mirror image."""
    return patches.reshape(side := math.isqrt(len(patches)), side, -1)[:, ::-1].reshape(patches.shape)


class QueryTokens(NamedTuple):
    """A picture's tokens as it searches with them, in one handedness. They are not stored."""

    codes: np.ndarray
    salience: np.ndarray  # of each patch: high on the subject, and 1 on average

    @classmethod
    def of(cls, projections: np.ndarray, cosines: np.ndarray) -> "QueryTokens":
        """`cosines` are those of each patch with the whole picture's vector."""
        salience = (squares := np.maximum(cosines, 0) ** 2 + 1e-6) / squares.mean()
        centred = projections - TOKENS.centring * projections.mean(axis=0)
        return cls(codes_of(centred), salience)


def codes_of(projections: np.ndarray) -> np.ndarray:
    """Pack the signs of (patches, bits) projections into (patches, words) codes."""
    return np.packbits(projections > 0, axis=1).view(np.uint64)
