"""How strongly a set of inliers says that two pictures show the same thing.

Counting them is not enough. Unrelated photos share a word or a logo, and text or brickwork offers so many matches
that some always line up.
"""

import math

import numpy as np

from cbir.geometry.consensus import mark_inliers, scale_of, tolerance
from cbir.geometry.matching import HIT_X, QUERY_X, WEIGHT
from cbir.kernels import kernel

FEWEST_INLIERS = 6
LEAST_EVIDENCE = 3.5
UPRIGHT_DISCOUNT = 0.5  # of an inlier with no direction of its own, as such angles agree in any two upright pictures

_SAME_PLACE = 3.0  # pixels
_EXACT = 0.6  # pixels
_GRID = 8
_MOST_PER_CELL = 1.5  # one shared word or logo, however clear, fills few cells
_STRAY_COST = 1.25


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


@kernel
def strays_of(columns: np.ndarray, affine: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Marks the matches of the right scale and angle that lie far from where the map puts them."""
    alike, near = np.empty(columns.shape[1], np.bool_), np.empty(columns.shape[1], np.bool_)
    mark_inliers(columns, affine, np.inf, 0, 0.0, alike)
    mark_inliers(columns, affine, 4 * tolerance(scale_of(affine), sizes), 0, 0.0, near)
    return alike & ~near


@kernel
def evidence_of(columns: np.ndarray, inliers: np.ndarray, affine: np.ndarray, sizes: np.ndarray) -> float:
    """The inliers' weight, capped in each cell of a grid, less what chance would give, which the strays measure."""
    cells, totals = np.zeros((2, _GRID + 1, _GRID + 1)), np.zeros(2)
    astray, strays = strays_of(columns, affine, sizes), 0.0
    for at in range(len(inliers)):
        if inliers[at]:
            for side, x in enumerate((QUERY_X, HIT_X)):
                column = int(_GRID * columns[x, at] / sizes[2 * side])
                row = int(_GRID * columns[x + 1, at] / sizes[2 * side + 1])
                gain = min(columns[WEIGHT, at], _MOST_PER_CELL - cells[side, row, column])
                cells[side, row, column] += gain
                totals[side] += gain
        elif astray[at]:
            strays += columns[WEIGHT, at]
    return max(totals[0], totals[1]) - _STRAY_COST * math.sqrt(strays)


@kernel
def exactness_of(columns: np.ndarray, affine: np.ndarray, inliers: int) -> float:
    """The share of inliers that fit to a fraction of a pixel: near 1 for a copy, and far less for another view."""
    exact = np.empty(columns.shape[1], np.bool_)
    mark_inliers(columns, affine, _EXACT * max(1.0, scale_of(affine)), 0, 0.0, exact)
    return min(1.0, sum(exact) / (1.2 * inliers + 10))
