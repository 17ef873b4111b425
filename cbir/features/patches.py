"""Cutting the normalised patches of many keypoints at once."""

from collections.abc import Iterator
from functools import cached_property

import cv2
import numpy as np

from cbir.features.pyramid import LEVELS, Octave, octaves
from cbir.kernels import kernel

BLOCK = 256  # patches at a time, so that their maps stay in the cache
_FIRST_BLUR = 0.8


def axes_of(keypoints: np.ndarray) -> np.ndarray:
    """(n, 2, 2) maps from each patch, in units of its scale (half its size), to offsets in the picture."""
    turn = np.radians(np.nan_to_num(keypoints["angle"]))
    cosine, sine = np.cos(turn), np.sin(turn)
    rotations = np.stack([cosine, -sine, sine, cosine], axis=1).reshape(-1, 2, 2)
    return keypoints["size"][:, None, None] / 2 * shapes_of(keypoints["stretch"], keypoints["shear"]) @ rotations


def shapes_of(stretch: np.ndarray, shear: np.ndarray) -> np.ndarray:
    """The symmetric maps of area 1 from a circle to each ellipse: exp([[stretch, shear], [shear, -stretch]])."""
    length = np.maximum(np.hypot(stretch, shear), 1e-12)
    along, across = np.cosh(length), np.sinh(length) / length
    entries = [along + across * stretch, across * shear, across * shear, along - across * stretch]
    return np.stack(entries, axis=1).reshape(-1, 2, 2)


class Sampler:
    """One picture at many blurs, so that a patch of any size is read without aliasing."""

    def __init__(self, grey: np.ndarray) -> None:
        self.grey = grey

    @cached_property
    def _octaves(self) -> list[Octave]:
        return list(octaves(self.grey, _FIRST_BLUR, extra=1))

    def cut(self, keypoints: np.ndarray, side: int, radius: float, blur: float, mirrored: bool = False) -> np.ndarray:
        """(n, side, side) patches out to `radius`, blurred by about `blur`, both in units of a keypoint's scale.

        A patch's x axis points along its keypoint's angle, so the mirror image's patch is this one upside down.
        """
        axes = axes_of(keypoints) * (2 * radius / side * np.array([1, -1 if mirrored else 1]))
        thinnest = keypoints["size"] / 2 * np.exp(-np.hypot(keypoints["stretch"], keypoints["shear"]) / 2)
        steps = np.rint(LEVELS * np.log2(np.maximum(blur * thinnest / _FIRST_BLUR, 1))).astype(np.int64)
        numbers = np.clip((steps - 1) // LEVELS, 0, len(self._octaves) - 1)
        levels = np.minimum(steps - LEVELS * numbers, LEVELS)
        centres = np.stack([keypoints["x"], keypoints["y"]], axis=1)
        patches = np.empty((len(keypoints), side, side), np.float32)
        for number, octave in enumerate(self._octaves):
            if len(rows := np.flatnonzero(numbers == number)):
                places = np.dstack([axes[rows], centres[rows] - octave.origin]) / octave.step
                _read(octave.levels, levels[rows], places.astype(np.float32), rows, patches)
        return patches


@kernel
def _read(planes: np.ndarray, levels: np.ndarray, places: np.ndarray, rows: np.ndarray, patches: np.ndarray) -> None:
    """Bilinear samples under 2x3 maps. Beyond its border, a picture repeats its edge."""
    side, zero = patches.shape[1], np.float32(0)
    right, bottom, middle = np.float32(planes.shape[2] - 1), np.float32(planes.shape[1] - 1), np.float32(side - 1) / 2
    for at in range(len(rows)):
        plane, place, patch = planes[levels[at]], places[at], patches[rows[at]]
        for row in range(side):
            v = np.float32(row - middle)
            for column in range(side):
                u = np.float32(column - middle)
                x = min(right, max(zero, place[0, 0] * u + place[0, 1] * v + place[0, 2]))
                y = min(bottom, max(zero, place[1, 0] * u + place[1, 1] * v + place[1, 2]))
                left, top = np.uint32(x), np.uint32(y)
                after, under = np.uint32(min(x + 1, right)), np.uint32(min(y + 1, bottom))
                across, down = x - np.float32(left), y - np.float32(top)
                upper = plane[top, left] + across * (plane[top, after] - plane[top, left])
                lower = plane[under, left] + across * (plane[under, after] - plane[under, left])
                patch[row, column] = upper + down * (lower - upper)


def gradients(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Central differences along x and y, for all but the outermost pixels."""
    return patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2], patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]


def grid(side: int) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of a patch's pixels, where its edges are at -1 and 1."""
    y, x = (np.indices((side, side), np.float32) + 0.5) * np.float32(2 / side) - 1
    return x, y


def filter_matrix(side: int, taps: np.ndarray) -> np.ndarray:
    """M, such that M @ patches filters down their columns and patches @ M.T along their rows."""
    return cv2.filter2D(np.eye(side), -1, taps.reshape(-1, 1), borderType=cv2.BORDER_REPLICATE).astype(np.float32)


def smoothing(side: int, blur: float) -> np.ndarray:
    return filter_matrix(side, cv2.getGaussianKernel(2 * int(3 * blur + 1) + 1, blur))


def blocks_of(stored: np.ndarray, side: int) -> Iterator[np.ndarray]:
    """Stored 8-bit patches as a descriptor of this side would have cut them."""
    size = stored.shape[1]
    resizing = cv2.resize(smoothing(size, size / 32), (size, side), interpolation=cv2.INTER_AREA)
    return (
        resizing @ (stored[first : first + BLOCK] / np.float32(255)) @ resizing.T
        for first in range(0, len(stored), BLOCK)
    )
