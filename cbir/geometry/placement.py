"""Placing the query in a hit: from the geometry of two frames to a transform between the original images."""

import math
from typing import NamedTuple

import numpy as np

from cbir.features import Frame
from cbir.geometry.matching import HIT_X, HIT_Y, QUERY_X, QUERY_Y
from cbir.geometry.ransac import RansacParameters, errors_of, inlier_threshold, median, scale_of, total
from cbir.geometry.two_view import VERIFICATION, TwoViewGeometry
from cbir.kernels import kernel, true_indices


class RefinementParameters(NamedTuple):
    rounds: int = 3  # of fitting, and choosing the inliers again
    min_inliers_for_homography: int = 12
    max_foreshortening: float = 5.0  # the ratio of the depths of the query's farthest and nearest corners
    min_noise: float = 0.1  # in pixels: the least error that keypoints are taken to have


REFINEMENT = RefinementParameters()


class Placement(NamedTuple):
    mirrored: bool
    transform: np.ndarray
    outline: np.ndarray


def project(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    mapped = points @ transform[:, :2].T + transform[:, 2]
    return mapped[:, :2] / mapped[:, 2:]


def corners(left: float, top: float, width: float, height: float) -> np.ndarray:
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float) * (width, height) + (left, top)


def place(geometry: TwoViewGeometry, query: Frame, hit: Frame, origin: tuple[int, int], refine: bool) -> Placement:
    """Return where the query lies in the hit, in pixels of the originals.

    `origin` is where the query's region starts in its image. `refine` fits the transform again, more exactly.
    """
    between = np.vstack([geometry.affine, [0, 0, 1]])
    if refine and geometry.inlier_count:
        between = _refined(geometry.matches, geometry.inliers, between, geometry.sizes, VERIFICATION.ransac, REFINEMENT)
    seen = hit._replace(flipped=hit.flipped ^ geometry.opposite)
    from_query = np.linalg.inv(query.to_source()) @ np.array([[1, 0, -origin[0]], [0, 1, -origin[1]], [0, 0, 1]])
    transform = seen.to_source() @ between @ from_query
    outline = project(transform, corners(*origin, query.source_width, query.source_height))
    return Placement(bool(seen.flipped ^ query.flipped), transform / (transform[2, 2] or 1), outline)


@kernel
def _refined(
    matches: np.ndarray,
    inliers: np.ndarray,
    best: np.ndarray,
    sizes: np.ndarray,
    ransac: RansacParameters,
    parameters: RefinementParameters,
) -> np.ndarray:
    """Fit the simplest of a similarity, an affine transform and a homography that explains the matches.

    A more flexible transform than the matches need would distort the outline far from them.
    """
    threshold = inlier_threshold(scale_of(best), sizes, ransac)
    for _ in range(parameters.rounds):
        rows, fits, noise = true_indices(inliers), np.empty((3, 3, 3)), np.inf
        errors = []
        system, mean, spread = _normal_equations(matches, rows)
        for model in range(2 + (len(rows) >= parameters.min_inliers_for_homography)):  # of 4, 6 and 8 unknowns
            fit = fits[model]
            if not (_solve(system, 4 + 2 * model, mean, spread, fit) and _is_sound(fit, sizes, parameters)):
                break
            errors.append(errors_of(matches, fit))
            noise = max(min(noise, median(errors[model][rows])), parameters.min_noise)
        chosen, least = -1, np.inf
        for model, own in enumerate(errors):
            # The Bayesian information criterion, with outliers capped, and doubled as keypoint noise has heavy tails.
            cost = 2 * (4 + 2 * model) * math.log(2 * len(rows))
            for row in rows:
                cost += min(own[row] / noise, 4.0) ** 2
            if cost < least:
                chosen, least = model, cost
        if chosen < 0:
            break
        best, close = fits[chosen], errors[chosen] <= min(threshold, 4 * noise)
        if total(close) < 4 or not total(close != inliers):
            break
        inliers = close
    return best


@kernel
def _normal_equations(matches: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Set up a linear least-squares fit in normalised coordinates (Hartley 1997), and return their mean and spread.

    The unknowns are a shift, a rotation with its scale, a stretch and a shear, and the perspective. So a simpler model
    has the first few rows and columns. The last column is the right-hand side.
    """
    mean, spread, system = np.zeros(4), 1e-9, np.zeros((8, 9))
    for row in rows:
        for axis in range(4):
            mean[axis] += matches[axis, row] / len(rows)
    for row in rows:
        spread += math.hypot(matches[QUERY_X, row] - mean[QUERY_X], matches[QUERY_Y, row] - mean[QUERY_Y]) / len(rows)
    for row in rows:
        x, y = (matches[QUERY_X, row] - mean[QUERY_X]) / spread, (matches[QUERY_Y, row] - mean[QUERY_Y]) / spread
        u, v = (matches[HIT_X, row] - mean[HIT_X]) / spread, (matches[HIT_Y, row] - mean[HIT_Y]) / spread
        across, down = (1.0, 0.0, x, -y, x, y, -u * x, -u * y, u), (0.0, 1.0, y, x, -y, x, -v * x, -v * y, v)
        for first in range(8):
            for second in range(9):
                system[first, second] += across[first] * across[second] + down[first] * down[second]
    return system / len(rows), mean, spread


@kernel
def _solve(system: np.ndarray, unknowns: int, mean: np.ndarray, spread: float, fit: np.ndarray) -> bool:
    """Set `fit` to the transform with so many unknowns, and say whether the points fix it."""
    system, solved = system.copy(), np.zeros(8)
    for pivot in range(unknowns):  # Gauss-Jordan elimination; numba's own solver would load SciPy
        if not system[pivot, pivot] > 4e-4 * (pivot < 6):  # the points lie on a line
            return False
        for other in range(unknowns):
            factor = (other != pivot) * system[other, pivot] / system[pivot, pivot]
            for column in range(9):
                system[other, column] -= factor * system[pivot, column]
    for unknown in range(unknowns):
        solved[unknown] = system[unknown, 8] / system[unknown, unknown]
    shift_u, shift_v, cosine, sine, stretch, shear, tilt_x, tilt_y = solved
    for at, (a, b, c) in enumerate(
        ((cosine + stretch, shear - sine, shift_u), (shear + sine, cosine - stretch, shift_v), (tilt_x, tilt_y, 1.0))
    ):
        fit[at, 0], fit[at, 1], fit[at, 2] = a, b, c * spread - a * mean[QUERY_X] - b * mean[QUERY_Y]
    for column in range(3):
        fit[2, column] /= spread
        fit[0, column] += mean[HIT_X] * fit[2, column]
        fit[1, column] += mean[HIT_Y] * fit[2, column]
    return bool(cosine**2 + sine**2 > stretch**2 + shear**2)  # or it folds the query over


@kernel
def _is_sound(fit: np.ndarray, sizes: np.ndarray, parameters: RefinementParameters) -> bool:
    """Say whether a transform keeps all the query's corners at a plausible depth."""
    across, down = fit[2, 0] * sizes[0], fit[2, 1] * sizes[1]
    nearest, farthest = fit[2, 2] + min(across, 0) + min(down, 0), fit[2, 2] + max(across, 0) + max(down, 0)
    return nearest * parameters.max_foreshortening > farthest > 0
