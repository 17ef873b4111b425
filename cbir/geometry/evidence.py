"""How much a set of inliers says that two pictures show the same thing."""

import math

import numpy as np

from cbir.geometry.matching import HIT_X, QUERY_X, WEIGHT
from cbir.kernels import kernel

_SAME_PLACE = 3.0  # pixels


@kernel
def one_per_location(columns: np.ndarray, inliers: np.ndarray, sizes: np.ndarray) -> int:
    """Unmark inliers that repeat a location in either picture, and count the rest."""
    shape = (2, int(max(sizes[1], sizes[3]) / _SAME_PLACE) + 2, int(max(sizes[0], sizes[2]) / _SAME_PLACE) + 2)
    taken = np.zeros(shape, np.bool_)
    count = 0
    for at in range(len(inliers)):
        if inliers[at]:
            for side, x in enumerate((QUERY_X, HIT_X)):
                row, column = int(columns[x + 1, at] / _SAME_PLACE), int(columns[x, at] / _SAME_PLACE)
                inliers[at] &= not taken[side, row, column]
                taken[side, row, column] = True
            count += inliers[at]
    return count
