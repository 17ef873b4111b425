"""Local binary patterns (Ojala et al. 2002) and HOG (Dalal and Triggs 2005), through scikit-image."""

import cv2
import numpy as np
from skimage.feature import hog, local_binary_pattern

from cbir.features.whole import fitted, grey_square, shares

_PATTERNS = 59  # the uniform ones of 8 neighbours, and one for all the others


def binary_patterns(rgb: np.ndarray) -> np.ndarray:
    grey = fitted(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 160)
    codes = (local_binary_pattern(grey, 8, radius, "nri_uniform").astype(int).ravel() for radius in (1, 3))
    return shares(np.array([np.bincount(found, minlength=_PATTERNS) for found in codes]))


def oriented_gradients(rgb: np.ndarray) -> np.ndarray:
    """Nine directions in 6x6 cells, normalised in blocks of 2x2."""
    return shares(hog(grey_square(rgb, 96), 9, (16, 16), (2, 2)))
