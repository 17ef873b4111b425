"""How strongly a map's inliers say that two pictures show the same thing, counted in independent, clear matches.

A plain count will not do. One corner or letter gives many keypoints, and text offers so many matches that some
always line up.
"""

import numpy as np

from cbir.geometry.consensus import mark_inliers, scale_of, tolerance
from cbir.geometry.matching import DISTANCE, HIT_X, HIT_Y, QUERY_X, QUERY_Y, REPEATED, SIZE, UNLIKE, WEIGHT
from cbir.kernels import kernel, places_where

_REACH = 3.0  # in sizes: descriptors that are closer see much the same pixels
_MOST_COMPARED = 128
_ASTRAY = 4.0  # tolerances
_EXACT = 0.6  # pixels


@kernel
def support_of(columns: np.ndarray, inliers: np.ndarray, affine: np.ndarray, sizes: np.ndarray) -> float:
    """The inliers' weight, which those that see the same pixels share, less the part that chance accounts for."""
    chosen = places_where(inliers)
    crowds = _crowds(columns[HIT_X][chosen], columns[HIT_Y][chosen], columns[SIZE][chosen])
    weight = repeated = 0.0
    for at in range(len(chosen)):
        weight += columns[WEIGHT, chosen[at]] / crowds[at]
        repeated += columns[REPEATED, chosen[at]] / len(chosen)
    # Like parts, such as letters, prove little if as many match out of place. Once for each picture.
    return weight * (1 - repeated * _share_astray(columns, chosen, affine, sizes)) ** 2


@kernel
def _crowds(x: np.ndarray, y: np.ndarray, size: np.ndarray) -> np.ndarray:
    """How many keypoints see what each one sees, itself included. Many are compared with a sample."""
    crowds, step = np.ones(len(x), np.float32), len(x) // _MOST_COMPARED + 1
    for other in range(0, len(x), step):
        other_x, other_y, other_size = x[other], y[other], size[other]
        for at in range(len(x)):
            product = size[at] * other_size
            apart = ((x[at] - other_x) ** 2 + (y[at] - other_y) ** 2) / (np.float32(_REACH**2) * product)
            same_size = (product + product) / (size[at] ** 2 + other_size**2)
            crowds[at] += np.float32(step) * (max(np.float32(1) - apart, np.float32(0)) * same_size) ** 2
        crowds[other] -= step
    return crowds


@kernel
def _share_astray(columns: np.ndarray, chosen: np.ndarray, affine: np.ndarray, sizes: np.ndarray) -> float:
    """Of the matches with the map's scale and angle that are as close as the median inlier, those far out of place."""
    tally, placed, median = np.zeros(UNLIKE, np.int64), 0, -1
    for at in chosen:
        tally[int(columns[DISTANCE, at])] += 1
    while 2 * placed < len(chosen):
        median += 1
        placed += tally[median]
    alike, near = np.empty(columns.shape[1], np.bool_), np.empty(columns.shape[1], np.bool_)
    mark_inliers(columns, affine, np.inf, 0, 0.0, alike)
    mark_inliers(columns, affine, _ASTRAY * tolerance(scale_of(affine), sizes), 0, 0.0, near)
    astray = 0
    for at in range(len(near)):
        astray += alike[at] & (not near[at]) & (columns[DISTANCE, at] <= median)
    return astray / max(astray + placed, 1)


@kernel
def exact_inliers(columns: np.ndarray, inliers: np.ndarray, affine: np.ndarray) -> int:
    """How many fit to a fraction of a pixel: most do in a copy, and few in another view."""
    count, most = 0, (_EXACT * max(1.0, scale_of(affine))) ** 2
    for at in range(len(inliers)):
        across = (
            affine[0, 0] * columns[QUERY_X, at]
            + affine[0, 1] * columns[QUERY_Y, at]
            + affine[0, 2]
            - columns[HIT_X, at]
        )
        down = (
            affine[1, 0] * columns[QUERY_X, at]
            + affine[1, 1] * columns[QUERY_Y, at]
            + affine[1, 2]
            - columns[HIT_Y, at]
        )
        count += inliers[at] & (across**2 + down**2 <= most)
    return count
