"""The steps that the histogram descriptors share: binning each pixel, spatial pooling and normalisation."""

import cv2
import numpy as np

from cbir.features.patches import gradients, grid
from cbir.kernels import kernel

SIDE = 32
INNER = SIDE - 2  # the side of the pixels that have a gradient


def polar_gradients(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients' lengths, and their directions in turns, as (n, pixels)."""
    lengths, angles = cv2.cartToPolar(*(part.reshape(len(patches), -1) for part in gradients(patches)))
    return lengths, angles / np.float32(2 * np.pi)


@kernel
def binned(values: np.ndarray, weights: np.ndarray, bins: int, circular: bool) -> np.ndarray:
    """Share each weight between the two bins nearest its value, which runs from 0 to 1. Returns (n, bins, pixels)."""
    maps = np.zeros((len(values), bins, values.shape[1]), np.float32)
    for row in range(len(values)):
        for pixel in range(values.shape[1]):
            place = min(max(values[row, pixel], 0), 1) * (bins if circular else bins - 1)
            low = min(int(place), bins - 1)
            maps[row, low, pixel] = weights[row, pixel] * (1 + low - place)
            maps[row, low + 1 if low + 1 < bins else 0, pixel] += weights[row, pixel] * (place - low)
    return maps


def pooled(maps: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Sum each of (n, channels, pixels) under each of (regions, pixels), and return one row for each patch."""
    return (maps.reshape(-1, maps.shape[2]) @ regions.T.astype(np.float32)).reshape(len(maps), -1)


def polar_grid(side: int) -> np.ndarray:
    """Return the positions of a patch's pixels as complex numbers."""
    x, y = grid(side)
    return (x + 1j * y).ravel()


def rings(count: int, side: int) -> np.ndarray:
    """Return pooling regions that are concentric rings of equal width, and overlap linearly."""
    weights = np.maximum(1 - np.abs(np.abs(polar_grid(side)) * count - 0.5 - np.arange(count)[:, None]), 0)
    return weights / np.sqrt(weights.sum(axis=1, keepdims=True))


def log_polar(sectors: int, side: int) -> np.ndarray:
    """Return a centre and two rings of sectors, at the radii 6, 11 and 15 of Mikolajczyk and Schmid (2005)."""
    points = polar_grid(side)
    ring = np.interp(np.abs(points) * 15, [3, 8.5, 13, 15, 17], [0, 1, 2, 2, 3])
    radial = np.maximum(1 - np.abs(ring - np.arange(3)[:, None]), 0)
    apart = np.abs(np.angle(points * np.exp(-2j * np.pi * np.arange(sectors) / sectors)[:, None]))
    around = np.maximum(1 - apart * sectors / (2 * np.pi), 0)
    weights = np.vstack([radial[:1], radial[1] * around, radial[2] * around])
    return weights / np.sqrt(weights.sum(axis=1, keepdims=True))


def gaussian_rings(radii: np.ndarray, spreads: np.ndarray, counts: list[int], side: int) -> np.ndarray:
    """Return a central Gaussian, with the first of `spreads`, and a ring of them at each radius. Each sums to 1."""
    around = [
        radius * np.exp(2j * np.pi * (np.arange(count) + at / 2) / count)
        for at, (radius, count) in enumerate(zip(radii, counts, strict=True))
    ]
    centres, widths = np.concatenate([[0], *around]), np.repeat(spreads, [1, *counts])
    weights = np.exp(np.maximum(-((np.abs(polar_grid(side) - centres[:, None]) / widths[:, None]) ** 2) / 2, -30))
    return weights / weights.sum(axis=1, keepdims=True)


def normalised(vectors: np.ndarray, clip: float | None = None) -> np.ndarray:
    """Scale vectors to length 1. With `clip`, no value stays much above that many times the root mean square."""
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    for _ in range(2 if clip else 0):
        vectors = normalised(np.minimum(vectors, np.float32((clip or 0) / vectors.shape[1] ** 0.5)))
    return vectors


def standardised(patches: np.ndarray) -> np.ndarray:
    """Give each patch a mean of 0 and a deviation of 1."""
    centred = patches - patches.mean(axis=(1, 2), keepdims=True)
    return centred / np.maximum(centred.std(axis=(1, 2), keepdims=True), 1e-4)


def to_bytes(unit_vectors: np.ndarray, signed: bool = False) -> np.ndarray:
    """Quantise unit vectors to bytes. Signed values lie around 128."""
    scale = min(512, 45 * unit_vectors.shape[1] ** 0.5) / (1 + signed)
    return (unit_vectors * np.float32(scale) + (128.5 if signed else 0.5)).clip(0, 255).astype(np.uint8)
