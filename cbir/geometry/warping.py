"""Laying one picture on another's grid, and correlating them there.

A transform here maps shares of one picture's sides to shares of the other's.
"""

from typing import NamedTuple

import cv2
import numpy as np

from cbir.geometry.placement import corners

UNIT_SQUARE = corners(0, 0, 1, 1)
MIRROR = np.array([[-1, 0, 1], [0, 1, 0], [0, 0, 1]], float)


class Aligned(NamedTuple):
    own: np.ndarray
    other: np.ndarray
    covered: np.ndarray  # where the other picture reaches


def size_of(pixels: np.ndarray) -> np.ndarray:
    return np.array(pixels.shape[1::-1])


def to_pixels(pixels: np.ndarray) -> np.ndarray:
    """Return the transform from shares to OpenCV's coordinates, where the first pixel's centre is 0."""
    return np.array([[pixels.shape[1], 0, -0.5], [0, pixels.shape[0], -0.5], [0, 0, 1]])


def between_pixels(own: np.ndarray, other: np.ndarray, to_other: np.ndarray) -> np.ndarray:
    return to_pixels(other) @ to_other @ np.linalg.inv(to_pixels(own))


def shrunk(pixels: np.ndarray, factors: np.ndarray | float) -> np.ndarray:
    size = np.maximum(np.rint(size_of(pixels) * np.minimum(factors, 1)), 1).astype(int)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(np.float32, copy=False)


def warped(own: np.ndarray, other: np.ndarray, to_other: np.ndarray, perspective: bool) -> Aligned:
    """Warp `other` onto the grid of `own`. Without `perspective`, the transform's last row is ignored."""
    warp, rows = (cv2.warpPerspective, 3) if perspective else (cv2.warpAffine, 2)
    matrix, flags = between_pixels(own, other, to_other)[:rows], cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    seen = warp(other, matrix, size_of(own), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return Aligned(own, seen, warp(np.ones(other.shape[:2], np.float32), matrix, size_of(own), flags=flags) > 0.5)


def correlate(own: np.ndarray, other: np.ndarray, window: tuple[int, int], flat: float) -> tuple[np.ndarray, ...]:
    """Return the local correlation of two pictures of zero mean, and each one's power. It fades below `flat`."""
    powers = [cv2.blur(pixels * pixels, window) for pixels in (own, other)]
    return cv2.blur(own * other, window) / np.sqrt(np.maximum(powers[0], flat) * np.maximum(powers[1], flat)), *powers
