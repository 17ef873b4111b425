"""Placing the query in a hit: from the geometry of two frames to a transform between the original images."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from cbir.features import Frame
from cbir.geometry.matching import HIT_X, QUERY_X
from cbir.geometry.ransac import inlier_threshold, scale_of
from cbir.geometry.two_view import VERIFICATION, TwoViewGeometry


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
        between = _refined(geometry, query)
    seen = hit._replace(flipped=hit.flipped ^ geometry.opposite)
    from_query = np.linalg.inv(query.to_source()) @ np.array([[1, 0, -origin[0]], [0, 1, -origin[1]], [0, 0, 1]])
    transform = seen.to_source() @ between @ from_query
    outline = project(transform, corners(*origin, query.source_width, query.source_height))
    return Placement(bool(seen.flipped ^ query.flipped), transform / (transform[2, 2] or 1), outline)


def _refined(geometry: TwoViewGeometry, query: Frame) -> np.ndarray:
    """Fit the simplest of a similarity, an affine transform and a homography that explains the matches.

    Freedom that the matches do not call for would swing the outline about, far from where they are.
    """
    sources, targets = (geometry.matches[x : x + 2].T.astype(float) for x in (QUERY_X, HIT_X))
    radius = inlier_threshold(scale_of(geometry.affine), geometry.sizes, VERIFICATION.ransac)
    inliers, best = geometry.inliers, np.vstack([geometry.affine, [0, 0, 1]])
    for _ in range(REFINEMENT.rounds):
        fits = _fits(sources[inliers], targets[inliers], query)
        errors = [np.hypot(*(project(fit, sources) - targets).T) for fit, _ in fits]
        noise = max(REFINEMENT.min_noise, min(float(np.median(error[inliers])) for error in errors))
        # The Bayesian information criterion, with outliers capped, and doubled as keypoint noise has heavy tails.
        costs = [
            np.minimum(error[inliers] / noise, 4) @ np.minimum(error[inliers] / noise, 4)
            + 2 * freedom * math.log(2 * inliers.sum())
            for error, (_, freedom) in zip(errors, fits, strict=True)
        ]
        chosen = int(np.argmin(costs))
        best, close = fits[chosen][0], errors[chosen] <= min(radius, 4 * noise)
        if close.sum() < 4 or np.array_equal(close, inliers):
            break
        inliers = close
    return best


def _fits(sources: np.ndarray, targets: np.ndarray, query: Frame) -> list[tuple[np.ndarray, int]]:
    """Return least-squares transforms with their degrees of freedom, but none that folds the query over."""
    source_mean, target_mean = sources.mean(axis=0), targets.mean(axis=0)
    centred = sources - source_mean
    own, cross = centred.T @ centred, (targets - target_mean).T @ centred
    cosine, sine = cross[0, 0] + cross[1, 1], cross[1, 0] - cross[0, 1]
    linear = [(np.array([[cosine, -sine], [sine, cosine]]) / max(np.trace(own), 1e-9), 4)]
    if np.linalg.det(own) > 1e-4 * np.trace(own) ** 2 and np.linalg.det(cross) > 0:
        linear.append((cross @ np.linalg.inv(own), 6))
    fits = []
    for matrix, freedom in linear:
        fit = np.eye(3)
        fit[:2, :2], fit[:2, 2] = matrix, target_mean - matrix @ source_mean
        fits.append((fit, freedom))
    if len(fits) == 2 and len(sources) >= REFINEMENT.min_inliers_for_homography:
        homography = cv2.findHomography(sources, targets)[0]
        if homography is not None and np.linalg.det(homography) > 0:
            depths = corners(0, 0, query.width, query.height) @ homography[2, :2] + homography[2, 2]
            if depths.min() * REFINEMENT.max_foreshortening > depths.max() > 0:
                fits.append((homography, 8))
    return fits
