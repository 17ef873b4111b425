"""Spatial pyramid matching (Lazebnik et al. 2006) on its oriented edge points, which need no vocabulary."""

import cv2
import numpy as np

from cbir.features.whole import grey_square, shares

LEVELS = 3
_SIDE, _BLURS, _DIRECTIONS = 128, (1.0, 3.0), 8
_LEAST_EDGE = 4.0  # grey levels across one blur's width


def spatial_pyramid(rgb: np.ndarray) -> np.ndarray:
    grey, kinds = grey_square(rgb, _SIDE).astype(np.float32), len(_BLURS) * _DIRECTIONS
    y, x = np.indices(grey.shape) * 2**LEVELS // _SIDE
    counts = np.zeros(4**LEVELS * kinds)
    for scale, blur in enumerate(_BLURS):
        down, across = np.gradient(cv2.GaussianBlur(grey, (0, 0), blur))
        kind = np.rint(np.arctan2(down, across) * _DIRECTIONS / (2 * np.pi)).astype(int) % _DIRECTIONS
        bins = (y * 2**LEVELS + x) * kinds + scale * _DIRECTIONS + kind
        counts += np.bincount(bins[np.hypot(down, across) * blur > _LEAST_EDGE], minlength=len(counts))
    return weighted_levels(counts.reshape(2**LEVELS, 2**LEVELS, kinds))


def weighted_levels(finest: np.ndarray) -> np.ndarray:
    """From the finest grid's counts, a histogram whose intersection with another is the pyramid match kernel."""
    levels, grid = [], finest
    while len(grid) > 1:
        levels.append(grid.ravel() * len(grid) / len(finest) / 2)
        grid = grid.reshape(len(grid) // 2, 2, len(grid) // 2, 2, -1).sum(axis=(1, 3))
    return shares(np.concatenate([*levels, grid.ravel() / len(finest)]))
