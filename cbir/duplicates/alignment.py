"""Laying one picture exactly on another. A transform maps shares of one picture's sides to shares of the other's."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from cbir.duplicates.motion import settle
from cbir.kernels import kernel

_START, _COARSEST = 44, 14  # pixels on the short side of the pyramid's levels
_SMALLEST = 8
_FITS, _HOPELESS, _FAR = 0.25, 0.55, 0.8  # mismatches
_STILL = 0.02  # pixels of drift: with less, the guess was right, however much differs
_ADRIFT = 0.2  # pixels: with more, finer levels are not worth a look
_SOFT = 0.45  # a difference in blur beyond which the next coarser level is compared
_ON_GRID = 0.08  # pixels
_SMOOTHING = np.array([0.25, 0.5, 0.25], np.float32)


class Alignment(NamedTuple):
    to_other: np.ndarray
    on_grid: bool  # their pixels coincide, so neither is resampled
    broad_mismatch: float  # the least at any level of a pyramid
    discord: float  # likewise
    mismatch: float  # these four are as `settle` gives them at `level`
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
        """The other picture on the grid of the own, and a mask of where it reaches."""
        warp, size, back = self.warp[:2], self.own.shape[1::-1], cv2.WARP_INVERSE_MAP
        sampling = cv2.INTER_NEAREST if self.on_grid else cv2.INTER_CUBIC
        seen = cv2.warpAffine(self.other, warp, size, None, back | sampling, cv2.BORDER_REPLICATE)
        return seen, cv2.warpAffine(np.ones(self.other.shape[:2], np.uint8), warp, size, None, back)


@kernel
def overlap_of(to_other: np.ndarray) -> float:
    """The share of the other picture that the own one covers. OpenCV's clipping fails where edges coincide."""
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
    """Of an affine map, in a fraction of numpy's time."""
    (a, b, c), (d, e, f) = transform[:2].tolist()
    area = a * e - b * d or 1e-30
    return np.array([[e, -b, b * f - c * e], [-d, a, c * d - a * f], [0, 0, area]]) / area


def area_scale(transform: np.ndarray) -> float:
    """Negative if it mirrors."""
    return float(transform[0, 0] * transform[1, 1] - transform[0, 1] * transform[1, 0])


def to_pixels(pixels: np.ndarray) -> np.ndarray:
    """From shares to OpenCV's coordinates, where the first pixel's centre is 0."""
    return np.array([[pixels.shape[1], 0, -0.5], [0, pixels.shape[0], -0.5], [0, 0, 1]])


def grey_of(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def align(own: np.ndarray, other: np.ndarray, guess: np.ndarray, fixed: bool = False) -> Alignment | None:
    """From about the right transform, unless that is `fixed`. `own` is the RGB picture with the coarser pixels."""
    (a, b, c), (d, e, f) = (to_pixels(own) @ inverse(guess))[:2].tolist()
    left, right = max(0, math.floor(c + min(a, 0) + min(b, 0))), math.ceil(c + max(a, 0) + max(b, 0)) + 1
    top, bottom = max(0, math.floor(f + min(d, 0) + min(e, 0))), math.ceil(f + max(d, 0) + max(e, 0)) + 1
    cut = own[top : max(bottom, 0), left : max(right, 0)]
    size = round(math.hypot(a, d)), round(math.hypot(b, e))  # of `other`, in own pixels
    if min(*cut.shape[:2], *size, *other.shape[:2]) < _SMALLEST:
        return None
    shape = other.shape
    if size[0] < 0.85 * other.shape[1] or size[1] < 0.85 * other.shape[0]:
        other = cv2.resize(other, np.minimum(size, other.shape[1::-1]), interpolation=cv2.INTER_AREA)
    to_cut = to_pixels(own) - [[0, 0, left], [0, 0, top], [0, 0, 0]]
    warp = to_pixels(other) @ guess @ inverse(to_cut)
    levels = [[cv2.sepFilter2D(grey_of(rgb), cv2.CV_32F, _SMOOTHING, _SMOOTHING) for rgb in (cut, other)]]
    while min(*levels[-1][0].shape, *levels[-1][1].shape) >= 2 * _START:
        levels.append([cv2.pyrDown(grey) for grey in levels[-1]])
    fit = _fitted(levels[-1], len(levels) - 1, warp, 1 if fixed else 8)
    if fit.mismatch > _FITS and fit.drift > _STILL and not fixed:
        fit = min(fit, _from_afar(levels[-1], fit.level, warp), key=lambda each: each.mismatch)
        if fit.mismatch > _HOPELESS:
            return None
    least, discord, softness = fit.mismatch, fit.discord, fit.softness
    while fit.level and (fit.drift < _ADRIFT or fixed):
        finer = _fitted(levels[fit.level - 1], fit.level - 1, fit.warp, 3)
        if abs(softness := finer.softness) > _SOFT:
            break
        fit, least, discord = finer, min(least, finer.mismatch), min(discord, finer.discord)
    if least > _HOPELESS and not fixed:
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
    mismatch, drift, softness, tilt, discord = settle(
        greys[0], greys[1], trial, steps, min(0.2, max(greys[0].shape) / 800)
    )
    trial[:2, 2] *= 2**level
    sound = 0.5 < area_scale(trial) / area_scale(warp) < 2 and math.isfinite(trial[0, 2] + trial[1, 2])
    return _Fit(trial, mismatch, drift, softness, tilt, level, discord) if sound else _Fit(warp, 9, 9, 0, 0, level, 1)


def _from_afar(greys: list[np.ndarray], level: int, warp: np.ndarray) -> _Fit:
    """For a guess that is some pixels off. This is not tried first, as a bold caption rules so small a picture."""
    if min(*greys[0].shape, *greys[1].shape) >= 2 * _COARSEST:
        fit = _fitted([cv2.pyrDown(grey) for grey in greys], level + 1, warp, 8)
        if fit.mismatch > _FAR:
            return fit._replace(mismatch=9)
        warp = fit.warp
    return _fitted(greys, level, warp, 8)
