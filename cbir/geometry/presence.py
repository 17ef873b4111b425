"""How much of a thing is there, where a map puts it. A shared letter or curve gives good matches, but no more."""

import math
from collections.abc import Callable

import numpy as np

from cbir.features import Features
from cbir.features.protocols import KEYPOINT
from cbir.features.table import places_of, unpack
from cbir.geometry.agreement import Agreement
from cbir.geometry.verifier import Candidate
from cbir.kernels import kernel
from cbir.vocabulary.resemblance import Resemblance

_LANDMARKS = 150  # the thing's largest keypoints
_WITNESSES = 96  # the hit's largest, of those that lie on it
_SMALLEST, _LARGEST = 2.0, 0.3  # sizes that can be described in the query: in pixels, and as a share of it
_REACH, _LEAST_REACH = 1.5, 0.05  # of a witness: in its sizes, and as a share of the diagonal
_UNRELATED, _SAME = 0.15, 0.5  # cosines
_FEW_IMAGES, _PER_TENFOLD = 1000, 0.27
_DOUBT = 0.3  # witnesses' worth of "nothing here"

Describe = Callable[[np.ndarray, bool, bool], np.ndarray]  # the query's keypoints, whether mirrored, and inverted


class Presence:
    """Each witness speaks for the thing's landmarks around it. The share is the mean of what they say.

    Among many `images`, a simple shape has more look-alikes, so the share counts for less.
    """

    def __init__(self, features: Features, images: int = 0) -> None:
        self._trust = 1 / (1 + _PER_TENFOLD * math.log10(max(images / _FEW_IMAGES, 1)))
        places, self._size = places_of(features.keypoints, features.frame), features.frame[:2]
        self._landmarks = places[np.argsort(-places[:, 2], kind="stable")[:_LANDMARKS]]

    def by_inliers(self, _: Candidate, found: Agreement) -> float:
        """For a query without pixels. Its inliers are the witnesses."""
        x, y, sizes = found.in_query
        return self._share(x, y, sizes, np.full(len(x), _SAME, np.float32))

    def by_looking(self, describe: Describe, resemblance: Resemblance, candidate: Candidate, found: Agreement) -> float:
        """The query is described at the hit's own keypoints, so it need not have found or quantised them alike."""
        theirs = unpack(candidate.keypoints, candidate.frame).view(np.float32).reshape(len(candidate.keypoints), -1)
        rows, carried = _carried_back(theirs, candidate.frame.width if found.opposite else 0, found.affine, *self._size)
        if not len(rows):
            return 0.0
        largest = np.argsort(-carried[:, 2], kind="stable")[:_WITNESSES]
        rows, keypoints = rows[largest], carried[largest].view(KEYPOINT).ravel()
        (wanted := np.zeros(len(theirs), bool))[rows] = True
        descriptors = describe(keypoints, found.opposite, found.inverted)
        cosines = resemblance(descriptors, candidate.words[rows], candidate.signatures(wanted)[rows])
        x, y, sizes = carried[largest, :3].T.copy()
        return self._share(x, y, sizes, cosines)

    def _share(self, x: np.ndarray, y: np.ndarray, sizes: np.ndarray, cosines: np.ndarray) -> float:
        reaches = _REACH * sizes + np.float32(_LEAST_REACH * math.hypot(*self._size))
        return self._trust * _mean_verdict(self._landmarks, x, y, reaches, cosines)


@kernel
def _mean_verdict(
    landmarks: np.ndarray, x: np.ndarray, y: np.ndarray, reaches: np.ndarray, cosines: np.ndarray
) -> float:
    total = 0.0
    for at in range(len(landmarks)):
        said, heard = 0.0, _DOUBT
        for witness in range(len(x)):
            apart = (landmarks[at, 0] - x[witness]) ** 2 + (landmarks[at, 1] - y[witness]) ** 2
            weight = max(1 - apart / reaches[witness] ** 2, 0.0)
            said, heard = said + weight * cosines[witness], heard + weight
        total += min(max((said / heard - _UNRELATED) / (_SAME - _UNRELATED), 0.0), 1.0)
    return total / max(len(landmarks), 1)


@kernel
def _carried_back(
    keypoints: np.ndarray, mirror: float, affine: np.ndarray, width: float, height: float
) -> tuple[np.ndarray, np.ndarray]:
    """Those of the hit's keypoints that lie on the query, as ellipses there. `mirror` is its width if it is mirrored.

    With points as complex z, a linear map is z -> p z + q conj(z).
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
        if 0 < x < width and 0 < y < height and _SMALLEST < size < _LARGEST * math.sqrt(width * height):
            length = math.hypot(stretch, shear) + 1e-9
            own = complex(stretch, shear) * math.sinh(length) / length
            turn, skew = p * math.cosh(length) + q * own.conjugate(), p * own + q * math.cosh(length)
            shape = skew * turn / abs(turn) * math.asinh(abs(skew)) / (abs(skew) + 1e-12)
            angle += math.degrees(math.atan2(turn.imag, turn.real))
            carried[count, 0], carried[count, 1], carried[count, 2], carried[count, 4] = x, y, size, angle
            carried[count, 5], carried[count, 6], rows[count] = shape.real, shape.imag, row
            count += 1
    return rows[:count], carried[:count]
