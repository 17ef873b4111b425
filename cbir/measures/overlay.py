"""Laying one picture over another, to see where they are the same picture patch by patch.

Patches are a few pixels wide, so they still agree between occluders that break every keypoint's neighbourhood.
"""

from typing import NamedTuple

import cv2
import numpy as np

from cbir.geometry.placement import corners, project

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


def thumbnail(grey: np.ndarray) -> np.ndarray:
    scale = min(1, THUMBNAIL_SIDE / max(grey.shape))
    size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def overlay(own: np.ndarray, other: np.ndarray, to_other: np.ndarray) -> Overlay:
    """Compare thumbnails on the grid of `own`. `to_other` maps shares of its sides to shares of the other's."""
    own_size, other_size = np.array(own.shape[::-1]), np.array(other.shape[::-1])
    area = cv2.contourArea(np.float32(project(to_other, corners(0, 0, 1, 1)) * other_size))
    zoom = float(np.sqrt(max(area, 1) / own.size))
    # Both at the resolution of the coarser, as the other has no finer detail to agree with.
    own_size, other_size = (
        np.maximum(np.rint(size * min(1, factor)), 1).astype(int)
        for size, factor in ((own_size, zoom), (other_size, 1 / zoom))
    )
    own, other = (
        cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        for pixels, size in ((own, own_size), (other, other_size))
    )
    warp = _from_shares(other_size) @ to_other @ np.linalg.inv(_from_shares(own_size))
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    seen = cv2.warpPerspective(other, warp, own_size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpPerspective(np.ones_like(other), warp, own_size, flags=flags) > 0.5

    ours, theirs = (pixels - cv2.blur(pixels, (3, 3)) for pixels in (own, seen))
    own_power, their_power = cv2.blur(ours * ours, _PATCH), cv2.blur(theirs * theirs, _PATCH)
    correlation = cv2.blur(ours * theirs, _PATCH) / np.sqrt(
        np.maximum(own_power, _FLAT) * np.maximum(their_power, _FLAT)
    )
    agreement = np.sign(correlation) * (np.abs(correlation) > _CORRELATED)
    return Overlay(covered, np.maximum(own_power, their_power) > _FLAT, agreement)


def _from_shares(size: np.ndarray) -> np.ndarray:
    """To OpenCV's coordinates, where the first pixel's centre is 0."""
    return np.array([[size[0], 0, -0.5], [0, size[1], -0.5], [0, 0, 1]])
