"""Two-view geometry: from two pictures' tentative matches to the transform that they support best."""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import cv2
import numpy as np

from cbir.features import Frame
from cbir.features.table import as_packed
from cbir.geometry.effective_inliers import CountingParameters, effective_inliers, exactness
from cbir.geometry.matching import (
    CHANNELS,
    HIT_X,
    HIT_Y,
    INVERTED,
    OPPOSITE,
    QUERY_X,
    QUERY_Y,
    REPEATED,
    SCALE,
    SIZE,
    MatchingParameters,
)
from cbir.geometry.overlays import OverlayParameters, anchor_shift, on_overlay, overlay_evidence
from cbir.geometry.ransac import RansacParameters, inliers_of, lo_ransac, total
from cbir.kernels import kernel


class CoverageParameters(NamedTuple):
    """Of the check that an object is there as a whole; see `coverage.py`."""

    min_effective_inliers: float = 0.6  # a weaker transform is not checked
    unchecked: float = 0.1  # the coverage that is assumed for it
    factor_if_none: float = 0.1  # the effective inliers are multiplied by this if none of the object is there
    factor_if_all: float = 3.2  # and by this if all of it is
    query_keypoints: int = 150  # the object's largest, each of which is covered or not
    hit_keypoints: int = 96  # the hit's largest on the object, which are compared with the query's pixels
    min_size: float = 2.0  # in pixels: the smallest keypoint that can be described in the query
    max_size: float = 0.3  # the largest, as a share of the query's side
    reach: float = 1.5  # a hit's keypoint speaks for the query's keypoints within this many of its sizes
    min_reach: float = 0.05  # plus this share of the query's diagonal
    unrelated_cosine: float = 0.15  # between descriptors of different things
    same_cosine: float = 0.5  # and of the same thing
    prior_weight: float = 0.3  # of the assumption that a part is missing, in keypoints
    small_collection: int = 1000  # beyond this many images, a simple shape meets more look-alikes
    doubt_per_tenfold: float = 0.27  # so the coverage is divided by one plus this for each tenfold

    def factor(self, share: float) -> float:
        return self.factor_if_none + share * (self.factor_if_all - self.factor_if_none)


class VerificationParameters(NamedTuple):
    """The tunables of spatial verification. Each part is defined beside the code that uses it."""

    matching: MatchingParameters = MatchingParameters()
    ransac: RansacParameters = RansacParameters()
    counting: CountingParameters = CountingParameters()
    overlays: OverlayParameters = OverlayParameters()
    coverage: CoverageParameters = CoverageParameters()
    max_occurrences: int = 64  # of the query in one hit
    max_occurrence_overlap: float = 0.25  # the share by which two of them may overlap
    occurrence_patience: int = 2  # transforms that overlap more before the search for more ends


VERIFICATION = VerificationParameters()


@dataclass(eq=False)
class TwoViewGeometry:
    """An affine transform from the query's frame to a hit's, with the matches that support it."""

    opposite: bool  # the hit's frame is mirrored first
    affine: np.ndarray
    sizes: np.ndarray  # the width and height of the query's frame, and of the hit's
    matches: np.ndarray  # as `cbir.geometry.matching` lays them out
    inlier_count: int
    support: float  # the effective inlier count; for an object, scaled by how much of it is there
    inverted: bool = False  # dark in one picture is light in the other
    exactness: float = 0.0  # near 1 for a copy, whose inliers fit to a fraction of a pixel
    rival_support: float = 0.0  # what the other handedness has, on the same scale
    _inliers: np.ndarray | None = None

    @classmethod
    def identity(cls, frame: Frame, support: float) -> "TwoViewGeometry":
        """Return the geometry of two pictures that are the same, but have too few keypoints to show it."""
        sizes, matches = np.array(2 * frame[:2], float), np.empty((REPEATED + 1, 0), np.float32)
        return cls(False, np.eye(2, 3), sizes, matches, 0, support)

    def before(self, to_view: np.ndarray, frame: Frame) -> "TwoViewGeometry":
        """Given the geometry of a warped view of a query, return that of the query's own frame."""
        back, matches = np.linalg.inv(to_view), self.matches.copy()
        matches[QUERY_X : QUERY_Y + 1] = back[:2, :2] @ matches[QUERY_X : QUERY_Y + 1] + back[:2, 2:]
        matches[SCALE] *= math.sqrt(np.linalg.det(to_view))
        sizes = np.array([*frame[:2], *self.sizes[2:]])
        return replace(self, affine=self.affine @ to_view, sizes=sizes, matches=matches, _inliers=self.inliers)

    def covered(self, share: float, limits: CoverageParameters) -> "TwoViewGeometry":
        """Scale an object's support by the share of the object that is there."""
        return replace(self, support=self.support * limits.factor(share))

    @property
    def inliers(self) -> np.ndarray:
        """A mask over the matches. Most transforms are too weak to be looked at, so it is made on demand."""
        if self._inliers is None:
            self._inliers = inliers_of(self.matches, self.affine, self.sizes, VERIFICATION.ransac)
        return self._inliers

    @property
    def in_shares(self) -> np.ndarray:
        """The 3x3 transform from shares of the query's sides to shares of the hit's, with any mirroring."""
        transform = np.vstack([self.affine * (*self.sizes[:2], 1) / self.sizes[2:, None], (0, 0, 1)])
        transform[0] = transform[2] - transform[0] if self.opposite else transform[0]
        return transform

    @property
    def overlap(self) -> np.ndarray:
        """Two opposite corners, in shares, of the part of the query that the hit shows."""
        seen = np.linalg.inv(self.in_shares)[:2] @ [[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]]
        return np.array([seen.min(axis=1), seen.max(axis=1)]).clip(0, 1)

    @property
    def inlier_box(self) -> np.ndarray:
        """Two opposite corners, in shares, of the part of the query that the inliers cover."""
        *points, size = self.query_inliers
        return np.array([(points - size).min(axis=1), (points + size).max(axis=1)]) / self.sizes[:2]

    @property
    def query_inliers(self) -> np.ndarray:
        """The rows x, y and size of the inliers in the query."""
        x, y, size, scale = self.matches[[QUERY_X, QUERY_Y, SIZE, SCALE]].compress(self.inliers, axis=1)
        return np.array([x, y, size / scale])


IsOverlay = Callable[[TwoViewGeometry, Mapping[str, float]], bool]


# A hypothesis is a row of these, followed by the six numbers of its transform.
SUPPORT, CHANNEL, COUNT, EXACTNESS, SHIFT, AFFINE = range(6)


@kernel
def fit_channel(
    matches: np.ndarray, channel: int, sizes: np.ndarray, parameters: VerificationParameters, rows: np.ndarray
) -> None:
    """Run RANSAC on one channel's matches, and write its hypotheses into `rows`, which must be zero."""
    transforms, inliers = lo_ransac(matches, sizes, parameters.ransac)
    for at in range(len(transforms)):
        affine, own, row = transforms[at], inliers[at], rows[at]
        count = total(own)
        if count >= parameters.ransac.min_inliers:
            row[SUPPORT] = effective_inliers(matches, own, affine, sizes, parameters.ransac, parameters.counting)
            row[EXACTNESS] = exactness(matches, own, affine, parameters.counting.subpixel_error)
            row[SHIFT] = anchor_shift(matches, own, affine, sizes, parameters.overlays.max_tilt)
            row[CHANNEL], row[COUNT] = channel, count
            for number in range(6):
                row[AFFINE + number] = affine[number // 3, number % 3]


def hypotheses_of(matches: Mapping[int, np.ndarray], sizes: np.ndarray) -> list[list[float]]:
    rows = np.zeros((CHANNELS, VERIFICATION.ransac.transforms, AFFINE + 6))
    for channel, own in matches.items():
        fit_channel(own, channel, sizes, VERIFICATION, rows[channel])
    return rows[rows[..., SUPPORT] > 0].tolist()


@dataclass
class MatchedPair:
    """The tentative matches between a query and one image, and the transforms that RANSAC found in them."""

    matches: Mapping[int, np.ndarray]  # by channel
    hypotheses: list[list[float]]
    sizes: np.ndarray
    keypoints: tuple[np.ndarray, np.ndarray]  # the query's, packed, and the image's, which may be as stored
    coverage: Callable[[TwoViewGeometry], float] | None = None  # for an object: the share of it that a transform finds
    is_overlay: IsOverlay | None = None  # decides about a transform that stays in place; or nothing is suppressed
    overlays: list[TwoViewGeometry] = field(default_factory=list)  # those that have been suppressed

    def best(self, hands: Container[bool] = (False, True)) -> TwoViewGeometry | None:
        """Return the transform with the most support, once overlays are suppressed."""
        for _ in range(VERIFICATION.overlays.max_overlays + 1):
            rows = sorted(self.hypotheses, key=itemgetter(SUPPORT), reverse=True)
            if not (overlay := self._overlay_among(rows)):
                return self._best_covered([row for row in rows if bool(int(row[CHANNEL]) & OPPOSITE) in hands])
            self.overlays.append(overlay)
            self._keep(partial(self._off_overlay, overlay))
        return None

    def occurrences(
        self, first: TwoViewGeometry, accept: Callable[[TwoViewGeometry], bool], part: np.ndarray | None = None
    ) -> list[TwoViewGeometry]:
        """Return `first` and each further place where the hit shows the same thing, by sequential RANSAC.

        A further transform must put the same part of the query somewhere else. One that moves another part, or the
        same part only a little, is just another face or depth of the one object. `part` is a convex outline, in shares,
        and by default that of the inliers.
        """
        if not first.inlier_count:
            return [first]
        part = convex_outline(first.query_inliers[:2].T / first.sizes[:2]) if part is None else part

        def outline(geometry: TwoViewGeometry) -> np.ndarray:
            return cv2.transform(part[None], geometry.in_shares[:2])[0]

        def elsewhere(latest: np.ndarray, matches: np.ndarray, opposite: bool) -> np.ndarray:
            taken = (latest * (1 - 2 * opposite, 1) + (opposite, 0)) * self.sizes[2:]
            on_part = inside(matches[QUERY_X : QUERY_Y + 1].T, part * self.sizes[:2])
            return on_part & ~inside(matches[HIT_X : HIT_Y + 1].T, taken)

        limits, rest, found, failures = VERIFICATION, replace(self, is_overlay=None), [first], 0
        latest: TwoViewGeometry | None = first
        while latest and len(found) < limits.max_occurrences and failures < limits.occurrence_patience:
            rest._keep(partial(elsewhere, outline(latest)))
            if not ((latest := rest.best()) and accept(latest)):
                break
            if all(shared_area(outline(latest), outline(each)) <= limits.max_occurrence_overlap for each in found):
                found.append(latest)
            else:
                failures += 1
        return [first, *sorted(found[1:], key=lambda further: -further.support)]

    def _geometry(self, row: list[float]) -> TwoViewGeometry:
        channel, affine = int(row[CHANNEL]), np.array(row[AFFINE:]).reshape(2, 3)
        about = int(row[COUNT]), row[SUPPORT], bool(channel & INVERTED), row[EXACTNESS]
        return TwoViewGeometry(bool(channel & OPPOSITE), affine, self.sizes, self.matches[channel], *about)

    def _best_covered(self, rows: list[list[float]]) -> TwoViewGeometry | None:
        """Choose among hypotheses, of which the strongest is first. An object's support is scaled by its coverage."""
        if not rows:
            return None
        limits, best, support = VERIFICATION.coverage, rows[0], 0.0 if self.coverage else rows[0][SUPPORT]
        for row in rows if self.coverage else ():
            checked = row[SUPPORT] >= limits.min_effective_inliers
            if row[SUPPORT] * limits.factor(1 if checked else limits.unchecked) <= support:
                break
            share = self.coverage(self._geometry(row)) if self.coverage and checked else limits.unchecked
            if (covered := row[SUPPORT] * limits.factor(share)) > support:
                best, support = row, covered
        rival = next((row[SUPPORT] for row in rows if int(row[CHANNEL] - best[CHANNEL]) & OPPOSITE), 0.0)
        found = self._geometry(best)
        found.support, found.rival_support = support, rival * support / best[SUPPORT]
        return found

    def _overlay_among(self, rows: list[list[float]]) -> TwoViewGeometry | None:
        """An overlay also matches itself in other ways, which may have more support than the true one."""
        limits = VERIFICATION.overlays
        for row in rows:
            if not self.is_overlay or row[SUPPORT] < max(
                limits.min_share_of_best * rows[0][SUPPORT], limits.min_effective_inliers
            ):
                break
            if row[SHIFT] <= limits.max_shift and _zoom_of(found := self._geometry(row)) < limits.max_zoom:
                inliers = found.matches.compress(found.inliers, axis=1)
                keypoints = self.keypoints[0], as_packed(self.keypoints[1])
                evidence = overlay_evidence(inliers, found.affine, self.sizes, keypoints, found.opposite, limits)
                evidence["log_shift"] = math.log(row[SHIFT] + limits.max_shift / 30)
                if evidence["same_picture"] < limits.max_same_picture and self.is_overlay(found, evidence):
                    return found
        return None

    def _keep(self, wanted: Callable[[np.ndarray, bool], np.ndarray]) -> None:
        """Keep the matches that `wanted` marks, given each channel's matches and handedness, and run RANSAC again."""
        self.matches = {
            channel: own.compress(wanted(own, bool(channel & OPPOSITE)), axis=1)
            for channel, own in self.matches.items()
        }
        self.hypotheses = hypotheses_of(self.matches, self.sizes)

    def _off_overlay(self, overlay: TwoViewGeometry, matches: np.ndarray, opposite: bool) -> np.ndarray:
        """An overlay is dropped in both handednesses, as some letters are their own mirror images."""
        limits, in_hit = VERIFICATION.overlays, overlay.matches[[HIT_X, HIT_Y, SIZE]].compress(overlay.inliers, axis=1)
        x = matches[HIT_X] if opposite == overlay.opposite else np.float32(self.sizes[2]) - matches[HIT_X]
        in_query = on_overlay(matches[QUERY_X], matches[QUERY_Y], overlay.query_inliers, limits)
        return ~(in_query | on_overlay(x, matches[HIT_Y], in_hit, limits))


def _zoom_of(geometry: TwoViewGeometry) -> float:
    """Return how many times larger a thing is, relative to the frame, in one picture than in the other."""
    scale = math.sqrt(abs(np.linalg.det(geometry.in_shares)))
    return max(scale, 1 / scale)


def inside(points: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Say which of (n, 2) points lie inside a convex outline or on its edge."""
    return _inside(np.ascontiguousarray(points, float), np.ascontiguousarray(outline, float))


@kernel
def _inside(points: np.ndarray, outline: np.ndarray) -> np.ndarray:
    within, slack = np.empty(len(points), np.bool_), 1e-5 * max(np.abs(outline[0])) ** 2
    for at in range(len(points)):
        least = most = 0.0
        for edge in range(len(outline)):
            x, y = outline[edge - 1, 0], outline[edge - 1, 1]
            side = (outline[edge, 0] - x) * (points[at, 1] - y) - (outline[edge, 1] - y) * (points[at, 0] - x)
            least, most = min(least, side), max(most, side)
        within[at] = least >= -slack or most <= slack
    return within


def convex_outline(points: np.ndarray) -> np.ndarray:
    return cv2.convexHull(points.astype(np.float32)).reshape(-1, 2)


def shared_area(first: np.ndarray, second: np.ndarray) -> float:
    """Return the area that two convex outlines share, as a share of the smaller."""
    first, second = convex_outline(first), convex_outline(second)
    least = min(cv2.contourArea(first), cv2.contourArea(second))
    return cv2.intersectConvexConvex(first, second)[0] / least if least else 1.0
