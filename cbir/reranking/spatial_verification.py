"""The spatial verification stage (Philbin et al. 2007). The geometry itself, with RANSAC, is in `cbir.geometry`."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from cbir.features.orientation import UPRIGHT
from cbir.geometry import TwoViewGeometry
from cbir.geometry.effective_inliers import inlier_evidence
from cbir.geometry.two_view import VERIFICATION
from cbir.reranking.pixel_query import PixelQuery
from cbir.reranking.scorer import SCORING, is_strong
from cbir.reranking.shortlist import Candidate, Shortlist, rank
from cbir.reranking.stages import Stage


@dataclass(frozen=True)
class RotationParameters:
    min_angle: int = 15  # in degrees: an upright descriptor bears a smaller rotation
    min_support: float = 2.0  # less than a strong match has, as the upright features had no say
    few_features: int = 400  # so few may not show a rotation, and are cheap to describe at every angle


@dataclass(frozen=True)
class HandednessParameters:
    min_unmirrored_support: float = 0.3  # the share of the support that makes an unmirrored transform a rival
    min_mirrored_support: float = 0.7  # and the other way round
    side: int = 40  # both are then compared densely, at about this many pixels squared
    dense_weight: float = 3.0  # of that comparison, against the logarithm of the support
    margin: float = 1.2  # by which the mirrored one must win


ROTATION, HANDEDNESS = RotationParameters(), HandednessParameters()


class SpatialVerification(Stage):
    """Verifies the top of the ranking, and does so again if a hit shows that the query is rotated.

    Keypoints with no clear direction are described upright, so only the others match in a rotated picture. Those are
    enough to show the angle, and the query is then described again to suit it.
    """

    reads = frozenset({"features"})

    def rerank(self) -> None:
        shortlist = self.shortlist
        shortlist.verify_top(self.options.stop_early)
        ups = up_directions(shortlist.geometries().values(), len(self.query.features.keypoints))
        if ups and self.query.turn(ups):
            shortlist.restart()
            shortlist.scores = np.maximum(shortlist.scores, rank(shortlist.ranker, self.query))
            shortlist.verify_top(self.options.stop_early)

    def wants(self, candidate: Candidate) -> bool:
        return candidate.geometry is not None and candidate.geometry.support >= SCORING.min_support

    def examine(self, candidate: Candidate) -> Mapping[str, float]:
        found, features, query = candidate.geometry, candidate.features, self.query
        if not (found and features) or self.shortlist.verifier.is_identical(features.keypoints, features.frame[:2]):
            return {"identical": 1.0}
        evidence = {
            "log_support": math.log(found.support),
            "log_images": math.log10(max(self.shortlist.images.count / VERIFICATION.coverage.small_collection, 1)),
            "log_hit_features": math.log(len(features.keypoints)),
            "inverted": float(found.inverted),
        }
        if isinstance(query, PixelQuery):  # a simple, flat shape has many look-alikes
            evidence |= {"log_query_features": math.log(len(query.detection.keypoints) + 1), "flatness": query.flatness}
        return evidence | inlier_evidence(
            found.matches, found.inliers, found.affine, found.sizes, VERIFICATION.counting
        )


def true_handedness(shortlist: Shortlist, position: int, geometry: TwoViewGeometry) -> TwoViewGeometry:
    """Return the unmirrored transform, unless the mirrored one is clearly better.

    A nearly symmetric thing matches its mirror image as well, and few pictures are really mirrored.
    """
    flips = shortlist.query.features.frame.flipped ^ shortlist.images.features(position).frame.flipped
    is_mirrored = geometry.opposite != flips
    needed = HANDEDNESS.min_unmirrored_support if is_mirrored else HANDEDNESS.min_mirrored_support
    if geometry.rival_support < needed * geometry.support or not (
        other := shortlist.geometry(position, [not geometry.opposite])
    ):
        return geometry
    mirrored, unmirrored = (geometry, other) if is_mirrored else (other, geometry)
    picture, box = shortlist.images.picture(position), geometry.inlier_box

    def fit(each: TwoViewGeometry) -> float:
        evidence = alignment.evidence() if (alignment := shortlist.aligned(picture, each, box, HANDEDNESS.side)) else {}
        dense = evidence.get("agreement", 0) + evidence.get("colour_correlation", 0)
        return math.log(each.support + 1e-9) + HANDEDNESS.dense_weight * dense

    return mirrored if fit(mirrored) > fit(unmirrored) + HANDEDNESS.margin else unmirrored


def up_directions(geometries: Collection[TwoViewGeometry], features: int) -> list[float]:
    """Return the directions in the query, in degrees, that are worth trying as up. `features` is how many it has."""
    if any(map(is_strong, geometries)):
        geometries = [geometry for geometry in geometries if geometry.support >= ROTATION.min_support]
    elif features <= ROTATION.few_features:
        return [(UPRIGHT + turn) % 360 for turn in range(2 * ROTATION.min_angle, 360, 2 * ROTATION.min_angle)]
    rotated = [geometry for geometry in geometries if abs(_up_of(geometry) - UPRIGHT) >= ROTATION.min_angle]
    return [_up_of(max(rotated, key=lambda geometry: geometry.support))] if rotated else []


def _up_of(geometry: TwoViewGeometry) -> float:
    """Return the direction in the query that the transform takes to the hit's up."""
    return math.degrees(math.atan2(-geometry.affine[0, 0], geometry.affine[0, 1])) % 360
