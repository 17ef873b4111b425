"""Telling what was laid on both pictures, such as a watermark, a timestamp or a border, from what they show.

Such a thing is placed by each picture's frame, and the pictures under it do not agree.
"""

import math
from functools import partial

import numpy as np

from cbir.features.table import POSITION_STEPS, STEPS_PER_OCTAVE
from cbir.geometry.consensus import scale_of
from cbir.geometry.matching import HIT_X, HIT_Y, QUERY_X, QUERY_Y, REPEATED
from cbir.kernels import kernel, places_where

_ANCHORED = 0.03  # of each side
_RIM = (-0.5 - 0.5j, -0.5j, 0.5 - 0.5j, -0.5 + 0j, 0.5 + 0j, -0.5 + 0.5j, 0.5j, 0.5 + 0.5j)
_SQUARE = math.radians(4)
_LARGEST = 100  # keypoints
_SAME_PLACE, _SAME_SIZE = 0.35, 1.3  # of a keypoint's size
_SAME_PICTURE = 0.3  # a copy repeats half or more of the largest keypoints, and two photos under one mark under a fifth
_INNER, _FEW = 0.35, 0.15  # of each side from the centre, and the most of a border's inliers that lie within that
_BROAD = 0.11  # of the frame: the deviation across their long axis, which for a line of text is under 0.05
_PATTERN = 0.3  # of a tiled mark's inliers are repeated, or more
_LOOSE = 3.75  # pixels: the best quarter of the inliers are about so far off in two views, and exact in two drawings
_MARK_REACH = 3.5  # sizes: as far as a descriptor sees
_MARK_SIZES = 1.5  # times the mean of its keypoints


@kernel
def is_anchored(columns: np.ndarray, inliers: np.ndarray, affine: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the map keeps a point at its place in the frame: the centre or, if the pictures lie square to each
    other, the inliers' own middle, a corner or a mid-edge.
    """
    count, x, y = 0, 0.0, 0.0
    for at in range(len(inliers)):
        if inliers[at]:
            count, x, y = count + 1, x + columns[QUERY_X, at], y + columns[QUERY_Y, at]
    middle = complex(x / count / sizes[0] - 0.5, y / count / sizes[1] - 0.5)
    if _keeps(affine, sizes, 0j, 1 + 0j):
        return True
    # A strip leaves the map free across itself, so either axis may show the turn.
    for angle in (math.atan2(affine[1, 0], affine[0, 0]), math.atan2(-affine[0, 1], affine[1, 1])):
        square = round(angle / (math.pi / 2)) * math.pi / 2
        if abs(angle - square) <= _SQUARE:
            for point in (middle, *_RIM):
                if _keeps(affine, sizes, point, complex(math.cos(square), math.sin(square))):
                    return True
    return False


@kernel
def _keeps(affine: np.ndarray, sizes: np.ndarray, point: complex, turn: complex) -> bool:
    """`point` is in shares of the sides, from the centre."""
    x, y = (point.real + 0.5) * sizes[0], (point.imag + 0.5) * sizes[1]
    across = (affine[0, 0] * x + affine[0, 1] * y + affine[0, 2]) / sizes[2] - 0.5
    down = (affine[1, 0] * x + affine[1, 1] * y + affine[1, 2]) / sizes[3] - 0.5
    return abs(complex(across, down) - point * turn) <= _ANCHORED


def is_laid_on(
    inliers: np.ndarray, affine: np.ndarray, sizes: np.ndarray, keypoints: tuple[np.ndarray, np.ndarray], opposite: bool
) -> bool:
    """Whether the inliers of an anchored map look drawn on both pictures. `keypoints` is both ones'."""
    same = partial(_same_picture, affine, sizes, *keypoints, opposite)
    shares = inliers[QUERY_X : QUERY_Y + 1] / sizes[:2, None] - 0.5
    inner = shares[:, (np.abs(shares) < _INNER).all(axis=0)]
    if inner.shape[1] < max(_FEW * shares.shape[1], 2):
        return same() < 1
    if np.linalg.eigvalsh(np.cov(inner))[0] > _BROAD**2 and inliers[REPEATED].mean() < _PATTERN:
        return False  # the picture itself, seen past something such as a fence
    errors = np.hypot(*(affine[:, :2] @ inliers[QUERY_X : QUERY_Y + 1] + affine[:, 2:] - inliers[HIT_X : HIT_Y + 1]))
    looseness = np.sort(errors)[len(errors) // 4] / _LOOSE
    return bool(looseness < 1 and looseness + same() < 1)


@kernel
def _same_picture(affine: np.ndarray, sizes: np.ndarray, ours: np.ndarray, theirs: np.ndarray, opposite: bool) -> float:
    """From 1 if the pictures themselves agree, going by their largest keypoints, which see past a fine mark.

    The lower of their two shares counts, as a plain sky has no keypoints but the mark's.
    """
    own, other = _unpacked(ours, sizes[0], sizes[1], False), _unpacked(theirs, sizes[2], sizes[3], opposite)
    (a, b, c), (d, e, f) = affine
    own[0], own[1], own[2] = a * own[0] + b * own[1] + c, d * own[0] + e * own[1] + f, own[2] * scale_of(affine)
    x, y = (
        (e * (other[0] - c) - b * (other[1] - f)) / (a * e - b * d),
        (a * (other[1] - f) - d * (other[0] - c)) / (a * e - b * d),
    )
    own_seen = (own[0] >= 0) & (own[0] <= sizes[2]) & (own[1] >= 0) & (own[1] <= sizes[3])
    other_seen = (x >= 0) & (x <= sizes[0]) & (y >= 0) & (y <= sizes[1])
    return min(_share_in(own, own_seen, other), _share_in(other, other_seen, own)) / _SAME_PICTURE


@kernel
def _unpacked(packed: np.ndarray, width: float, height: float, mirrored: bool) -> np.ndarray:
    places = np.empty((3, len(packed)), np.float32)
    for at in range(len(packed)):
        places[0, at] = abs(mirrored - packed[at, 0] / POSITION_STEPS) * width
        places[1, at] = packed[at, 1] / POSITION_STEPS * height
        places[2, at] = np.exp2(np.float32(packed[at, 2] / STEPS_PER_OCTAVE))
    return places


@kernel
def _share_in(own: np.ndarray, seen: np.ndarray, other: np.ndarray) -> float:
    least, finest = 64.0, min(other[2])  # a reduced copy has lost the finest keypoints
    while least > finest and sum(seen & (own[2] >= least)) < _LARGEST:
        least /= 1.1
    count = repeated = 0
    for at in places_where(seen & (own[2] >= least)):
        x, y, size, found = own[0, at], own[1, at], own[2, at], False
        reach, smallest, largest = (
            np.float32(_SAME_PLACE * size) ** 2,
            np.float32(size / _SAME_SIZE),
            np.float32(size * _SAME_SIZE),
        )
        for to in range(other.shape[1]):
            close = (other[0, to] - x) ** 2 + (other[1, to] - y) ** 2 <= reach
            found |= close & (other[2, to] >= smallest) & (other[2, to] <= largest)
        count, repeated = count + 1, repeated + found
    return repeated / max(count, min(_LARGEST, own.shape[1]) / 2)  # a corner says little


def sees_overlay(x: np.ndarray, y: np.ndarray, mark: np.ndarray) -> np.ndarray:
    """As `sees`, but a few very large keypoints on the overlay do not take the picture with them."""
    capped = mark.copy()
    capped[2] = np.minimum(mark[2], _MARK_SIZES * np.exp(np.log(mark[2]).mean()))
    return sees(x, y, capped)


@kernel
def sees(x: np.ndarray, y: np.ndarray, mark: np.ndarray) -> np.ndarray:
    """Which keypoints see a mark, which is given as the rows x, y and size of the keypoints on it."""
    seeing = np.zeros(len(x), np.bool_)
    for on in range(mark.shape[1]):
        own_x, own_y, reach = mark[0, on], mark[1, on], np.float32(_MARK_REACH) * mark[2, on]
        for at in range(len(x)):
            seeing[at] |= (x[at] - own_x) ** 2 + (y[at] - own_y) ** 2 <= reach**2
    return seeing
