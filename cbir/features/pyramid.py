"""A Gaussian scale space whose sampling is the same from left and right (Lindeberg 1998; Lowe 2004)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

LEVELS = 3  # to a doubling of the blur
CAMERA_BLUR = 0.5  # assumed in any picture, in its pixels
_SMALLEST_SIDE = 12


class Octave(NamedTuple):
    levels: np.ndarray  # (levels, height, width)
    blurs: np.ndarray  # of each level, in this octave's pixels
    step: float  # picture pixels between samples
    origin: tuple[float, float]  # x and y of the first sample in the picture


def octaves(
    grey: np.ndarray, first_blur: float, extra: int, doubled: bool = False, dtype: type = np.float32
) -> Iterator[Octave]:
    """Octaves of `LEVELS + extra` levels, with grey values from 0 to 1. There is at least one."""
    base, step, origin, blur = grey.astype(dtype) / 255, 1.0, (0.5, 0.5), CAMERA_BLUR
    if doubled:
        base, step, origin, blur = cv2.resize(base, None, fx=2, fy=2), 0.5, (0.25, 0.25), 2 * CAMERA_BLUR
    blurs = first_blur * 2 ** (np.arange(LEVELS + extra) / LEVELS)
    while True:
        levels: np.ndarray = np.empty((len(blurs), *base.shape), dtype)
        for level, wanted in zip(levels, blurs, strict=True):
            added = math.sqrt(max(wanted**2 - blur**2, 1e-4))
            base, blur = cv2.GaussianBlur(base, (2 * math.ceil(3 * added) + 1,) * 2, added, level), wanted
        yield Octave(levels, blurs, step, origin)
        if min(base.shape) < 2 * _SMALLEST_SIDE:
            return
        base, shifts = _halved(levels[LEVELS])
        origin, step, blur = (origin[0] + shifts[0] * step, origin[1] + shifts[1] * step), 2 * step, first_blur


def _halved(level: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
    """Every other sample of an odd side keeps both ends; of an even side it would not, so pairs are averaged."""
    height, width = level.shape
    level = level[::2] if height % 2 else (level[::2] + level[1::2]) / 2
    level = level[:, ::2] if width % 2 else (level[:, ::2] + level[:, 1::2]) / 2
    return np.ascontiguousarray(level), (0 if width % 2 else 0.5, 0 if height % 2 else 0.5)
