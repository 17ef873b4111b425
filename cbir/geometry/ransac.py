"""LO-RANSAC for affine transforms, as fast spatial matching (Philbin et al. 2007; Chum et al. 2003).

A match has a position, a scale and an angle, so one match is a whole hypothesis and none is drawn at random. The best
hypotheses are then refitted to their inliers, which is the local optimisation.
"""

import math
from typing import NamedTuple

import numpy as np

from cbir.geometry.matching import COSINE, HIT_X, HIT_Y, QUERY_X, QUERY_Y, SCALE, SHEAR, SINE, SIZE, STRETCH, WEIGHT
from cbir.kernels import kernel, true_indices

_HALVINGS = 8


class RansacParameters(NamedTuple):
    hypotheses: int = 100  # the matches of most weight are tried
    transforms: int = 2  # how many different ones are refitted and returned
    refits: int = 4
    min_inliers: int = 3
    max_error: float = 0.02  # the inlier threshold, as a share of the smaller picture's diagonal
    min_error_pixels: float = 2.0  # the threshold is never less than this, in the coarser picture
    error_per_size: float = 0.5  # a large keypoint is placed less exactly, by this share of its size
    drift: float = 0.2  # one match's scale and angle are rough, so its error grows by this share of the distance
    min_angle_cosine: float = math.cos(math.radians(30))  # between an inlier's rotation and the transform's
    max_scale_ratio: float = 1.7  # between an inlier's scale and the transform's
    max_stretch: float = 4.0  # the ratio of a transform's two axes


@kernel
def inlier_threshold(scale: float, sizes: np.ndarray, parameters: RansacParameters) -> float:
    """Return how far, in the hit's pixels, an inlier may lie from where a transform of this scale puts it."""
    diagonal = min(scale * math.hypot(sizes[0], sizes[1]), math.hypot(sizes[2], sizes[3]))
    return max(parameters.max_error * diagonal, parameters.min_error_pixels * max(1.0, scale))


@kernel
def scale_of(affine: np.ndarray) -> float:
    return math.sqrt(abs(affine[0, 0] * affine[1, 1] - affine[0, 1] * affine[1, 0]))


@kernel
def mark_inliers(
    matches: np.ndarray,
    affine: np.ndarray,
    threshold: float,
    seed: int,
    drift: float,
    inliers: np.ndarray,
    parameters: RansacParameters,
) -> float:
    """Mark the matches whose position, scale and angle fit `affine`, and return a score that grows with their weight.

    The threshold grows by `drift` with the distance from the match `seed`.
    """
    a, b, c, d, e, f = affine[0, 0], affine[0, 1], affine[0, 2], affine[1, 0], affine[1, 1], affine[1, 2]
    scale, length = scale_of(affine), math.hypot(a + e, d - b)
    cosine, sine = (a + e) / length, (d - b) / length
    seed_x, seed_y = matches[HIT_X, seed], matches[HIT_Y, seed]
    score = 0
    for at in range(matches.shape[1]):
        x, y, u, v = matches[QUERY_X, at], matches[QUERY_Y, at], matches[HIT_X, at], matches[HIT_Y, at]
        error = (a * x + b * y + c - u) ** 2 + (d * x + e * y + f - v) ** 2
        allowed = threshold**2 + (parameters.error_per_size * matches[SIZE, at]) ** 2
        fits = (
            (error <= allowed + drift**2 * ((u - seed_x) ** 2 + (v - seed_y) ** 2))
            & (matches[COSINE, at] * cosine + matches[SINE, at] * sine >= parameters.min_angle_cosine)
            & (matches[SCALE, at] <= scale * parameters.max_scale_ratio)
            & (matches[SCALE, at] * parameters.max_scale_ratio >= scale)
        )
        inliers[at] = fits
        score += fits * np.int32(1 + 96 * matches[WEIGHT, at])  # integers, so that the loop vectorises
    return score


@kernel
def inliers_of(matches: np.ndarray, affine: np.ndarray, sizes: np.ndarray, parameters: RansacParameters) -> np.ndarray:
    """Return the inliers of a transform that `lo_ransac` found."""
    inliers, threshold = np.empty(matches.shape[1], np.bool_), inlier_threshold(scale_of(affine), sizes, parameters)
    if len(inliers):
        mark_inliers(matches, affine, threshold, 0, 0.0, inliers, parameters)
    return inliers


@kernel
def _set_hypothesis(matches: np.ndarray, seed: int, affine: np.ndarray) -> None:
    stretch, shear = matches[STRETCH, seed], matches[SHEAR, seed]
    length = math.sqrt(matches[SCALE, seed] ** 2 + stretch**2 + shear**2)
    cosine, sine = length * matches[COSINE, seed], length * matches[SINE, seed]
    a, b, d, e = cosine + stretch, shear - sine, shear + sine, cosine - stretch
    x, y = matches[QUERY_X, seed], matches[QUERY_Y, seed]
    affine[0, 0], affine[0, 1], affine[0, 2] = a, b, matches[HIT_X, seed] - a * x - b * y
    affine[1, 0], affine[1, 1], affine[1, 2] = d, e, matches[HIT_Y, seed] - d * x - e * y


@kernel
def _refit(matches: np.ndarray, inliers: np.ndarray, ridge: float, max_stretch: float, affine: np.ndarray) -> None:
    """Fit `affine` to the inliers by least squares.

    A ridge term draws it towards the keypoints' own scale and angle, so that points on a line still fix a transform.
    """
    count = mean_x = mean_y = mean_u = mean_v = cosine = sine = 0.0
    for at in range(len(inliers)):
        if inliers[at]:
            count += 1
            mean_x, mean_y = mean_x + matches[QUERY_X, at], mean_y + matches[QUERY_Y, at]
            mean_u, mean_v = mean_u + matches[HIT_X, at], mean_v + matches[HIT_Y, at]
            cosine += matches[SCALE, at] * matches[COSINE, at]
            sine += matches[SCALE, at] * matches[SINE, at]
    if count < 2:
        return
    mean_x, mean_y, mean_u, mean_v = mean_x / count, mean_y / count, mean_u / count, mean_v / count
    xx, xy, yy = ridge, 0.0, ridge
    ux = vy = ridge * cosine / count
    vx = ridge * sine / count
    uy = -vx
    for at in range(len(inliers)):
        if inliers[at]:
            x, y = matches[QUERY_X, at] - mean_x, matches[QUERY_Y, at] - mean_y
            u, v = matches[HIT_X, at] - mean_u, matches[HIT_Y, at] - mean_v
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
            ux, uy, vx, vy = ux + u * x, uy + u * y, vx + v * x, vy + v * y
    spread = xx * yy - xy * xy
    a, b = (ux * yy - uy * xy) / spread, (uy * xx - ux * xy) / spread
    d, e = (vx * yy - vy * xy) / spread, (vy * xx - vx * xy) / spread
    if not a * a + b * b + d * d + e * e < (a * e - b * d) * (max_stretch + 1 / max_stretch):
        return
    affine[0, 0], affine[0, 1], affine[0, 2] = a, b, mean_u - a * mean_x - b * mean_y
    affine[1, 0], affine[1, 1], affine[1, 2] = d, e, mean_v - d * mean_x - e * mean_y


@kernel
def total(values: np.ndarray) -> float:
    """Sum as `np.sum` does, which would make a kernel load SciPy."""
    result = 0.0
    for value in values:
        result += value
    return result


@kernel
def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` largest values, the largest first and equal ones in order."""
    low, high = (min(values), max(values)) if len(values) > count else (-np.inf, -np.inf)
    for _ in range(_HALVINGS if high > low else 0):  # towards a level that few more than `count` reach
        middle, reaching = (low + high) / 2, 0
        for at in range(len(values)):
            reaching += values[at] >= middle
        low, high = (middle, high) if reaching >= count else (low, middle)
    rows = true_indices(values >= low)
    rivals, top = values[rows], np.zeros(len(rows), np.int64)
    for own, row in enumerate(rows):  # counting those ahead vectorises, where sorting would guess at each branch
        value, ahead = rivals[own], 0
        for other in range(len(rivals)):
            ahead += (rivals[other] > value) | ((rivals[other] == value) & (other < own))
        top[ahead] = row
    return top[:count]


@kernel
def median(values: np.ndarray, share: float = 0.5) -> float:
    """Return the value that `share` of them lie below, from a sample if they are many."""
    sample = values[:: len(values) // 200 + 1]
    return sample[largest(sample, len(sample) - int(share * len(sample)))[-1]]


@kernel
def errors_of(matches: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Return how far each match lies from where a 2x3 or 3x3 transform puts it, in the hit's pixels."""
    (a, b, c), (d, e, f) = transform[0], transform[1]
    g, h, i = (transform[2, 0], transform[2, 1], transform[2, 2]) if len(transform) > 2 else (0.0, 0.0, 1.0)
    errors = np.empty(matches.shape[1], np.float32)
    for at in range(len(errors)):
        x, y = matches[QUERY_X, at], matches[QUERY_Y, at]
        zoom = 1 / (g * x + h * y + i)
        across, down = (a * x + b * y + c) * zoom - matches[HIT_X, at], (d * x + e * y + f) * zoom - matches[HIT_Y, at]
        errors[at] = math.sqrt(across**2 + down**2)
    return errors


@kernel
def covariance(x: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    """Return the variance of `x`, its covariance with `y`, and the variance of `y`."""
    mean_x, mean_y, xx, xy, yy = total(x) / len(x), total(y) / len(y), 0.0, 0.0, 0.0
    for at in range(len(x)):
        across, down = x[at] - mean_x, y[at] - mean_y
        xx, xy, yy = xx + across * across, xy + across * down, yy + down * down
    return xx / (len(x) - 1), xy / (len(x) - 1), yy / (len(x) - 1)


@kernel
def lo_ransac(matches: np.ndarray, sizes: np.ndarray, parameters: RansacParameters) -> tuple[np.ndarray, np.ndarray]:
    """Return the best few different 2x3 transforms, and the inliers of each."""
    most, seeds = parameters.transforms, largest(matches[WEIGHT], parameters.hypotheses)
    transforms, inliers = np.empty((most, 2, 3)), np.zeros((most, matches.shape[1]), np.bool_)
    scores = np.empty(len(seeds))
    for at in range(len(scores)):
        _set_hypothesis(matches, seeds[at], transforms[0])
        threshold = inlier_threshold(scale_of(transforms[0]), sizes, parameters)
        scores[at] = mark_inliers(
            matches, transforms[0], threshold, seeds[at], parameters.drift, inliers[0], parameters
        )
    for found in range(most):
        chosen, affine, marked = 0, transforms[found], inliers[found]
        for at in range(len(scores)):
            if scores[at] > scores[chosen]:
                chosen = at
        if not len(scores) or scores[chosen] <= 0:
            return transforms[:found], inliers[:found]
        scores[chosen] = 0
        _set_hypothesis(matches, seeds[chosen], affine)
        for refit in range(parameters.refits + 1):
            threshold = inlier_threshold(scale_of(affine), sizes, parameters)
            drift = parameters.drift * max(0.0, 1 - refit / 2)
            mark_inliers(matches, affine, threshold, seeds[chosen], drift, marked, parameters)
            if refit < parameters.refits:
                _refit(matches, marked, (4 * threshold / scale_of(affine)) ** 2, parameters.max_stretch, affine)
        for at in range(len(scores)):  # these seeds would lead to the same transform again
            scores[at] *= not marked[seeds[at]]
    return transforms, inliers
