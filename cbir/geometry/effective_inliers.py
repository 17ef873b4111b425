"""The effective inlier count: how many independent, distinctive matches support a transform.

A plain count overrates bursts (Sattler et al. 2016). One corner or letter gives many keypoints, and text offers so many
matches that some always line up.
"""

import math
from typing import NamedTuple

import numpy as np

from cbir.geometry.matching import DISTANCE, HIT_X, HIT_Y, QUERY_X, QUERY_Y, REPEATED, SCALE, SIZE, WEIGHT
from cbir.geometry.ransac import (
    RansacParameters,
    covariance,
    errors_of,
    inlier_threshold,
    mark_inliers,
    median,
    scale_of,
    total,
)
from cbir.kernels import SIGNATURE_BITS, kernel, true_indices


class CountingParameters(NamedTuple):
    overlap_radius: float = 3.0  # in keypoint sizes: descriptors that are closer see much the same pixels
    overlap_sample: int = 128  # with more inliers than this, overlaps are estimated from a sample
    misplaced_error: float = 4.0  # in inlier thresholds: a match this far off is clearly in the wrong place
    cluster_radius: float = 12.0  # in keypoint sizes: inliers this close lie on one word or mark
    subpixel_error: float = 0.6  # in pixels: most inliers of a copy fit this well, and few of another view


@kernel
def effective_inliers(
    matches: np.ndarray,
    inliers: np.ndarray,
    affine: np.ndarray,
    sizes: np.ndarray,
    ransac: RansacParameters,
    parameters: CountingParameters,
) -> float:
    """Sum the inliers' weights. Inliers that see the same pixels share one vote.

    Repeated features, such as letters, prove little if as many of them match in the wrong place, so the sum is then
    reduced once for each picture.
    """
    chosen = true_indices(inliers)
    overlaps = _overlaps(matches[HIT_X][chosen], matches[HIT_Y][chosen], matches[SIZE][chosen], parameters)
    weight = repeated = 0.0
    for at in range(len(chosen)):
        weight += matches[WEIGHT, chosen[at]] / overlaps[at]
        repeated += matches[REPEATED, chosen[at]] / len(chosen)
    threshold = parameters.misplaced_error * inlier_threshold(scale_of(affine), sizes, ransac)
    return weight * (1 - repeated * _share_misplaced(matches, chosen, affine, threshold, ransac)) ** 2


@kernel
def _overlaps(x: np.ndarray, y: np.ndarray, size: np.ndarray, parameters: CountingParameters) -> np.ndarray:
    """Count, for each keypoint, the keypoints that see the same pixels, itself included."""
    overlaps, step = np.ones(len(x), np.float32), len(x) // parameters.overlap_sample + 1
    reach = np.float32(parameters.overlap_radius**2)
    for other in range(0, len(x), step):
        other_x, other_y, other_size = x[other], y[other], size[other]
        for at in range(len(x)):
            product = size[at] * other_size
            apart = ((x[at] - other_x) ** 2 + (y[at] - other_y) ** 2) / (reach * product)
            same_size = (product + product) / (size[at] ** 2 + other_size**2)
            overlaps[at] += np.float32(step) * (max(np.float32(1) - apart, np.float32(0)) * same_size) ** 2
        overlaps[other] -= step
    return overlaps


@kernel
def _share_misplaced(
    matches: np.ndarray, chosen: np.ndarray, affine: np.ndarray, threshold: float, ransac: RansacParameters
) -> float:
    """Among the matches with the right scale and angle that are as close as the median inlier, the share far off."""
    histogram, placed, middle = np.zeros(SIGNATURE_BITS, np.int64), 0, -1
    for at in chosen:
        histogram[int(matches[DISTANCE, at])] += 1
    while 2 * placed < len(chosen):
        middle += 1
        placed += histogram[middle]
    alike, near = np.empty(matches.shape[1], np.bool_), np.empty(matches.shape[1], np.bool_)
    mark_inliers(matches, affine, np.inf, 0, 0.0, alike, ransac)
    mark_inliers(matches, affine, threshold, 0, 0.0, near, ransac)
    misplaced = 0
    for at in range(len(near)):
        misplaced += alike[at] & (not near[at]) & (matches[DISTANCE, at] <= middle)
    return misplaced / max(misplaced + placed, 1)


def inlier_evidence(
    matches: np.ndarray, inliers: np.ndarray, affine: np.ndarray, sizes: np.ndarray, parameters: CountingParameters
) -> dict[str, float]:
    """Measure how the inliers lie, and how well they stand out from the other tentative matches."""
    own = matches.compress(inliers, axis=1)
    weight, error, extent, cluster = _layout(own, affine, parameters)
    return {
        "log_weight": math.log(weight),  # as the support, without its reduction for repeats
        "log_outliers": math.log(matches[WEIGHT] @ ~inliers + 3),  # by weight
        "log_error": math.log(error + 0.02),  # the median, in keypoint sizes
        "log_extent": math.log(extent / math.sqrt(sizes[0] * sizes[1])),  # as a share of the query's side
        "log_cluster": math.log(cluster),  # the most inliers close together
        "repeated": float(own[REPEATED].sum() / own.shape[1]),
        "rotated": float(affine[0, 0] + affine[1, 1] < 2 * abs(affine[1, 0] - affine[0, 1])),  # by over 26 degrees
    }


@kernel
def _layout(
    inliers: np.ndarray, affine: np.ndarray, parameters: CountingParameters
) -> tuple[float, float, float, float]:
    count, x, y = inliers.shape[1], inliers[QUERY_X], inliers[QUERY_Y]
    weight = total(inliers[WEIGHT] / _overlaps(inliers[HIT_X], inliers[HIT_Y], inliers[SIZE], parameters))
    size, (xx, xy, yy) = math.exp(total(np.log(inliers[SIZE] / inliers[SCALE])) / count), covariance(x, y)
    sample, cluster = range(0, count, count // parameters.overlap_sample + 1), 0
    for at in sample:
        near = 0
        for other in sample:
            near += (x[at] - x[other]) ** 2 + (y[at] - y[other]) ** 2 < (parameters.cluster_radius * size) ** 2
        cluster = max(cluster, near)
    extent = ((xx + size**2) * (yy + size**2) - xy**2) ** 0.25
    return weight, median(errors_of(inliers, affine) / inliers[SIZE]), extent, cluster * count / len(sample)


@kernel
def exactness(matches: np.ndarray, inliers: np.ndarray, affine: np.ndarray, error: float) -> float:
    """Return nearly 1 for a copy, whose inliers fit within `error` pixels, and far less for another view."""
    exact = total(inliers & (errors_of(matches, affine) <= error * max(1.0, scale_of(affine))))
    return min(1.0, exact / (1.2 * total(inliers) + 10))
