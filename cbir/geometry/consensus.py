"""The affine maps that most matches agree with: one hypothesis per match, then refits (Philbin et al. 2007)."""

import math

import numpy as np

from cbir.geometry.matching import COSINE, HIT_X, HIT_Y, QUERY_X, QUERY_Y, SCALE, SHEAR, SINE, SIZE, STRETCH, WEIGHT
from cbir.kernels import kernel

_HYPOTHESES = 100
_REFITS = 4
_TOLERANCE = 0.02  # of the smaller picture's diagonal
_LEAST_TOLERANCE = 2.0  # pixels of the coarser picture
_PLAY = 0.5  # of its size, by which a keypoint may be further off
_DRIFT = 0.2  # a single match's scale and angle are rough, so its error grows by this with distance
_MOST_TURN = math.cos(math.radians(30))
_MOST_SCALE_RATIO = 1.7
_MOST_STRETCH = 4.0


@kernel
def tolerance(scale: float, sizes: np.ndarray) -> float:
    """How far, in the hit's pixels, an inlier may lie from where the map puts it."""
    diagonal = min(scale * math.hypot(sizes[0], sizes[1]), math.hypot(sizes[2], sizes[3]))
    return max(_TOLERANCE * diagonal, _LEAST_TOLERANCE * max(1.0, scale))


@kernel
def scale_of(affine: np.ndarray) -> float:
    return math.sqrt(abs(affine[0, 0] * affine[1, 1] - affine[0, 1] * affine[1, 0]))


@kernel
def mark_inliers(
    columns: np.ndarray, affine: np.ndarray, radius: float, seed: int, drift: float, inliers: np.ndarray
) -> float:
    """Mark the matches whose position, scale and angle fit `affine`, and return their worth."""
    a, b, c, d, e, f = affine[0, 0], affine[0, 1], affine[0, 2], affine[1, 0], affine[1, 1], affine[1, 2]
    scale, length = scale_of(affine), math.hypot(a + e, d - b)
    cosine, sine = (a + e) / length, (d - b) / length
    seed_x, seed_y = columns[HIT_X, seed], columns[HIT_Y, seed]
    worth = 0
    for at in range(columns.shape[1]):
        x, y, u, v = columns[QUERY_X, at], columns[QUERY_Y, at], columns[HIT_X, at], columns[HIT_Y, at]
        error = (a * x + b * y + c - u) ** 2 + (d * x + e * y + f - v) ** 2
        fits = (
            (error <= radius**2 + (_PLAY * columns[SIZE, at]) ** 2 + drift**2 * ((u - seed_x) ** 2 + (v - seed_y) ** 2))
            & (columns[COSINE, at] * cosine + columns[SINE, at] * sine >= _MOST_TURN)
            & (columns[SCALE, at] <= scale * _MOST_SCALE_RATIO)
            & (columns[SCALE, at] * _MOST_SCALE_RATIO >= scale)
        )
        inliers[at] = fits
        worth += fits * np.int32(1 + 96 * columns[WEIGHT, at])  # integers, so that the loop vectorises
    return worth


@kernel
def _hypothesis(columns: np.ndarray, seed: int, affine: np.ndarray) -> None:
    stretch, shear = columns[STRETCH, seed], columns[SHEAR, seed]
    length = math.sqrt(columns[SCALE, seed] ** 2 + stretch**2 + shear**2)
    cosine, sine = length * columns[COSINE, seed], length * columns[SINE, seed]
    a, b, d, e = cosine + stretch, shear - sine, shear + sine, cosine - stretch
    x, y = columns[QUERY_X, seed], columns[QUERY_Y, seed]
    affine[0, 0], affine[0, 1], affine[0, 2] = a, b, columns[HIT_X, seed] - a * x - b * y
    affine[1, 0], affine[1, 1], affine[1, 2] = d, e, columns[HIT_Y, seed] - d * x - e * y


@kernel
def _refit(columns: np.ndarray, inliers: np.ndarray, stiffness: float, affine: np.ndarray) -> None:
    """Least squares, drawn towards the keypoints' own scale and angle so that points on a line still fix a map."""
    count = mean_x = mean_y = mean_u = mean_v = cosine = sine = 0.0
    for at in range(len(inliers)):
        if inliers[at]:
            count += 1
            mean_x, mean_y = mean_x + columns[QUERY_X, at], mean_y + columns[QUERY_Y, at]
            mean_u, mean_v = mean_u + columns[HIT_X, at], mean_v + columns[HIT_Y, at]
            cosine += columns[SCALE, at] * columns[COSINE, at]
            sine += columns[SCALE, at] * columns[SINE, at]
    if count < 2:
        return
    mean_x, mean_y, mean_u, mean_v = mean_x / count, mean_y / count, mean_u / count, mean_v / count
    xx, xy, yy = stiffness, 0.0, stiffness
    ux = vy = stiffness * cosine / count
    vx = stiffness * sine / count
    uy = -vx
    for at in range(len(inliers)):
        if inliers[at]:
            x, y = columns[QUERY_X, at] - mean_x, columns[QUERY_Y, at] - mean_y
            u, v = columns[HIT_X, at] - mean_u, columns[HIT_Y, at] - mean_v
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
            ux, uy, vx, vy = ux + u * x, uy + u * y, vx + v * x, vy + v * y
    spread = xx * yy - xy * xy
    a, b = (ux * yy - uy * xy) / spread, (uy * xx - ux * xy) / spread
    d, e = (vx * yy - vy * xy) / spread, (vy * xx - vx * xy) / spread
    if not a * a + b * b + d * d + e * e < (a * e - b * d) * (_MOST_STRETCH + 1 / _MOST_STRETCH):
        return
    affine[0, 0], affine[0, 1], affine[0, 2] = a, b, mean_u - a * mean_x - b * mean_y
    affine[1, 0], affine[1, 1], affine[1, 2] = d, e, mean_v - d * mean_x - e * mean_y


@kernel
def find_maps(columns: np.ndarray, seeds: np.ndarray, sizes: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` different 2x3 maps, and the inliers of each. `seeds` are the matches to try, best first."""
    maps, inliers = np.empty((most, 2, 3)), np.zeros((most, columns.shape[1]), np.bool_)
    worths = np.empty(min(len(seeds), _HYPOTHESES))
    for at in range(len(worths)):
        _hypothesis(columns, seeds[at], maps[0])
        worths[at] = mark_inliers(columns, maps[0], tolerance(scale_of(maps[0]), sizes), seeds[at], _DRIFT, inliers[0])
    for found in range(most):
        chosen, affine, marked = 0, maps[found], inliers[found]
        for at in range(len(worths)):
            if worths[at] > worths[chosen]:
                chosen = at
        if not len(worths) or worths[chosen] <= 0:
            return maps[:found], inliers[:found]
        worths[chosen] = 0
        _hypothesis(columns, seeds[chosen], affine)
        for refit in range(_REFITS + 1):
            radius = tolerance(scale_of(affine), sizes)
            mark_inliers(columns, affine, radius, seeds[chosen], _DRIFT * max(0.0, 1 - refit / 2), marked)
            if refit < _REFITS:
                _refit(columns, marked, (4 * radius / scale_of(affine)) ** 2, affine)
        for at in range(len(worths)):  # they would lead to this map again
            worths[at] *= not marked[seeds[at]]
    return maps, inliers
