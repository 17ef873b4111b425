"""The part of a hit that a whole-image query matches, which may be far less than the query's frame."""

from typing import NamedTuple

import numpy as np

from cbir.features import Frame
from cbir.geometry.placement import Placement, corners, project
from cbir.geometry.two_view import TwoViewGeometry


class MatchedPartParameters(NamedTuple):
    stray_share: float = 0.02  # of the inliers on each side, which are left out, as a few agree by chance
    margin: float = 3.0  # in median keypoint sizes, as a keypoint stands for the pixels around it


MATCHED_PART = MatchedPartParameters()


def matched_part(geometry: TwoViewGeometry, query: Frame, placement: Placement) -> np.ndarray:
    """Return where the box around the query's inliers lies in the hit, with its corners in the outline's order."""
    if not geometry.inlier_count:
        return placement.outline
    inliers = geometry.query_inliers
    points = np.sort(project(query.to_source(), inliers[:2].T), axis=0)
    strays = int(MATCHED_PART.stray_share * len(points))
    margin = MATCHED_PART.margin * np.median(inliers[2]) * query.source_width / query.width
    low = np.maximum(points[strays] - margin, 0)
    high = np.minimum(points[-1 - strays] + margin, (query.source_width, query.source_height))
    return project(placement.transform, corners(*low, *(high - low)))
