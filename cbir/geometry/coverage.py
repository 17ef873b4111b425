"""The coverage check: how much of an object is there, where a transform puts it.

One shared letter or curve gives good matches, but leaves the rest of the object unaccounted for.
"""

import math
from collections.abc import Callable

import numpy as np

from cbir.features import Features
from cbir.features.protocols import KEYPOINT
from cbir.features.table import positions_and_sizes, unpack
from cbir.geometry.two_view import CoverageParameters, TwoViewGeometry
from cbir.geometry.verifier import IndexedFeatures
from cbir.kernels import kernel
from cbir.vocabulary.whitened_cosine import WhitenedCosine

Describe = Callable[[np.ndarray, bool, bool], np.ndarray]  # the query's descriptors at keypoints, mirrored, inverted


class CoverageCheck:
    """Gives the share of an object's keypoints around which the hit agrees. `images` is the collection's size."""

    def __init__(self, features: Features, parameters: CoverageParameters, images: int = 0) -> None:
        tenfolds = math.log10(max(images / parameters.small_collection, 1))
        self._parameters, self._trust = parameters, 1 / (1 + parameters.doubt_per_tenfold * tenfolds)
        circles, self._size = positions_and_sizes(features.keypoints, features.frame), features.frame[:2]
        self._largest = circles[np.argsort(-circles[:, 2], kind="stable")[: parameters.query_keypoints]]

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
        theirs = unpack(hit.keypoints, hit.frame).view(np.float32).reshape(len(hit.keypoints), -1)
        limits = self._parameters.min_size, self._parameters.max_size
        rows, carried = _in_query(theirs, hit.frame.width if found.opposite else 0, found.affine, *self._size, *limits)
        if not len(rows):
            return 0.0
        largest = np.argsort(-carried[:, 2], kind="stable")[: self._parameters.hit_keypoints]
        rows, keypoints = rows[largest], carried[largest].view(KEYPOINT).ravel()
        (wanted := np.zeros(len(theirs), bool))[rows] = True
        descriptors = describe(keypoints, found.opposite, found.inverted)
        cosines = resemblance(descriptors, hit.words[rows], hit.signatures(wanted)[rows])
        x, y, sizes = carried[largest, :3].T.copy()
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
    """Average the cosines around each of `points`, rescale them to run from 0 to 1, and return their mean."""
    total, unrelated = 0.0, parameters.unrelated_cosine
    for at in range(len(points)):
        weighted, weights = 0.0, parameters.prior_weight
        for other in range(len(x)):
            apart = (points[at, 0] - x[other]) ** 2 + (points[at, 1] - y[other]) ** 2
            weight = max(1 - apart / reaches[other] ** 2, 0.0)
            weighted, weights = weighted + weight * cosines[other], weights + weight
        total += min(max((weighted / weights - unrelated) / (parameters.same_cosine - unrelated), 0.0), 1.0)
    return total / max(len(points), 1)


@kernel
def _in_query(
    keypoints: np.ndarray,
    mirror: float,
    affine: np.ndarray,
    width: float,
    height: float,
    min_size: float,
    max_size: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Back-project a hit's keypoints into the query, as ellipses. Return the rows that land on it, and the ellipses.

    `mirror` is the hit's width if it is mirrored. With points as complex z, a linear map is z -> p z + q conj(z).
    """
    (a, b, c), (d, e, f) = affine
    area = a * e - b * d
    zoom = 1 / math.sqrt(area)
    p, q = complex(a + e, b - d) * zoom / 2, complex(e - a, -b - d) * zoom / 2
    rows, carried, count = np.empty(len(keypoints), np.int64), np.zeros(keypoints.shape, np.float32), 0
    for row in range(len(keypoints)):
        x, y, size, _, angle, stretch, shear = keypoints[row]
        if mirror:
            x, angle, shear = mirror - x, 180 - angle, -shear
        x, y, size = (e * (x - c) - b * (y - f)) / area, (a * (y - f) - d * (x - c)) / area, size * zoom
        if 0 < x < width and 0 < y < height and min_size < size < max_size * math.sqrt(width * height):
            length = math.hypot(stretch, shear) + 1e-9
            own = complex(stretch, shear) * math.sinh(length) / length
            turn, skew = p * math.cosh(length) + q * own.conjugate(), p * own + q * math.cosh(length)
            shape = skew * turn / abs(turn) * math.asinh(abs(skew)) / (abs(skew) + 1e-12)
            angle += math.degrees(math.atan2(turn.imag, turn.real))
            carried[count, 0], carried[count, 1], carried[count, 2], carried[count, 4] = x, y, size, angle
            carried[count, 5], carried[count, 6], rows[count] = shape.real, shape.imag, row
            count += 1
    return rows[:count], carried[:count]
