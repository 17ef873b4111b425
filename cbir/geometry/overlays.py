"""Overlay suppression: recognising a watermark, timestamp or border that two unrelated pictures share.

Two photos with the same watermark match on it. We recognise that case because the transform leaves the mark at the same
place in the frame, while the rest of the two pictures disagrees. A real thing can have the same place in two pictures
too, so this module only gathers the evidence, and a fitted model decides.
"""

import math
from typing import NamedTuple

import numpy as np

from cbir.features.table import POSITION_STEPS, STEPS_PER_OCTAVE
from cbir.geometry.matching import QUERY_X, QUERY_Y, REPEATED, WEIGHT
from cbir.geometry.ransac import covariance, errors_of, largest, median, scale_of
from cbir.kernels import kernel, true_indices

# The corners and mid-edges of a frame, from its centre, in shares of its sides.
_RIM = (-0.5 - 0.5j, -0.5j, 0.5 - 0.5j, -0.5 + 0j, 0.5 + 0j, -0.5 + 0.5j, 0.5j, 0.5 + 0.5j)


class OverlayParameters(NamedTuple):
    max_shift: float = 0.03  # the share of a side by which an overlay may move in the frame
    max_tilt: float = math.radians(4)  # pictures lie square to each other within this angle
    max_zoom: float = 3.0  # a mark's size relative to the frame differs by less than this; a crop's need not
    max_same_picture: float = 0.35  # pictures that share more of their largest keypoints are one picture
    min_effective_inliers: float = 1.5  # a weaker transform is not worth testing
    min_share_of_best: float = 0.3  # nor is one with less than this share of the best transform's support
    max_overlays: int = 5  # in one pair of pictures
    compared_keypoints: int = 100  # the largest of each picture, which see past a fine mark
    same_position: float = 0.35  # in keypoint sizes
    same_size_ratio: float = 1.3
    rim: float = 0.04  # the share of a side that printers leave blank, and where programs put their stamps
    inner_extent: float = 0.35  # the middle of a frame, from its centre, as a share of each side
    reach: float = 3.5  # in keypoint sizes: as far as a descriptor sees
    max_size_ratio: float = 1.5  # an overlay's keypoints count as at most this many times their mean size


@kernel
def anchor_shift(matches: np.ndarray, inliers: np.ndarray, affine: np.ndarray, sizes: np.ndarray, tilt: float) -> float:
    """Return the least share of the frame by which the transform moves any anchor point.

    The anchor is the centre or, if the pictures lie square to each other, the inliers' middle, a corner or a mid-edge.
    """
    count, x, y = 0, 0.0, 0.0
    for at in range(len(inliers)):
        if inliers[at]:
            count, x, y = count + 1, x + matches[QUERY_X, at], y + matches[QUERY_Y, at]
    middle = complex(x / count / sizes[0] - 0.5, y / count / sizes[1] - 0.5)
    shift = _shift_of(affine, sizes, 0j, 1 + 0j)
    # A strip of inliers leaves the transform free across the strip, so either axis may show the rotation.
    for angle in (math.atan2(affine[1, 0], affine[0, 0]), math.atan2(-affine[0, 1], affine[1, 1])):
        square = round(angle / (math.pi / 2)) * math.pi / 2
        if abs(angle - square) <= tilt:
            for point in (middle, *_RIM):
                shift = min(shift, _shift_of(affine, sizes, point, complex(math.cos(square), math.sin(square))))
    return shift


@kernel
def _shift_of(affine: np.ndarray, sizes: np.ndarray, point: complex, turn: complex) -> float:
    """Return how far the transform moves `point`, apart from `turn`. Both are in shares of the sides."""
    x, y = (point.real + 0.5) * sizes[0], (point.imag + 0.5) * sizes[1]
    across = (affine[0, 0] * x + affine[0, 1] * y + affine[0, 2]) / sizes[2] - 0.5
    down = (affine[1, 0] * x + affine[1, 1] * y + affine[1, 2]) / sizes[3] - 0.5
    return abs(complex(across, down) - point * turn)


def overlay_evidence(
    inliers: np.ndarray,
    affine: np.ndarray,
    sizes: np.ndarray,
    keypoints: tuple[np.ndarray, np.ndarray],
    opposite: bool,
    parameters: OverlayParameters,
) -> dict[str, float]:
    """Measure what tells an overlay from a real thing at the same place.

    An overlay fits exactly, and is thin, tiled or at the rim. The pictures under it do not share their large keypoints.
    """
    shares = inliers[QUERY_X : QUERY_Y + 1] / sizes[:2, None] - 0.5
    inner = shares.compress((np.abs(shares) < parameters.inner_extent).all(axis=0), axis=1)
    xx, xy, yy = covariance(*inner) if inner.shape[1] > 2 else (0, 0, 0)
    variance = (xx + yy) / 2 - math.hypot((xx - yy) / 2, xy)  # across their long axis
    at_rim = np.abs(shares).max(axis=0) > 0.5 - parameters.rim
    inner_share, repeated = inner.shape[1] / shares.shape[1], float(inliers[REPEATED].mean())
    return {
        "inner_share": inner_share,
        "rim_share": float(inliers[WEIGHT] @ at_rim / inliers[WEIGHT].sum()) ** 2,  # a whole picture has some there too
        "breadth": (breadth := (max(variance, 0) * inner_share) ** 0.25),
        "unrepeated_breadth": breadth * math.sqrt(1 - repeated),  # a tiled mark is broad too
        "repeated": repeated,
        "log_best_error": math.log(median(errors_of(inliers, affine), 0.25) + 0.2),
        "same_picture": _same_picture(affine, sizes, *keypoints, opposite, parameters),
    }


@kernel
def _same_picture(
    affine: np.ndarray,
    sizes: np.ndarray,
    ours: np.ndarray,
    theirs: np.ndarray,
    opposite: bool,
    parameters: OverlayParameters,
) -> float:
    """Return the share of their largest keypoints that the two pictures have in common.

    The lower of the two pictures' shares counts, because a plain sky has no keypoints but the mark's.
    """
    own, other = _circles(ours, sizes[0], sizes[1], False), _circles(theirs, sizes[2], sizes[3], opposite)
    (a, b, c), (d, e, f) = affine
    own[0], own[1], own[2] = a * own[0] + b * own[1] + c, d * own[0] + e * own[1] + f, own[2] * scale_of(affine)
    x = (e * (other[0] - c) - b * (other[1] - f)) / (a * e - b * d)
    y = (a * (other[1] - f) - d * (other[0] - c)) / (a * e - b * d)
    own_seen = (own[0] >= 0) & (own[0] <= sizes[2]) & (own[1] >= 0) & (own[1] <= sizes[3])
    other_seen = (x >= 0) & (x <= sizes[0]) & (y >= 0) & (y <= sizes[1])
    shares = _repeatability(own, own_seen, other, parameters), _repeatability(other, other_seen, own, parameters)
    return min(shares)


@kernel
def _circles(packed: np.ndarray, width: float, height: float, mirrored: bool) -> np.ndarray:
    """Return the rows x, y and size of stored keypoints."""
    circles = np.empty((3, len(packed)), np.float32)
    for at in range(len(packed)):
        circles[0, at] = abs(mirrored - packed[at, 0] / POSITION_STEPS) * width
        circles[1, at] = packed[at, 1] / POSITION_STEPS * height
        circles[2, at] = np.exp2(np.float32(packed[at, 2] / STEPS_PER_OCTAVE))
    return circles


@kernel
def _repeatability(own: np.ndarray, seen: np.ndarray, other: np.ndarray, parameters: OverlayParameters) -> float:
    """Return the share of the largest `seen` keypoints of `own` that `other` has at the same position and size."""
    rows, count, repeated = true_indices(seen & (own[2] >= min(other[2]))), 0, 0  # a reduced copy has lost the finest
    for at in rows[largest(own[2][rows], parameters.compared_keypoints)]:
        x, y, size, found = own[0, at], own[1, at], own[2, at], False
        reach, ratio = np.float32(parameters.same_position * size) ** 2, parameters.same_size_ratio
        low, high = np.float32(size / ratio), np.float32(size * ratio)
        for to in range(other.shape[1]):
            close = (other[0, to] - x) ** 2 + (other[1, to] - y) ** 2 <= reach
            found |= close & (other[2, to] >= low) & (other[2, to] <= high)
        count, repeated = count + 1, repeated + found
    return repeated / max(count, min(parameters.compared_keypoints, own.shape[1]) / 2)  # a corner says little


def on_overlay(x: np.ndarray, y: np.ndarray, overlay: np.ndarray, parameters: OverlayParameters) -> np.ndarray:
    """Say which points lie on an overlay, given as the rows x, y and size of its keypoints.

    The sizes are capped, or a few very large keypoints would take the whole picture with them.
    """
    capped = overlay.copy()
    capped[2] = np.minimum(overlay[2], parameters.max_size_ratio * np.exp(np.log(overlay[2]).mean()))
    return within_reach(x, y, capped, parameters.reach)


@kernel
def within_reach(x: np.ndarray, y: np.ndarray, keypoints: np.ndarray, reach: float) -> np.ndarray:
    """Say which points lie within `reach` sizes of any of `keypoints`, given as the rows x, y and size."""
    reached = np.zeros(len(x), np.bool_)
    for on in range(keypoints.shape[1]):
        own_x, own_y, radius = keypoints[0, on], keypoints[1, on], np.float32(reach) * keypoints[2, on]
        for at in range(len(x)):
            reached[at] |= (x[at] - own_x) ** 2 + (y[at] - own_y) ** 2 <= radius**2
    return reached
