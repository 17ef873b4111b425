"""Descriptors of a whole picture. Each is a histogram that sums to 1, so any distance serves for any of them."""

import cv2
import numpy as np

PICTURE_SIDE = 256  # the long side at which they see a picture


def fitted(pixels: np.ndarray, side: int) -> np.ndarray:
    scale = side / max(pixels.shape[:2])
    size = [max(8, round(length * scale)) for length in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def grey_square(rgb: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (side, side), interpolation=cv2.INTER_AREA)


def shares(counts: np.ndarray) -> np.ndarray:
    """Even, if there is nothing to count."""
    flat = counts.ravel().astype(float)
    return flat / flat.sum() if flat.any() else np.full(len(flat), 1 / len(flat))
