"""The paper's transform blocks, from a patch to channels that are never negative."""

from collections.abc import Callable

import numpy as np

from cbir.features.descriptors.pooling import SIDE, binned, polar_gradients
from cbir.features.patches import filter_matrix, gaussian_matrix, gradients

MAP_SIDE = SIDE // 2
_HALVE = np.eye(MAP_SIDE, dtype=np.float32).repeat(2, axis=1)
_STEERED = 4  # directions


def _smoothed(patches: np.ndarray, blur: float) -> np.ndarray:
    rows = np.pad(gaussian_matrix(SIDE, blur), ((1, 1), (0, 0)), "edge")  # a pixel more all round, for the gradients
    return rows @ patches @ rows.T


def _rectified(responses: np.ndarray) -> np.ndarray:
    return np.maximum(np.concatenate([responses, -responses], axis=1), 0)


def orientation_bins(patches: np.ndarray, blur: float) -> np.ndarray:
    """Share each gradient's length between the nearest two of eight directions (T1)."""
    lengths, turns = polar_gradients(_smoothed(patches, blur))
    return binned(turns, lengths, 8, True)


def rectified_gradients(patches: np.ndarray, blur: float) -> np.ndarray:
    """Split the gradient along x and y into its positive and negative parts (T2)."""
    return _rectified(np.stack(gradients(_smoothed(patches, blur)), axis=1))


def steerable_filters(patches: np.ndarray, blur: float) -> np.ndarray:
    """Apply second-order filters in quadrature pairs (Freeman and Adelson 1991), and rectify them (T3)."""
    x = np.arange(-12, 13) / (blur * 2**0.5)
    bell = np.exp(-np.minimum(x**2, 30))
    even = 0.9213 * (2 * x**2 - 1) * bell
    shapes = (
        bell,
        x * bell,
        even - even.sum() / bell.sum() * bell,
        0.978 * (x**3 - 2.254 * x) * bell,
        0.978 * (x**2 - 0.7515) * bell,
    )
    flat, slope, second, third, hump = (filter_matrix(SIDE, shape) for shape in shapes)
    pairs = ((flat, second), (slope, slope), (second, flat), (flat, third), (slope, hump), (hump, slope), (third, flat))
    basis = np.stack([down @ patches @ across.T for down, across in pairs], axis=1).reshape(
        len(patches), len(pairs), -1
    )
    c, s = (part(np.pi * np.arange(_STEERED) / _STEERED) for part in (np.cos, np.sin))
    steering = np.zeros((2 * _STEERED, len(pairs)), np.float32)
    steering[:_STEERED, :3] = np.transpose([c**2, 2 * 1.843 * c * s, s**2])
    steering[_STEERED:, 3:] = np.transpose([c**3, 3 * c**2 * s, 3 * c * s**2, s**3])
    return _rectified(steering @ basis)


TRANSFORMS: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "t1": orientation_bins,
    "t2": rectified_gradients,
    "t3": steerable_filters,
}


def maps_of(patches: np.ndarray, transform: str, blur: float) -> np.ndarray:
    """Transform patches, and return (n, channels, pixels) at half their resolution."""
    maps = TRANSFORMS[transform](patches, blur).reshape(-1, SIDE, SIDE)
    return (_HALVE @ (maps.reshape(-1, SIDE) @ _HALVE.T).reshape(-1, SIDE, MAP_SIDE)).reshape(
        len(patches), -1, MAP_SIDE**2
    )
