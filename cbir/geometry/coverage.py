"""The coverage check: how much of an object is there, where a transform puts it.

One shared letter or curve gives good matches, but leaves the rest of the object unaccounted for.
"""

import math
from collections.abc import Callable

import numpy as np

from cbir.features import Features
from cbir.features.protocols import KEYPOINT
from cbir.features.table import (
    POSITION_STEPS,
    SHAPE_STEPS,
    SHAPE_ZERO,
    STEPS_PER_OCTAVE,
    STEPS_PER_TURN,
    positions_and_sizes,
)
from cbir.geometry.ransac import largest, scale_of, total
from cbir.geometry.two_view import CoverageParameters, TwoViewGeometry
from cbir.geometry.verifier import IndexedFeatures
from cbir.kernels import kernel, true_indices
from cbir.vocabulary.whitened_cosine import WhitenedCosine

Describe = Callable[[np.ndarray, bool, bool], np.ndarray]  # the query's descriptors at keypoints, mirrored, inverted
Coverage = Callable[[IndexedFeatures, TwoViewGeometry], float]
_KEYPOINT_FIELDS = len(KEYPOINT.names or ())


class CoverageCheck:
    """Gives the share of an object's keypoints around which the hit agrees. `images` is the collection's size."""

    def __init__(self, features: Features, parameters: CoverageParameters, images: int = 0) -> None:
        tenfolds = math.log10(max(images / parameters.small_collection, 1))
        self._parameters, self._trust = parameters, 1 / (1 + parameters.doubt_per_tenfold * tenfolds)
        circles, self._size = positions_and_sizes(features.keypoints, features.frame), features.frame[:2]
        self._largest = circles[np.argsort(-circles[:, 2], kind="stable")[: parameters.query_keypoints]].T.copy()

    def by_inliers(self, _: IndexedFeatures, found: TwoViewGeometry) -> float:
        """Measure the coverage by the inliers alone, for a query that has no pixels."""
        x, y, sizes = found.query_inliers
        return self._share(x, y, sizes, np.full(len(x), self._parameters.same_cosine, np.float32))

    def by_descriptors(
        self, describe: Describe, resemblance: WhitenedCosine, hit: IndexedFeatures, found: TwoViewGeometry
    ) -> float:
        """Describe the query at the hit's own keypoints, and compare the descriptors with the hit's.

        So the two pictures need not have found the same keypoints, or quantised them alike.
        """
        rows, carried = _ellipses_in_query(hit.keypoints, found.opposite, found.affine, found.sizes, self._parameters)
        if not len(rows):
            return 0.0
        descriptors = describe(carried.view(KEYPOINT).ravel(), found.opposite, found.inverted)
        cosines = resemblance(descriptors, hit.words[rows], hit.signatures(rows))
        x, y, sizes = carried[:, :3].T.copy()
        return self._share(x, y, sizes, cosines)

    def _share(self, x: np.ndarray, y: np.ndarray, sizes: np.ndarray, cosines: np.ndarray) -> float:
        parameters = self._parameters
        reaches = parameters.reach * sizes + np.float32(parameters.min_reach * math.hypot(*self._size))
        return self._trust * _mean_agreement(self._largest, x, y, reaches, cosines, parameters)


@kernel
def _mean_agreement(
    points: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    reaches: np.ndarray,
    cosines: np.ndarray,
    parameters: CoverageParameters,
) -> float:
    """Average the cosines around each column of `points`, rescale them to run from 0 to 1, and return their mean."""
    weighted, weights = np.zeros(points.shape[1]), np.full(points.shape[1], parameters.prior_weight)
    for other in range(len(x)):
        own_x, own_y, closeness, cosine = x[other], y[other], 1 / reaches[other] ** 2, cosines[other]
        for at in range(len(weights)):
            weight = max(1 - ((points[0, at] - own_x) ** 2 + (points[1, at] - own_y) ** 2) * closeness, 0.0)
            weighted[at], weights[at] = weighted[at] + weight * cosine, weights[at] + weight
    shares = (weighted / weights - parameters.unrelated_cosine) / (parameters.same_cosine - parameters.unrelated_cosine)
    return total(np.minimum(np.maximum(shares, 0.0), 1.0)) / max(len(shares), 1)


@kernel
def back_projected(
    packed: np.ndarray, opposite: bool, affine: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of a hit's keypoints that land on the query, and where all of them land, as x and y."""
    (a, b, c), (d, e, f) = affine
    area, hand = a * e - b * d, -1.0 if opposite else 1.0
    points, lands = np.empty((2, len(packed)), np.float32), np.empty(len(packed), np.bool_)
    for row in range(len(packed)):
        u = (opposite + hand * packed[row, 0] / POSITION_STEPS) * sizes[2] - c
        v = packed[row, 1] / POSITION_STEPS * sizes[3] - f
        x, y = (e * u - b * v) / area, (a * v - d * u) / area
        points[0, row], points[1, row], lands[row] = x, y, (x > 0) & (x < sizes[0]) & (y > 0) & (y < sizes[1])
    return true_indices(lands), points


@kernel
def _ellipses_in_query(
    packed: np.ndarray, opposite: bool, affine: np.ndarray, sizes: np.ndarray, parameters: CoverageParameters
) -> tuple[np.ndarray, np.ndarray]:
    """Back-project a hit's keypoints. Return the rows of the largest that land on the query, and their ellipses there.

    With points as complex numbers z, a linear map is z -> p z + q conj(z).
    """
    (a, b, _), (d, e, _) = affine
    zoom, hand = 1 / scale_of(affine), -1.0 if opposite else 1.0
    least = STEPS_PER_OCTAVE * math.log2(parameters.min_size / zoom)
    most = STEPS_PER_OCTAVE * math.log2(parameters.max_size * math.sqrt(sizes[0] * sizes[1]) / zoom)
    rows, points = back_projected(packed, opposite, affine, sizes)
    rows = rows[true_indices((least < packed[:, 2][rows]) & (packed[:, 2][rows] < most))]
    rows = rows[largest(packed[:, 2][rows].astype(np.float32), parameters.hit_keypoints)]
    p, q = complex(a + e, b - d) * zoom / 2, complex(e - a, -b - d) * zoom / 2
    carried = np.zeros((len(rows), _KEYPOINT_FIELDS), np.float32)
    for at, row in enumerate(rows):
        stored = 0j
        if packed.shape[1] > 4:
            stored = (
                complex(float(packed[row, 4]) - SHAPE_ZERO, hand * (float(packed[row, 5]) - SHAPE_ZERO)) / SHAPE_STEPS
            )
        length = abs(stored) + 1e-9
        own = stored * math.sinh(length) / length
        turn, skew = p * math.cosh(length) + q * own.conjugate(), p * own + q * math.cosh(length)
        shape = skew * turn / abs(turn) * math.asinh(abs(skew)) / (abs(skew) + 1e-12)
        angle = 180 * opposite + hand * packed[row, 3] * (360 / STEPS_PER_TURN)
        carried[at, 0], carried[at, 1] = points[0, row], points[1, row]
        carried[at, 2] = 2 ** (packed[row, 2] / STEPS_PER_OCTAVE) * zoom
        carried[at, 4] = angle + math.degrees(math.atan2(turn.imag, turn.real))
        carried[at, 5], carried[at, 6] = shape.real, shape.imag
    return rows, carried
