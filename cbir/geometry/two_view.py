"""Two-view geometry: from two pictures' tentative matches to the transform that they support best."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cbir.features import Frame
from cbir.geometry.effective_inliers import CountingParameters, effective_inliers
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
from cbir.geometry.overlays import OverlayParameters, looks_drawn_on, on_overlay, stays_in_place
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


@dataclass(frozen=True)
class TwoViewGeometry:
    """An affine transform from the query's frame to a hit's, with the matches that support it."""

    opposite: bool  # the hit's frame is mirrored first
    affine: np.ndarray
    matches: np.ndarray  # as `cbir.geometry.matching` lays them out
    inliers: np.ndarray  # a mask over them
    inlier_count: int
    support: float  # the effective inlier count; for an object, scaled by how much of it is there
    inverted: bool = False  # dark in one picture is light in the other

    @classmethod
    def identity(cls, support: float) -> "TwoViewGeometry":
        """Return the geometry of two pictures that are the same, but have too few keypoints to show it."""
        return cls(False, np.eye(2, 3), np.empty((REPEATED + 1, 0), np.float32), np.empty(0, bool), 0, support)

    @property
    def query_inliers(self) -> np.ndarray:
        """The rows x, y and size of the inliers in the query."""
        x, y, size, scale = self.matches[[QUERY_X, QUERY_Y, SIZE, SCALE]].compress(self.inliers, axis=1)
        return np.array([x, y, size / scale])


class MatchedPair:
    """The tentative matches between a query and one image, in each handedness that is allowed.

    For an object query, `coverage` says what share of the object a transform finds in the image.
    A query that is `boxed` is wanted even if it is a watermark.
    """

    def __init__(
        self,
        nearest: Mapping[bool, NearestFeatures],
        frames: tuple[Frame, Frame],
        keypoints: tuple[np.ndarray, np.ndarray],
        parameters: VerificationParameters,
        coverage: Callable[[TwoViewGeometry], float] | None = None,
        inverted: bool = False,
        boxed: bool = False,
    ) -> None:
        self._sizes = np.array([*frames[0][:2], *frames[1][:2]], float)
        self._keypoints = frozen(keypoints[0]), frozen(keypoints[1])
        self.parameters, self._coverage, self._inverted, self._boxed = parameters, coverage, inverted, boxed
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
                    yield TwoViewGeometry(opposite, affine, matches, inliers, count, support, self._inverted)

    def max_support(self, hypothesis: TwoViewGeometry) -> float:
        """Return the most support that `with_coverage` can give."""
        return hypothesis.support * (self.parameters.coverage.factor_if_all if self._coverage else 1)

    def with_coverage(self, hypothesis: TwoViewGeometry) -> TwoViewGeometry:
        """Scale an object's support by how much of the object is there."""
        if not self._coverage:
            return hypothesis
        limits = self.parameters.coverage
        share = self._coverage(hypothesis) if hypothesis.support >= limits.min_effective_inliers else limits.unchecked
        factor = limits.factor_if_none + share * (limits.factor_if_all - limits.factor_if_none)
        return replace(hypothesis, support=hypothesis.support * factor)

    def is_overlay(self, found: TwoViewGeometry) -> bool:
        limits = self.parameters.overlays
        if self._boxed or found.support < limits.min_effective_inliers:
            return False
        if not stays_in_place(
            found.matches, found.inliers, found.affine, self._sizes, limits.max_shift, limits.max_tilt
        ):
            return False
        inliers = found.matches.compress(found.inliers, axis=1)
        return looks_drawn_on(inliers, found.affine, self._sizes, self._keypoints, found.opposite, limits)

    def drop_overlay(self, found: TwoViewGeometry) -> None:
        """Drop the matches on an overlay. This covers both handednesses, as some letters are their own mirror."""
        self.overlays.append(found)
        limits, in_hit = self.parameters.overlays, found.matches[[HIT_X, HIT_Y, SIZE]].compress(found.inliers, axis=1)
        for opposite, matches in self._matches.items():
            x = matches[HIT_X] if opposite == found.opposite else np.float32(self._sizes[2]) - matches[HIT_X]
            dropped = on_overlay(x, matches[HIT_Y], in_hit, limits)
            dropped |= on_overlay(matches[QUERY_X], matches[QUERY_Y], found.query_inliers, limits)
            self._matches[opposite] = matches.compress(~dropped, axis=1)

    def drop_inside(self, found: TwoViewGeometry) -> None:
        """Drop the matches that lie where `found` puts the query."""
        back = np.linalg.inv(np.vstack([found.affine, (0, 0, 1)]))[:2]
        for opposite, matches in self._matches.items():
            x, y = matches[HIT_X : HIT_X + 2]
            x = x if opposite == found.opposite else self._sizes[2] - x
            seen = np.column_stack([x, y]) @ back[:, :2].T + back[:, 2]
            self._matches[opposite] = matches.compress(((seen < 0) | (seen > self._sizes[:2])).any(axis=1), axis=1)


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
            best = found
    return best


def occurrences(
    pairs: Sequence[MatchedPair], first: TwoViewGeometry, accept: Callable[[TwoViewGeometry], bool]
) -> list[TwoViewGeometry]:
    """Return `first` and each further place where the hit shows the query, by sequential RANSAC."""
    found = [first]
    while len(found) < pairs[0].parameters.max_occurrences:
        for pair in pairs:
            pair.drop_inside(found[-1])
        if not ((further := estimate_geometry(pairs)) and accept(further)):
            break
        found.append(further)
    return [first, *sorted(found[1:], key=lambda further: -further.support)]
