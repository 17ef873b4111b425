"""Two-view geometry: from two pictures' tentative matches to the transform that they support best."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from cbir.features import Frame
from cbir.features.table import POSITION_STEPS
from cbir.geometry.effective_inliers import CountingParameters, effective_inliers, subpixel_inliers
from cbir.geometry.matching import (
    HIT_X,
    HIT_Y,
    QUERY_X,
    QUERY_Y,
    REPEATED,
    SCALE,
    SIZE,
    WEIGHT,
    MatchingParameters,
    NearestFeatures,
    repeat_weights,
    tentative_matches,
)
from cbir.geometry.overlays import OverlayParameters, anchor_shift, on_overlay, overlay_evidence
from cbir.geometry.ransac import RansacParameters, lo_ransac
from cbir.kernels import frozen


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


@dataclass(frozen=True)
class VerificationParameters:
    """The tunables of spatial verification. Each part is defined beside the code that uses it."""

    matching: MatchingParameters = field(default_factory=MatchingParameters)
    ransac: RansacParameters = field(default_factory=RansacParameters)
    counting: CountingParameters = field(default_factory=CountingParameters)
    overlays: OverlayParameters = field(default_factory=OverlayParameters)
    coverage: CoverageParameters = field(default_factory=CoverageParameters)
    max_occurrences: int = 64  # of the query in one hit
    max_occurrence_overlap: float = 0.25  # the share by which two of them may overlap
    min_occurrence_inliers: float = (
        0.5  # the share of a further one's inliers that must be on the same part of the query
    )
    occurrence_patience: int = 2  # transforms that fail those tests before the search for more ends


VERIFICATION = VerificationParameters()


@dataclass(frozen=True)
class TwoViewGeometry:
    """An affine transform from the query's frame to a hit's, with the matches that support it."""

    opposite: bool  # the hit's frame is mirrored first
    affine: np.ndarray
    sizes: np.ndarray  # the width and height of the query's frame, and of the hit's
    matches: np.ndarray  # as `cbir.geometry.matching` lays them out
    inliers: np.ndarray  # a mask over them
    inlier_count: int
    support: float  # the effective inlier count; for an object, scaled by how much of it is there
    inverted: bool = False  # dark in one picture is light in the other
    rival_support: float = 0.0  # what the other handedness has, on the same scale

    @classmethod
    def identity(cls, frame: Frame, support: float) -> "TwoViewGeometry":
        """Return the geometry of two pictures that are the same, but have too few keypoints to show it."""
        sizes, matches = np.array(2 * frame[:2], float), np.empty((REPEATED + 1, 0), np.float32)
        return cls(False, np.eye(2, 3), sizes, matches, np.empty(0, bool), 0, support)

    def before(self, to_view: np.ndarray, frame: Frame) -> "TwoViewGeometry":
        """Given the geometry of a warped view of a query, return that of the query's own frame."""
        back, matches = np.linalg.inv(to_view), self.matches.copy()
        matches[QUERY_X : QUERY_Y + 1] = back[:2, :2] @ matches[QUERY_X : QUERY_Y + 1] + back[:2, 2:]
        matches[SCALE] *= math.sqrt(np.linalg.det(to_view))
        sizes = np.array([*frame[:2], *self.sizes[2:]])
        return replace(self, affine=self.affine @ to_view, sizes=sizes, matches=matches)

    def covered(self, share: float, limits: CoverageParameters) -> "TwoViewGeometry":
        """Scale an object's support by the share of the object that is there."""
        factor = limits.factor_if_none + share * (limits.factor_if_all - limits.factor_if_none)
        return replace(self, support=self.support * factor)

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
        """Likewise of the part that the inliers cover."""
        *points, size = self.query_inliers
        return np.array([(points - size).min(axis=1), (points + size).max(axis=1)]) / self.sizes[:2]

    @property
    def exactness(self) -> float:
        """Near 1 for a copy, whose inliers fit to a fraction of a pixel, and far less for another view."""
        exact = subpixel_inliers(self.matches, self.inliers, self.affine, VERIFICATION.counting.subpixel_error)
        return min(1.0, exact / (1.2 * self.inlier_count + 10))

    @property
    def query_inliers(self) -> np.ndarray:
        """The rows x, y and size of the inliers in the query."""
        x, y, size, scale = self.matches[[QUERY_X, QUERY_Y, SIZE, SCALE]].compress(self.inliers, axis=1)
        return np.array([x, y, size / scale])


IsOverlay = Callable[[TwoViewGeometry, Mapping[str, float]], bool]


class MatchedPair:
    """The tentative matches between a query and one image, in each handedness that is allowed.

    For an object query, `coverage` says what share of the object a transform finds in the image.
    `is_overlay` decides about a transform that stays in place, given its evidence. Without it, nothing is suppressed.
    """

    def __init__(
        self,
        nearest: Mapping[bool, NearestFeatures],
        frames: tuple[Frame, Frame],
        keypoints: tuple[np.ndarray, np.ndarray],
        parameters: VerificationParameters,
        coverage: Callable[[TwoViewGeometry], float] | None = None,
        inverted: bool = False,
        is_overlay: IsOverlay | None = None,
    ) -> None:
        self._sizes = np.array([*frames[0][:2], *frames[1][:2]], float)
        self._keypoints = frozen(keypoints[0]), frozen(keypoints[1])
        self.parameters, self._coverage, self._inverted, self._is_overlay = parameters, coverage, inverted, is_overlay
        self.overlays: list[TwoViewGeometry] = []  # those that have been suppressed
        how = repeat_weights(parameters.matching), parameters.matching
        self._matches = {
            opposite: tentative_matches(*own, *self._keypoints, self._sizes, opposite, *how)
            for opposite, own in nearest.items()
        }

    def hypotheses(self) -> Iterator[TwoViewGeometry]:
        """Run RANSAC in each handedness, and yield the best few transforms."""
        ransac, counting = self.parameters.ransac, self.parameters.counting
        for opposite, matches in self._matches.items():
            seeds = np.argsort(-matches[WEIGHT], kind="stable")
            for affine, inliers in zip(*lo_ransac(matches, seeds, self._sizes, ransac), strict=True):
                if (count := int(np.count_nonzero(inliers))) >= ransac.min_inliers:
                    support = effective_inliers(matches, inliers, affine, self._sizes, ransac, counting)
                    yield TwoViewGeometry(
                        opposite, affine, self._sizes, matches, inliers, count, support, self._inverted
                    )

    def max_support(self, hypothesis: TwoViewGeometry) -> float:
        """Return the most support that `with_coverage` can give."""
        return hypothesis.support * (self.parameters.coverage.factor_if_all if self._coverage else 1)

    def with_coverage(self, hypothesis: TwoViewGeometry) -> TwoViewGeometry:
        """Scale an object's support by how much of the object is there."""
        if not self._coverage:
            return hypothesis
        limits = self.parameters.coverage
        share = self._coverage(hypothesis) if hypothesis.support >= limits.min_effective_inliers else limits.unchecked
        return hypothesis.covered(share, limits)

    def is_overlay(self, found: TwoViewGeometry) -> bool:
        limits = self.parameters.overlays
        if not self._is_overlay or found.support < limits.min_effective_inliers:
            return False
        if (
            shift := anchor_shift(found.matches, found.inliers, found.affine, self._sizes, limits.max_tilt)
        ) > limits.max_shift:
            return False
        inliers = found.matches.compress(found.inliers, axis=1)
        evidence = overlay_evidence(inliers, found.affine, self._sizes, self._keypoints, found.opposite, limits)
        return self._is_overlay(found, evidence | {"log_shift": math.log(shift + limits.max_shift / 30)})

    def drop_overlay(self, found: TwoViewGeometry) -> None:
        """Drop the matches on an overlay. This covers both handednesses, as some letters are their own mirror."""
        self.overlays.append(found)
        limits, in_hit = self.parameters.overlays, found.matches[[HIT_X, HIT_Y, SIZE]].compress(found.inliers, axis=1)
        for opposite, matches in self._matches.items():
            x = matches[HIT_X] if opposite == found.opposite else np.float32(self._sizes[2]) - matches[HIT_X]
            dropped = on_overlay(x, matches[HIT_Y], in_hit, limits)
            dropped |= on_overlay(matches[QUERY_X], matches[QUERY_Y], found.query_inliers, limits)
            self._matches[opposite] = matches.compress(~dropped, axis=1)

    def drop_inside(self, outline: np.ndarray) -> None:
        """Drop the matches that lie inside a convex outline, which is given in shares of the hit's sides."""
        for opposite, matches in self._matches.items():
            points = matches[HIT_X : HIT_Y + 1].T / self._sizes[2:]
            points[:, 0] = 1 - points[:, 0] if opposite else points[:, 0]
            self._matches[opposite] = matches.compress(~inside(points, outline), axis=1)

    def query_outline(self, found: TwoViewGeometry) -> np.ndarray:
        """Return the convex outline, in shares, of what is sought: all of an object, or else the inliers of `found`."""
        points = (
            self._keypoints[0][:, :2] / POSITION_STEPS
            if self._coverage
            else found.query_inliers[:2].T / self._sizes[:2]
        )
        return cv2.convexHull(points.astype(np.float32)).reshape(-1, 2)


def estimate_geometry(pairs: Sequence[MatchedPair]) -> TwoViewGeometry | None:
    """Return the transform with the most support, once overlays are suppressed.

    `pairs` are the ways of seeing one query against one image: as it is, and as its negative.
    """
    limits = pairs[0].parameters.overlays
    for _ in range(limits.max_overlays + 1):
        hypotheses = [(pair, found) for pair in pairs for found in pair.hypotheses()]
        hypotheses.sort(key=lambda each: -each[1].support)
        # An overlay also matches itself in other ways, which may have more support than the true one.
        least = limits.min_share_of_best * hypotheses[0][1].support if hypotheses else 0
        overlay = next((found for pair, found in hypotheses if found.support >= least and pair.is_overlay(found)), None)
        if not overlay:
            return _best_covered(hypotheses)
        for pair in pairs:
            pair.drop_overlay(overlay)
    return None


def _best_covered(hypotheses: Sequence[tuple[MatchedPair, TwoViewGeometry]]) -> TwoViewGeometry | None:
    best = None
    for pair, hypothesis in hypotheses:
        if best and pair.max_support(hypothesis) <= best.support:
            break
        if (found := pair.with_coverage(hypothesis)).support > (best.support if best else 0):
            best, chosen = found, hypothesis
    if not best:
        return None
    rival = next((each.support for _, each in hypotheses if each.opposite != best.opposite), 0.0)
    return replace(best, rival_support=rival * best.support / chosen.support)


def occurrences(
    pairs: Sequence[MatchedPair], first: TwoViewGeometry, accept: Callable[[TwoViewGeometry], bool]
) -> list[TwoViewGeometry]:
    """Return `first` and each further place where the hit shows the same thing, by sequential RANSAC.

    A further transform must put the same part of the query somewhere else. One that moves another part, or the same
    part only a little, is just another face or depth of the one object.
    """
    limits, found, failures = pairs[0].parameters, [first], 0
    if not first.inlier_count:
        return found
    part = pairs[0].query_outline(first)

    def outline(geometry: TwoViewGeometry) -> np.ndarray:
        return cv2.transform(part[None], geometry.in_shares[:2])[0]

    latest: TwoViewGeometry | None = first
    while latest and len(found) < limits.max_occurrences and failures < limits.occurrence_patience:
        for pair in pairs:
            pair.drop_inside(outline(latest))
        if not ((latest := estimate_geometry(pairs)) and accept(latest)):
            break
        same_part = inside(latest.query_inliers[:2].T / latest.sizes[:2], part).mean() >= limits.min_occurrence_inliers
        if same_part and all(
            overlap(outline(latest), outline(each)) <= limits.max_occurrence_overlap for each in found
        ):
            found.append(latest)
        else:
            failures += 1
    return [first, *sorted(found[1:], key=lambda further: -further.support)]


def inside(points: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Say which of (n, 2) points lie inside a convex outline or on its edge."""
    edges, offsets = np.roll(outline, -1, axis=0) - outline, points[:, None] - outline
    sides = edges[:, 0] * offsets[..., 1] - edges[:, 1] * offsets[..., 0]
    return (sides >= -1e-6).all(axis=1) | (sides <= 1e-6).all(axis=1)


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Return the area that two convex outlines share, as a share of the smaller."""
    first, second = (cv2.convexHull(outline.astype(np.float32)) for outline in (first, second))
    least = min(cv2.contourArea(first), cv2.contourArea(second))
    return cv2.intersectConvexConvex(first, second)[0] / least if least else 1.0
