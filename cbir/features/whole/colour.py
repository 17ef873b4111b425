"""The colour histogram (Swain and Ballard 1991) and the auto-correlogram (Huang et al. 1997)."""

import cv2
import numpy as np

from cbir.features.whole import fitted, shares

DISTANCES = (1, 3, 5, 7)


def colour_histogram(rgb: np.ndarray) -> np.ndarray:
    """Eight levels to a channel."""
    return shares(cv2.calcHist([rgb], [0, 1, 2], None, [8] * 3, [0, 256] * 3))


def correlogram(rgb: np.ndarray) -> np.ndarray:
    return shares(same_colour_odds(fitted(rgb, 128)))


def same_colour_odds(rgb: np.ndarray) -> np.ndarray:
    """For each distance and each of 64 colours, how often a pixel so far away, in eight directions, is alike."""
    colours = (rgb >> 6) @ np.array([16, 4, 1], np.uint8)
    height, width = colours.shape
    odds = []
    for distance in DISTANCES:
        padded = np.pad(colours, distance, constant_values=255)
        steps = [(down, across) for down in (0, 1, 2) for across in (0, 1, 2) if (down, across) != (1, 1)]
        around = np.stack([padded[distance * down :, distance * across :][:height, :width] for down, across in steps])
        alike, inside = (
            np.bincount(colours.ravel(), mask.sum(axis=0, dtype=np.uint8).ravel(), 64)
            for mask in (around == colours, around != 255)
        )
        odds.append(alike / np.maximum(inside, 1))
    return np.array(odds)
