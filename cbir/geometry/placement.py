"""From an agreement between two frames to a transform between the original images."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from cbir.features import Frame
from cbir.geometry.agreement import Agreement
from cbir.geometry.consensus import scale_of, tolerance
from cbir.geometry.matching import HIT_X, QUERY_X

_ROUNDS = 3
_FEWEST_FOR_HOMOGRAPHY = 12
_MOST_FORESHORTENING = 5  # between the query's nearest and farthest corner
_LEAST_NOISE = 0.1  # pixels


class Placement(NamedTuple):
    mirrored: bool
    transform: np.ndarray
    outline: np.ndarray


def project(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    mapped = points @ transform[:, :2].T + transform[:, 2]
    return mapped[:, :2] / mapped[:, 2:]


def corners(left: float, top: float, width: float, height: float) -> np.ndarray:
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float) * (width, height) + (left, top)


def place(
    agreement: Agreement, query: Frame, hit: Frame, origin: tuple[int, int], refine: bool, perspective: bool = True
) -> Placement:
    """`origin` is where the query's region starts in its image."""
    between = np.vstack([agreement.affine, [0, 0, 1]])
    if refine and agreement.count:
        between = _refined(agreement, query, hit, perspective)
    seen = hit._replace(flipped=hit.flipped ^ agreement.opposite)
    from_query = np.linalg.inv(query.to_source()) @ np.array([[1, 0, -origin[0]], [0, 1, -origin[1]], [0, 0, 1]])
    transform = seen.to_source() @ between @ from_query
    outline = project(transform, corners(*origin, query.source_width, query.source_height))
    return Placement(bool(seen.flipped ^ query.flipped), transform / (transform[2, 2] or 1), outline)


def _refined(agreement: Agreement, query: Frame, hit: Frame, perspective: bool) -> np.ndarray:
    """The simplest of a similarity, an affine map and a homography that explains the matches.

    Freedom that the matches do not call for would swing the outline about, far from where they are.
    """
    sources, targets = (agreement.matches[x : x + 2].T.astype(float) for x in (QUERY_X, HIT_X))
    radius = tolerance(scale_of(agreement.affine), np.array([*query[:2], *hit[:2]], float))
    inliers, best = agreement.inliers, np.vstack([agreement.affine, [0, 0, 1]])
    for _ in range(_ROUNDS):
        fits = _fits(sources[inliers], targets[inliers], query, perspective)
        errors = [np.hypot(*(project(fit, sources) - targets).T) for fit, _ in fits]
        noise = max(_LEAST_NOISE, min(float(np.median(error[inliers])) for error in errors))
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


def _fits(sources: np.ndarray, targets: np.ndarray, query: Frame, perspective: bool) -> list[tuple[np.ndarray, int]]:
    """Least-squares transforms, each with its degrees of freedom. Those that fold the query over are left out."""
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
    if perspective and len(fits) == 2 and len(sources) >= _FEWEST_FOR_HOMOGRAPHY:
        homography = cv2.findHomography(sources, targets)[0]
        if homography is not None and np.linalg.det(homography) > 0:
            depths = corners(0, 0, query.width, query.height) @ homography[2, :2] + homography[2, 2]
            if depths.min() * _MOST_FORESHORTENING > depths.max() > 0:
                fits.append((homography, 8))
    return fits
