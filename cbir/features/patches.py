"""Sampling the normalised patches of many keypoints at once, and filtering them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from cbir.features.pyramid import DEPTH, LEVELS, Pyramid
from cbir.features.simd import LANES, bilinear, load, maximum, minimum, store
from cbir.kernels import frozen, kernel

BLOCK = 256  # patches at a time, so that what is computed from them stays in the cache


class PatchSource(NamedTuple):
    """A pyramid and keypoints in it, as a kernel takes them."""

    pixels: np.ndarray  # the pyramid's `flat`
    octaves: np.ndarray  # its `layout`
    keypoints: np.ndarray  # (n, 7) float32: the fields of `KEYPOINT`
    pitch: float  # between samples, in units of a keypoint's scale
    y_sign: float  # -1 for the mirror image's patches
    blur: float  # wanted, in units of a keypoint's scale and of the pyramid's first blur


def patch_axes(keypoints: np.ndarray) -> np.ndarray:
    """Return (n, 2, 2) matrices from each patch, in units of its scale (half its size), to offsets in the picture."""
    turn = np.radians(np.nan_to_num(keypoints["angle"]))
    cosine, sine = np.cos(turn), np.sin(turn)
    rotations = np.stack([cosine, -sine, sine, cosine], axis=1).reshape(-1, 2, 2)
    return keypoints["size"][:, None, None] / 2 * shapes_of(keypoints["stretch"], keypoints["shear"]) @ rotations


def shapes_of(stretch: np.ndarray, shear: np.ndarray) -> np.ndarray:
    """Return the matrices of area 1 from a circle to each ellipse: exp([[stretch, shear], [shear, -stretch]])."""
    length = np.maximum(np.hypot(stretch, shear), 1e-12)
    along, across = np.cosh(length), np.sinh(length) / length
    entries = [along + across * stretch, across * shear, across * shear, along - across * stretch]
    return np.stack(entries, axis=1).reshape(-1, 2, 2)


def patch_source(
    pyramid: Pyramid, keypoints: np.ndarray, side: int, radius: float, blur: float, mirrored: bool = False
) -> PatchSource:
    """Say where patches, as `sample_patches` describes them, are to be sampled.

    A patch's x axis points along its keypoint's angle, so the mirror image's patch is this one upside down.
    """
    columns = frozen(keypoints).view(np.float32).reshape(-1, keypoints.itemsize // 4)
    y_sign = -1.0 if mirrored else 1.0
    return PatchSource(pyramid.flat, pyramid.layout, columns, 2 * radius / side, y_sign, blur / pyramid.first_blur)


@kernel
def sample_blocks(source: PatchSource, first: int, patches: np.ndarray) -> None:
    """Fill (blocks, side, side, LANES) `patches`, from keypoint `first` on. The last one fills up the last block."""
    keypoints = source.keypoints[first : first + len(patches) * LANES]
    planes, grids = _compute_grids(keypoints, source.octaves, source.pitch, source.y_sign, source.blur)
    _sample(source.pixels, planes, grids, patches)


@kernel
def _compute_grids(
    keypoints: np.ndarray, octaves: np.ndarray, pitch: float, y_sign: float, blur: float
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the level whose blur suits each keypoint, and lay its grid of samples over that level.

    A grid's eight rows are the x and y of its centre, of a step along a row, of a step down a column, and of the
    level's last pixel.
    """
    blocks = (len(keypoints) + LANES - 1) // LANES
    planes, grids = np.empty((blocks, 2, LANES), np.int32), np.empty((blocks, 8, LANES), np.float32)
    for at in range(blocks * LANES):
        row, block, lane = min(at, len(keypoints) - 1), at // LANES, at % LANES
        scale, turn = keypoints[row, 2] / 2, np.float32(math.radians(keypoints[row, 4]))
        stretch, shear = keypoints[row, 5], keypoints[row, 6]
        along, across, thinnest = 1.0, 0.0, scale
        if stretch or shear:
            length = math.hypot(stretch, shear)
            along, across, thinnest = math.cosh(length), math.sinh(length) / length, scale * math.exp(-length / 2)
        steps = max(int(LEVELS * math.log2(max(blur * thinnest, 1.0)) + 0.5), 0)
        octave, start = min(max(steps - 1, 0) // LEVELS, len(octaves) - 1), 0.0
        for finer in range(octave):
            start += DEPTH * octaves[finer, 0] * octaves[finer, 1]
        height, width, step = octaves[octave, 0], octaves[octave, 1], octaves[octave, 2]
        planes[block, 0, lane] = start + min(steps - LEVELS * octave, LEVELS) * height * width
        planes[block, 1, lane] = width
        cosine, sine = pitch * scale / step * math.cos(turn), pitch * scale / step * math.sin(turn)
        xx, xy, yy = along + across * stretch, across * shear, along - across * stretch
        grids[block, 0, lane] = (keypoints[row, 0] - octaves[octave, 3]) / step
        grids[block, 1, lane] = (keypoints[row, 1] - octaves[octave, 4]) / step
        grids[block, 2, lane], grids[block, 3, lane] = xx * cosine + xy * sine, xy * cosine + yy * sine
        grids[block, 4, lane] = y_sign * (xy * cosine - xx * sine)
        grids[block, 5, lane] = y_sign * (yy * cosine - xy * sine)
        grids[block, 6, lane], grids[block, 7, lane] = width - 1, height - 1
    return planes, grids


@kernel
def _sample(pixels: np.ndarray, planes: np.ndarray, grids: np.ndarray, patches: np.ndarray) -> None:
    """Fill `patches` by bilinear interpolation at their grids, clamped to the edges."""
    side = patches.shape[1]
    middle = (side - 1) / 2
    for block in range(len(patches)):
        own, at, to = planes[block], block * 8 * LANES, block * side * side * LANES
        for row in range(side):
            x = load(grids, at) + (row - middle) * load(grids, at + 4 * LANES)
            y = load(grids, at + LANES) + (row - middle) * load(grids, at + 5 * LANES)
            for column in range(side):
                across = maximum(x + (column - middle) * load(grids, at + 2 * LANES), 0)
                down = maximum(y + (column - middle) * load(grids, at + 3 * LANES), 0)
                across, down = minimum(across, load(grids, at + 6 * LANES)), minimum(down, load(grids, at + 7 * LANES))
                store(patches, to + (row * side + column) * LANES, bilinear(pixels, own, across, down))


def sample_patches(
    pyramid: Pyramid, keypoints: np.ndarray, side: int, radius: float, blur: float, mirrored: bool = False
) -> np.ndarray:
    """Sample (n, side, side) patches out to `radius`, blurred by about `blur`, both in units of a keypoint's scale.

    Each is read from the level whose blur suits it, without aliasing. Beyond its border, a picture repeats its edge.
    """
    patches = np.empty((-(-len(keypoints) // LANES), side, side, LANES), np.float32)
    sample_blocks(patch_source(pyramid, keypoints, side, radius, blur, mirrored), 0, patches)
    return np.ascontiguousarray(patches.transpose(0, 3, 1, 2)).reshape(-1, side, side)[: len(keypoints)]


def as_patch_blocks(patches: np.ndarray) -> np.ndarray:
    """Lay (n, side, side) patches out as `sample_blocks` does."""
    padded = np.pad(patches.astype(np.float32), ((0, -len(patches) % LANES), (0, 0), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, LANES, *patches.shape[1:]).transpose(0, 2, 3, 1))


def gradients(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return central differences along x and y, for all but the outermost pixels."""
    return patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2], patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]


def grid(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y of a patch's pixels, where its edges are at -1 and 1."""
    y, x = (np.indices((side, side), np.float32) + 0.5) * np.float32(2 / side) - 1
    return x, y


def filter_matrix(side: int, taps: np.ndarray) -> np.ndarray:
    """Return M, such that M @ patches filters down their columns and patches @ M.T along their rows."""
    return cv2.filter2D(np.eye(side), -1, taps.reshape(-1, 1), borderType=cv2.BORDER_REPLICATE).astype(np.float32)


def gaussian_matrix(side: int, blur: float) -> np.ndarray:
    """Return the `filter_matrix` of a Gaussian blur."""
    return filter_matrix(side, cv2.getGaussianKernel(2 * int(3 * blur + 1) + 1, blur))


def resampled_blocks(stored: np.ndarray, side: int) -> Iterator[np.ndarray]:
    """Yield stored 8-bit patches, a block at a time, as a descriptor with this `side` would have sampled them."""
    size = stored.shape[1]
    resizing = cv2.resize(gaussian_matrix(size, size / 32), (size, side), interpolation=cv2.INTER_AREA)
    return (
        resizing @ (stored[first : first + BLOCK] / np.float32(255)) @ resizing.T
        for first in range(0, len(stored), BLOCK)
    )
