"""The part of a hit that a whole-image query matches, which may be far less than the query's frame."""

from typing import NamedTuple

import numpy as np

from cbir.features import Frame
from cbir.geometry.matching import WEIGHT
from cbir.geometry.placement import Placement, corners, project
from cbir.geometry.two_view import TwoViewGeometry
from cbir.kernels import kernel


class MatchedPartParameters(NamedTuple):
    cells: int = 32  # along each side of the query, in which the inliers are summed
    min_density: float = 0.5  # a part is included if its share of the inliers is this many times its share of the area
    margin: float = 2.0  # in median keypoint sizes, as a keypoint stands for the pixels around it


MATCHED_PART = MatchedPartParameters()


def matched_part(geometry: TwoViewGeometry, query: Frame, placement: Placement) -> np.ndarray:
    """Return where the query's matching part lies in the hit, with its corners in the outline's order.

    That is the box in which the inliers are dense. One around all of them would reach those that agree by chance.
    """
    if not geometry.inlier_count:
        return placement.outline
    limits, inliers, sides = MATCHED_PART, geometry.query_inliers, geometry.sizes[:2]
    cells = (inliers[:2].T / sides * limits.cells).astype(int).clip(0, limits.cells - 1)
    weights = np.bincount(cells @ (1, limits.cells), geometry.matches[WEIGHT, geometry.inliers], limits.cells**2)
    gains = weights / weights.sum() - limits.min_density / weights.size
    box = np.array(heaviest_box(gains.reshape(limits.cells, -1))) / limits.cells
    margin = limits.margin * np.median(inliers[2]) / sides
    low, high = np.maximum(box[:2] - margin, 0), np.minimum(box[:2] + box[2:] + margin, 1)
    part = project(query.to_source(), corners(*low, *(high - low)) * sides)
    return project(placement.transform, part[[1, 0, 3, 2]] if query.flipped else part)


@kernel
def heaviest_box(values: np.ndarray) -> tuple[int, int, int, int]:
    """Return the left, top, width and height of the box with the largest sum, by Kadane's algorithm."""
    heaviest, box = 0.0, (0, 0, values.shape[1], len(values))
    for top in range(len(values)):
        columns = np.zeros(values.shape[1])
        for bottom in range(top, len(values)):
            total, left = 0.0, 0
            for right in range(len(columns)):
                columns[right] += values[bottom, right]
                if total < 0:
                    total, left = 0.0, right
                total += columns[right]
                if total > heaviest:
                    heaviest, box = total, (left, top, right + 1 - left, bottom + 1 - top)
    return box
