"""Cutting the normalised patches of many keypoints at once."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from cbir.features.lanes import LANES, bilinear, greater, lesser, load, store
from cbir.features.pyramid import DEPTH, LEVELS, Pyramid
from cbir.kernels import frozen, kernel

BLOCK = 256  # patches at a time, so that their maps stay in the cache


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


def _placements(
    pyramid: Pyramid, keypoints: np.ndarray, pitch: float, blur: float, mirrored: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Where `_read` finds each block of `LANES` keypoints: their planes, and their maps into those.

    Samples are `pitch` apart and blurred by about `blur`, both in units of a keypoint's scale. A patch's x axis points
    along its keypoint's angle, so the mirror image's patch is this one upside down.
    """
    octaves = np.array([(*octave.levels.shape[1:], octave.step, *octave.origin) for octave in pyramid.octaves])
    columns = np.ascontiguousarray(keypoints).view(np.float32).reshape(-1, keypoints.itemsize // 4)
    return _place(frozen(columns), octaves, pitch, -1.0 if mirrored else 1.0, blur / pyramid.first_blur)


@kernel
def _place(
    keypoints: np.ndarray, octaves: np.ndarray, pitch: float, hand: float, blur: float
) -> tuple[np.ndarray, np.ndarray]:
    blocks = (len(keypoints) + LANES - 1) // LANES
    planes, maps = np.empty((blocks, 2, LANES), np.int32), np.empty((blocks, 8, LANES), np.float32)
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
        maps[block, 0, lane] = (keypoints[row, 0] - octaves[octave, 3]) / step
        maps[block, 1, lane] = (keypoints[row, 1] - octaves[octave, 4]) / step
        maps[block, 2, lane], maps[block, 3, lane] = xx * cosine + xy * sine, xy * cosine + yy * sine
        maps[block, 4, lane] = hand * (xy * cosine - xx * sine)
        maps[block, 5, lane] = hand * (yy * cosine - xy * sine)
        maps[block, 6, lane], maps[block, 7, lane] = width - 1, height - 1
    return planes, maps


@kernel
def _read(pixels: np.ndarray, planes: np.ndarray, maps: np.ndarray, patches: np.ndarray) -> None:
    side = patches.shape[1]
    middle = (side - 1) / 2
    for block in range(len(patches)):
        own, at, to = planes[block], block * 8 * LANES, block * side * side * LANES
        for row in range(side):
            x = load(maps, at) + (row - middle) * load(maps, at + 4 * LANES)
            y = load(maps, at + LANES) + (row - middle) * load(maps, at + 5 * LANES)
            for column in range(side):
                across = greater(x + (column - middle) * load(maps, at + 2 * LANES), 0)
                down = greater(y + (column - middle) * load(maps, at + 3 * LANES), 0)
                across, down = lesser(across, load(maps, at + 6 * LANES)), lesser(down, load(maps, at + 7 * LANES))
                store(patches, to + (row * side + column) * LANES, bilinear(pixels, own, across, down))


def cut_in_lanes(
    pyramid: Pyramid, keypoints: np.ndarray, side: int, radius: float, blur: float, mirrored: bool = False
) -> np.ndarray:
    """The patches of `cut` as (blocks, side, side, LANES). The last block is filled up with the last patch."""
    planes, maps = _placements(pyramid, keypoints, 2 * radius / side, blur, mirrored)
    patches = np.empty((len(planes), side, side, LANES), np.float32)
    _read(pyramid.flat, planes, maps, patches)
    return patches


def cut(
    pyramid: Pyramid, keypoints: np.ndarray, side: int, radius: float, blur: float, mirrored: bool = False
) -> np.ndarray:
    """(n, side, side) patches out to `radius`, blurred by about `blur`, both in units of a keypoint's scale.

    Each is read from the level whose blur suits it, without aliasing. Beyond its border, a picture repeats its edge.
    """
    patches = cut_in_lanes(pyramid, keypoints, side, radius, blur, mirrored)
    return np.ascontiguousarray(patches.transpose(0, 3, 1, 2)).reshape(-1, side, side)[: len(keypoints)]


def in_lanes(patches: np.ndarray) -> np.ndarray:
    """(n, side, side) patches laid out as `cut_in_lanes` gives them."""
    padded = np.pad(patches.astype(np.float32), ((0, -len(patches) % LANES), (0, 0), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, LANES, *patches.shape[1:]).transpose(0, 2, 3, 1))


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
