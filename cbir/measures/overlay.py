"""Laying one picture over another, to see where they are the same picture patch by patch.

Patches are a few pixels wide, so they still agree between occluders that break every keypoint's neighbourhood.
"""

from typing import NamedTuple

import cv2
import numpy as np

from cbir.geometry.placement import project
from cbir.geometry.warping import UNIT_SQUARE, correlate, shrunk, size_of, warped

THUMBNAIL_SIDE = 320
_PATCH = (5, 5)
_CORRELATED = 0.8
_FLAT = 0.05  # the variance of a patch's detail below which it shows nothing, in grey levels squared
_LEAST_PATCHES = 300
_CHANCE = 0.015  # the share that the best of a few wrong overlays reaches


class Overlay(NamedTuple):
    """Maps over one of the two pictures."""

    covered: np.ndarray  # the other picture reaches here
    textured: np.ndarray  # there is detail here to compare
    agreement: np.ndarray  # 1 where the detail is the same, and -1 where it is opposite: on average 0 by chance

    def share(self, weights: np.ndarray | float = 1.0) -> float:
        """The part of the covered detail that agrees."""
        counted = (self.covered & self.textured) * (weights / np.mean(weights))
        return max(0.0, float((self.agreement * counted).sum() / max(counted.sum(), _LEAST_PATCHES)) - _CHANCE)


def overlay(own: np.ndarray, other: np.ndarray, to_other: np.ndarray) -> Overlay:
    """Compare thumbnails on the grid of `own`. `to_other` maps shares of its sides to shares of the other's."""
    area = cv2.contourArea(np.float32(project(to_other, UNIT_SQUARE) * size_of(other)))
    zoom = float(np.sqrt(max(area, 1) / own.size))
    # Both at the resolution of the coarser, as the other has no finer detail to agree with.
    own, seen, covered = warped(shrunk(own, zoom), shrunk(other, 1 / zoom), to_other, perspective=True)
    ours, theirs = (pixels - cv2.blur(pixels, (3, 3)) for pixels in (own, seen))
    correlation, own_power, their_power = correlate(ours, theirs, _PATCH, _FLAT)
    agreement = np.sign(correlation) * (np.abs(correlation) > _CORRELATED)
    return Overlay(covered, np.maximum(own_power, their_power) > _FLAT, agreement)
