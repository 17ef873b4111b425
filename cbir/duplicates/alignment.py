"""Image registration: aligning two pictures to a fraction of a pixel, from coarse to fine.

A transform maps shares of one picture's sides to shares of the other's.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from cbir.duplicates.lucas_kanade import refine_warp
from cbir.duplicates.parameters import PARAMETERS
from cbir.geometry.placement import corners, project
from cbir.kernels import kernel

Box = tuple[float, ...]  # left, top, right and bottom, in shares of a picture's sides

_FIRST_LEVEL_SIDE, _COARSEST_LEVEL_SIDE, _MIN_SIDE = 44, 14, 8  # pixels on the short side of the pyramid's levels
_ON_GRID = 0.08  # pixels by which two grids may differ and still count as one
_SMOOTHING = np.array([0.25, 0.5, 0.25], np.float32)


class Alignment(NamedTuple):
    to_other: np.ndarray
    on_grid: bool  # their pixels coincide, so neither is resampled
    broad_mismatch: float  # the least at any level of a pyramid
    discord: float  # likewise
    mismatch: float  # these four are as `refine_warp` gives them at `level`
    drift: float
    softness: float
    tilt: float
    level: int  # the finest at which neither has much more detail than the other
    finest_softness: float  # at the finest level that was tried
    own: np.ndarray  # RGB, cut to the common part
    corner: tuple[int, int]  # of that cut
    other: np.ndarray  # RGB, reduced to about that scale
    warp: np.ndarray  # between the pixels of those two

    def laid(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the other picture on the grid of the own, and a mask of where it reaches."""
        warp, size, back = self.warp[:2], self.own.shape[1::-1], cv2.WARP_INVERSE_MAP
        sampling = cv2.INTER_NEAREST if self.on_grid else cv2.INTER_CUBIC
        seen = cv2.warpAffine(self.other, warp, size, None, back | sampling, cv2.BORDER_REPLICATE)
        return seen, cv2.warpAffine(np.ones(self.other.shape[:2], np.uint8), warp, size, None, back)


@kernel
def overlap_of(to_other: np.ndarray) -> float:
    """Return the share of the other picture that the own one covers. OpenCV's clipping fails where edges coincide."""
    polygon, kept, count = np.empty((16, 2)), np.empty((16, 2)), 4
    for corner in range(4):
        x, y = (corner + 1) // 2 % 2, corner // 2
        for axis in range(2):
            polygon[corner, axis] = to_other[axis, 0] * x + to_other[axis, 1] * y + to_other[axis, 2]
    for edge in range(4):
        limit, sign, filled = edge // 2, 1 - edge // 2 * 2, 0
        for at in range(count):
            before = (at - 1) % count
            depth, earlier = sign * (polygon[at, edge % 2] - limit), sign * (polygon[before, edge % 2] - limit)
            for share, needed in ((depth / (depth - earlier), depth * earlier < 0), (0.0, depth >= 0)):
                for axis in range(2 * needed):
                    kept[filled, axis] = polygon[at, axis] + (share * (polygon[before, axis] - polygon[at, axis]))
                filled += needed
        polygon, kept, count = kept, polygon, filled
    area = 0.0
    for at in range(count):
        area += polygon[at, 0] * polygon[(at + 1) % count, 1] - polygon[at, 1] * polygon[(at + 1) % count, 0]
    return abs(area) / 2


def inverse(transform: np.ndarray) -> np.ndarray:
    """Invert an affine transform, in a fraction of numpy's time."""
    (a, b, c), (d, e, f) = transform[:2].tolist()
    area = a * e - b * d or 1e-30
    return np.array([[e, -b, b * f - c * e], [-d, a, c * d - a * f], [0, 0, area]]) / area


def area_scale(transform: np.ndarray) -> float:
    """Return the factor by which a transform scales areas, which is negative if it mirrors."""
    return float(transform[0, 0] * transform[1, 1] - transform[0, 1] * transform[1, 0])


def transformed_box(box: Box, transform: np.ndarray) -> Box:
    """Return the box around a transformed box, cut to the picture."""
    left, top, right, bottom = box
    points = project(transform, corners(left, top, right - left, bottom - top)).clip(0, 1)
    return (*points.min(axis=0).tolist(), *points.max(axis=0).tolist())


def to_pixels(pixels: np.ndarray) -> np.ndarray:
    """Return the transform from shares to OpenCV's coordinates, where the first pixel's centre is 0."""
    return np.array([[pixels.shape[1], 0, -0.5], [0, pixels.shape[0], -0.5], [0, 0, 1]])


def grey_of(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def align(own: np.ndarray, other: np.ndarray, guess: np.ndarray, fixed: bool = False) -> Alignment | None:
    """Refine a rough transform between two RGB pictures, unless it is `fixed`. `own` has the coarser pixels."""
    (a, b, c), (d, e, f) = (to_pixels(own) @ inverse(guess))[:2].tolist()
    left, right = max(0, math.floor(c + min(a, 0) + min(b, 0))), math.ceil(c + max(a, 0) + max(b, 0)) + 1
    top, bottom = max(0, math.floor(f + min(d, 0) + min(e, 0))), math.ceil(f + max(d, 0) + max(e, 0)) + 1
    cut = own[top : max(bottom, 0), left : max(right, 0)]
    size = round(math.hypot(a, d)), round(math.hypot(b, e))  # of `other`, in own pixels
    if min(*cut.shape[:2], *size, *other.shape[:2]) < _MIN_SIDE:
        return None
    shape = other.shape
    if size[0] < 0.85 * other.shape[1] or size[1] < 0.85 * other.shape[0]:
        other = cv2.resize(other, np.minimum(size, other.shape[1::-1]), interpolation=cv2.INTER_AREA)
    to_cut = to_pixels(own) - [[0, 0, left], [0, 0, top], [0, 0, 0]]
    warp = to_pixels(other) @ guess @ inverse(to_cut)
    levels = [[cv2.sepFilter2D(grey_of(rgb), cv2.CV_32F, _SMOOTHING, _SMOOTHING) for rgb in (cut, other)]]
    while min(*levels[-1][0].shape, *levels[-1][1].shape) >= 2 * _FIRST_LEVEL_SIDE:
        levels.append([cv2.pyrDown(grey) for grey in levels[-1]])
    fit = _fitted(levels[-1], len(levels) - 1, warp, 1 if fixed else 8)
    if fit.mismatch > PARAMETERS.good_mismatch and fit.drift > PARAMETERS.settled_drift and not fixed:
        fit = min(fit, _fitted_from_coarser(levels[-1], fit.level, warp), key=lambda each: each.mismatch)
        if fit.mismatch > PARAMETERS.max_mismatch:
            return None
    least, discord, softness = fit.mismatch, fit.discord, fit.softness
    while fit.level and (fit.drift < PARAMETERS.max_drift or fixed):
        finer = _fitted(levels[fit.level - 1], fit.level - 1, fit.warp, 3)
        if abs(softness := finer.softness) > PARAMETERS.max_softness:
            break
        fit, least, discord = finer, min(least, finer.mismatch), min(discord, finer.discord)
    if least > PARAMETERS.max_mismatch and not fixed:
        return None
    warp, found = warp if fixed else fit.warp, fit[1:-1]
    whole, reach = np.rint(warp[:2]), (cut.shape[1], cut.shape[0], 1)
    if on_grid := bool((np.abs(warp[:2] - whole) @ reach).max() < _ON_GRID) and other.shape == shape:
        warp[:2] = whole
    return Alignment(
        inverse(to_pixels(other)) @ warp @ to_cut,
        on_grid,
        least,
        discord,
        *found,
        softness,
        cut,
        (left, top),
        other,
        warp,
    )


class _Fit(NamedTuple):
    warp: np.ndarray  # at the finest level
    mismatch: float
    drift: float
    softness: float
    tilt: float
    level: int
    discord: float


def _fitted(greys: list[np.ndarray], level: int, warp: np.ndarray, steps: int) -> _Fit:
    trial = warp.copy()
    trial[:2, 2] /= 2**level
    mismatch, drift, softness, tilt, discord = refine_warp(
        greys[0], greys[1], trial, steps, min(0.2, max(greys[0].shape) / 800)
    )
    trial[:2, 2] *= 2**level
    sound = 0.5 < area_scale(trial) / area_scale(warp) < 2 and math.isfinite(trial[0, 2] + trial[1, 2])
    return _Fit(trial, mismatch, drift, softness, tilt, level, discord) if sound else _Fit(warp, 9, 9, 0, 0, level, 1)


def _fitted_from_coarser(greys: list[np.ndarray], level: int, warp: np.ndarray) -> _Fit:
    """Fit a guess that is some pixels off. This is not tried first, as a bold caption rules so small a picture."""
    if min(*greys[0].shape, *greys[1].shape) >= 2 * _COARSEST_LEVEL_SIDE:
        fit = _fitted([cv2.pyrDown(grey) for grey in greys], level + 1, warp, 8)
        if fit.mismatch > PARAMETERS.max_coarse_mismatch:
            return fit._replace(mismatch=9)
        warp = fit.warp
    return _fitted(greys, level, warp, 8)
