"""Aligning two pictures under an affine map, and how far they overlap. Transforms are in shares of their sides."""

from contextlib import suppress

import cv2
import numpy as np

from cbir.geometry.placement import project
from cbir.geometry.warping import UNIT_SQUARE, Aligned, between_pixels, shrunk, size_of, to_pixels, warped

_REFINING_SIDE = 128
_REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 25, 1e-4)


def area_of(polygon: np.ndarray) -> float:
    return float(cv2.contourArea(polygon.astype(np.float32))) if len(polygon) else 0.0


def clipped(polygon: np.ndarray, point: np.ndarray, inward: np.ndarray) -> np.ndarray:
    """The part of a convex polygon on one side of a line. OpenCV's clipping fails where edges coincide."""
    depths, kept = (polygon - point) @ inward, []
    for at, depth in enumerate(depths):
        if depth * depths[at - 1] < 0:
            kept.append(polygon[at] + (polygon[at - 1] - polygon[at]) * depth / (depth - depths[at - 1]))
        if depth >= 0:
            kept.append(polygon[at])
    return np.array(kept).reshape(-1, 2)


def overlap_of(to_other: np.ndarray) -> float:
    """The share of the other picture that the own one covers."""
    polygon = project(to_other, UNIT_SQUARE)
    for corner, inward in zip(UNIT_SQUARE, np.roll(UNIT_SQUARE, -1, axis=0) - UNIT_SQUARE, strict=True):
        polygon = clipped(polygon, corner, inward)
    return area_of(polygon)


def align(own: np.ndarray, other: np.ndarray, to_other: np.ndarray, most: int | None = None) -> Aligned:
    """On the grid of `own`, at the resolution of the coarser picture and with at most `most` pixels to a side."""
    own, other = _resampled(own, other, to_other, most)
    return warped(own, other, to_other, perspective=False)


def refined(own: np.ndarray, other: np.ndarray, to_other: np.ndarray) -> np.ndarray | None:
    """The affine map nearby under which two grey pictures correlate best (Evangelidis and Psarakis 2008)."""
    own, other = _resampled(own, other, to_other, _REFINING_SIDE)
    warp = between_pixels(own, other, to_other)
    with suppress(cv2.error):  # it does not converge on unrelated pictures
        warp[:2] = cv2.findTransformECC(own, other, np.float32(warp[:2]), cv2.MOTION_AFFINE, _REFINING, None, 3)[1]
        found = np.linalg.inv(to_pixels(other)) @ warp @ to_pixels(own)
        return found if 0.5 < np.linalg.det(found) / np.linalg.det(to_other) < 2 else None
    return None


def _resampled(own: np.ndarray, other: np.ndarray, to_other: np.ndarray, most: int | None) -> tuple[np.ndarray, ...]:
    # How many of the other's pixels one own pixel spans, along each own axis.
    spans = np.maximum(np.linalg.norm(size_of(other)[:, None] * to_other[:2, :2], axis=0) / size_of(own), 1e-6)
    factors = np.minimum(spans, min(1, (most or np.inf) / max(own.shape[:2])))
    own = _reduced(own, factors)
    steps = np.linalg.norm(size_of(other)[:, None] * to_other[:2, :2] / size_of(own), axis=1)
    return own, _reduced(other, 1 / np.maximum(steps, 1))


def _reduced(pixels: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return shrunk(pixels, 1 if factors.min() > 0.9 else factors)
