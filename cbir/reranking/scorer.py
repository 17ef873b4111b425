"""The scorer: from a candidate's evidence to its place in the order, and to its verdict."""

from collections.abc import Mapping
from dataclasses import dataclass

from cbir.geometry import TwoViewGeometry, VerificationParameters
from cbir.geometry.effective_inliers import subpixel_inliers


@dataclass(frozen=True)
class ScoringParameters:
    verified_support: float = 3.0  # the effective inliers that it takes to be verified
    boost_per_support: float = 0.15  # a whole image's score grows by this share for each effective inlier
    boost_per_inlier: float = 0.05  # and by this for each plain inlier
    chance_inliers: int = 4  # beyond those that chance gives
    copy_boost: float = 8.0  # the most that a sub-pixel fit adds, so that a crop's source goes before other views


SCORING = ScoringParameters()
_SUBPIXEL_ERROR = VerificationParameters().counting.subpixel_error


def is_verified(geometry: TwoViewGeometry | None) -> bool:
    return geometry is not None and geometry.support >= SCORING.verified_support


def geometric_evidence(geometry: TwoViewGeometry) -> dict[str, float]:
    """Name what a transform says. `subpixel` is near 1 for a copy, and far less for another view."""
    count = geometry.inlier_count
    exact = subpixel_inliers(geometry.matches, geometry.inliers, geometry.affine, _SUBPIXEL_ERROR)
    return {"support": geometry.support, "inliers": count, "subpixel": min(1.0, exact / (1.2 * count + 10))}


def boost(evidence: Mapping[str, float], is_object: bool) -> float:
    """Return the factor by which geometry raises a score.

    It is a factor, because ranking all verified hits first would bury the true hits that geometry cannot confirm.
    """
    if "support" not in evidence:
        return 1.0
    support, beyond_chance = evidence["support"], max(evidence["inliers"] - SCORING.chance_inliers, 0)
    if is_object:  # an object's own score is mostly that of what lies around it
        factor = (1 + support) ** 2
    else:
        factor = 1 + SCORING.boost_per_support * support + SCORING.boost_per_inlier * beyond_chance
    return factor * (1 + SCORING.copy_boost * evidence["subpixel"] ** 2 if support >= SCORING.verified_support else 1)
