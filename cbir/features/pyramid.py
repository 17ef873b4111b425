"""The Gaussian scale space (Lindeberg 1998; Lowe 2004), sampled alike from the left and from the right."""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from cbir.features.parameters import EXTRACTION
from cbir.features.simd import LANES
from cbir.parallel import on_demand

LEVELS = 3  # for each doubling of the blur
DEPTH = LEVELS + 3  # levels in an octave: their differences can then peak at `LEVELS` scales
_CAMERA_BLUR = 0.5  # assumed in any picture, in its pixels
_SMALLEST_SIDE = 12  # of an octave


class Octave(NamedTuple):
    """The levels of a pyramid that have one resolution."""

    levels: np.ndarray  # (DEPTH, height, width)
    blurs: np.ndarray  # of each level, in this octave's pixels
    step: float  # picture pixels between samples
    origin: tuple[float, float]  # x and y of the first sample in the picture


class Pyramid:
    """The Gaussian pyramid of an 8-bit picture, grey or RGB, with values from 0 to 1. It is built when first read.

    Detection, orientation and description share it. There is at least one octave.
    """

    def __init__(
        self,
        pixels: np.ndarray,
        first_blur: float = EXTRACTION.first_blur,
        doubled: bool = False,
        dtype: type = np.float32,
    ) -> None:
        self.pixels, self.first_blur, self._doubled, self._dtype = pixels, first_blur, doubled, dtype
        self.grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)

    @property
    def flat(self) -> np.ndarray:
        """All levels end to end, then enough padding for a kernel to read a row and some lanes too far."""
        return self._built[0]

    @property
    def octaves(self) -> list[Octave]:
        return self._built[1]

    @on_demand
    def layout(self) -> np.ndarray:
        """The octaves as a kernel takes them: rows of height, width, step and origin."""
        return np.array([(*octave.levels.shape[1:], octave.step, *octave.origin) for octave in self.octaves])

    def negative(self) -> "Pyramid":
        """Return the pyramid of the picture's negative. Blurring is linear, so that need not be done again."""
        other, flat, at = Pyramid(255 - self.pixels, self.first_blur, self._doubled, self._dtype), 1 - self.flat, 0
        octaves = [
            octave._replace(levels=flat[at : (at := at + octave.levels.size)].reshape(octave.levels.shape))
            for octave in self.octaves
        ]
        other._built = flat, octaves
        return other

    @on_demand
    def _built(self) -> tuple[np.ndarray, list[Octave]]:
        base, step, origin, blur = np.multiply(self.grey, 1 / 255, dtype=self._dtype), 1.0, (0.5, 0.5), _CAMERA_BLUR
        if self._doubled:
            base, step, origin, blur = cv2.resize(base, None, fx=2, fy=2), 0.5, (0.25, 0.25), 2 * _CAMERA_BLUR
        shapes = [base.shape]
        while min(shapes[-1]) >= 2 * _SMALLEST_SIDE:
            shapes.append(tuple((side + 1) // 2 for side in shapes[-1]))
        flat: np.ndarray = np.empty(DEPTH * sum(map(math.prod, shapes)) + base.shape[1] + 2 * LANES, self._dtype)
        blurs, octaves, at = self.first_blur * 2 ** (np.arange(DEPTH) / LEVELS), list[Octave](), 0
        for height, width in shapes:
            levels = flat[at : (at := at + DEPTH * height * width)].reshape(DEPTH, height, width)
            if octaves:
                shifts = _halve(octaves[-1].levels[LEVELS], levels[0])
                origin, step = (origin[0] + shifts[0] * step, origin[1] + shifts[1] * step), 2 * step
            else:
                _blur(base, blur, blurs[0], levels[0])
            for level in range(1, DEPTH):
                _blur(levels[level - 1], blurs[level - 1], blurs[level], levels[level])
            octaves.append(Octave(levels, blurs, step, origin))
        flat[at:] = 0
        return flat, octaves


@cache
def _taps(blur: float, wanted: float) -> np.ndarray:
    """Return the Gaussian kernel that takes an image from one blur to another."""
    added = math.sqrt(wanted**2 - blur**2)
    return cv2.getGaussianKernel(2 * math.ceil(3 * added) + 1, added)


def _blur(source: np.ndarray, blur: float, wanted: float, target: np.ndarray) -> None:
    cv2.sepFilter2D(source, -1, _taps(blur, wanted), _taps(blur, wanted), target)


def _halve(level: np.ndarray, target: np.ndarray) -> tuple[float, float]:
    """Downsample a level by two into `target`, and return how far that moves the first sample.

    Taking every other sample of an odd side keeps both ends. Of an even side it would not, so pairs are averaged.
    """
    down, across = (1 - side % 2 for side in level.shape)
    rows = level[::2] + level[down::2]
    np.add(rows[:, ::2], rows[:, across::2], target)
    target *= 0.25
    return across / 2, down / 2
