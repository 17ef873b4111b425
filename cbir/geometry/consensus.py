"""The affine map that most matches agree with: one hypothesis per match, then refits (Philbin et al. 2007)."""

import math

import numpy as np

from cbir.geometry.matching import COSINE, HIT_X, HIT_Y, QUERY_X, QUERY_Y, SCALE, SHEAR, SINE, STRETCH, WEIGHT
from cbir.kernels import kernel

_HYPOTHESES = 100
_REFINED = 3
_REFITS = 4
_TOLERANCE = 0.02  # of the smaller picture's diagonal
_LEAST_TOLERANCE = 2.0  # pixels of the coarser picture
_DRIFT = 0.2  # a single match's scale and angle are rough, so its error grows by this with distance
_MOST_TURN = math.cos(math.radians(30))
_MOST_SCALE_RATIO = 1.8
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
            (error <= radius**2 + drift**2 * ((u - seed_x) ** 2 + (v - seed_y) ** 2))
            & (columns[COSINE, at] * cosine + columns[SINE, at] * sine >= _MOST_TURN)
            & (columns[SCALE, at] <= scale * _MOST_SCALE_RATIO)
            & (columns[SCALE, at] * _MOST_SCALE_RATIO >= scale)
        )
        inliers[at] = fits
        worth += fits * np.int32(8 + 16 * columns[WEIGHT, at])  # integers, so that the loop vectorises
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
def _refit(columns: np.ndarray, inliers: np.ndarray, stiffness: float, affine: np.ndarray) -> bool:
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
        return False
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
        return False
    affine[0, 0], affine[0, 1], affine[0, 2] = a, b, mean_u - a * mean_x - b * mean_y
    affine[1, 0], affine[1, 1], affine[1, 2] = d, e, mean_v - d * mean_x - e * mean_y
    return True


@kernel
def find_consensus(columns: np.ndarray, seeds: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best 2x3 map and its inliers. `columns` is the matches transposed; `seeds` are those to try, best first."""
    affine, inliers = np.empty((2, 3)), np.zeros(columns.shape[1], np.bool_)
    best_affine, best_inliers, best_worth = np.zeros((2, 3)), np.zeros(columns.shape[1], np.bool_), 0.0
    worths = np.empty(min(len(seeds), _HYPOTHESES))
    for at in range(len(worths)):
        _hypothesis(columns, seeds[at], affine)
        worths[at] = mark_inliers(columns, affine, tolerance(scale_of(affine), sizes), seeds[at], _DRIFT, inliers)
    for _ in range(min(_REFINED, len(worths))):
        chosen = 0
        for at in range(len(worths)):
            if worths[at] > worths[chosen]:
                chosen = at
        worths[chosen], seed = -1.0, seeds[chosen]
        _hypothesis(columns, seed, affine)
        worth = 0.0
        for refit in range(_REFITS + 1):
            radius = tolerance(scale_of(affine), sizes)
            worth = mark_inliers(columns, affine, radius, seed, _DRIFT * max(0.0, 1 - refit / 1.5), inliers)
            if refit < _REFITS and not _refit(columns, inliers, (4 * radius / scale_of(affine)) ** 2, affine):
                worth = 0.0
                break
        if worth > best_worth:
            best_worth, best_affine, best_inliers = worth, affine.copy(), inliers.copy()
    return best_affine, best_inliers
