"""SIFT (Lowe 2004) and RootSIFT (Arandjelović and Zisserman 2012), for a block of keypoints at a time."""

import math

import numpy as np

from cbir.features.patches import PatchSource, as_patch_blocks, patch_source, sample_blocks
from cbir.features.protocols import Descriptor
from cbir.features.pyramid import Pyramid
from cbir.features.simd import LANES, broadcast, load, maximum, minimum, sqrt, store
from cbir.kernels import kernel

NORM = 512  # the length of a stored descriptor
# A mirror reverses the rows of the 4x4 grid and sends orientation bin o to -o.
SIFT_MIRROR = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8) % 8].ravel()
_CELL = 4  # samples across a cell of the 4x4 grid
_INNER = 5 * _CELL  # samples that have a gradient: a cell's votes reach half a cell beyond it on each side
_BINS = 8
_CLIP = 0.2  # no value exceeds this share of the descriptor's length (Lowe 2004)
_WINDOW = 2  # the deviation of the Gaussian weighting, in cells


def _pooling_weights() -> np.ndarray:
    """Return (4, 2 * _CELL) weights of each cell's samples along one axis. Cell i's start at sample i * _CELL."""
    offsets = (np.arange(2 * _CELL) + 0.5) / _CELL - 1
    from_centre = offsets + np.arange(4)[:, None] - 1.5
    return ((1 - np.abs(offsets)) * np.exp(-((from_centre / _WINDOW) ** 2) / 2)).astype(np.float32)


_POOL = _pooling_weights()


class QuickRootSift(Descriptor):
    """The square root of SIFT, from a small patch of the shared pyramid; the default."""

    dimension = 128
    mirror_permutation: np.ndarray | None = SIFT_MIRROR
    side = _INNER + 2
    radius = 7.0
    blur = 0.5  # in units of a keypoint's scale; Lowe's is 1, but more blur lowers retrieval scores

    def describe(self, pyramid: Pyramid, keypoints: np.ndarray, mirrored: bool = False) -> np.ndarray:
        described = np.empty((len(keypoints), self.dimension), np.uint8)
        describe_keypoints(patch_source(pyramid, keypoints, self.side, self.radius, self.blur, mirrored), described)
        return described

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        _describe(as_patch_blocks(patches), described := np.empty((len(patches), self.dimension), np.uint8))
        return described


class QuickSift(QuickRootSift):
    """Gradient histograms on a 4x4 grid. It is stored as its root, so an index can change between the two."""

    def as_bytes(self, descriptors: np.ndarray) -> np.ndarray:
        return root_sift_to_sift(descriptors)


def root_sift_to_sift(rooted: np.ndarray) -> np.ndarray:
    """Square stored RootSIFT descriptors, and scale them to the stored length."""
    squares = rooted.astype(np.float32) ** 2
    lengths = np.maximum(np.linalg.norm(squares, axis=1, keepdims=True), 1)
    return np.minimum(squares * (NORM / lengths) + 0.5, 255).astype(np.uint8)


@kernel
def describe_keypoints(source: PatchSource, described: np.ndarray) -> None:
    """Fill `described` with the RootSIFT of each keypoint, a block at a time so that the patches stay in the cache."""
    patches = np.empty((1, _INNER + 2, _INNER + 2, LANES), np.float32)
    for first in range(0, len(described), LANES):
        sample_blocks(source, first, patches)
        _describe(patches, described[first : first + LANES])


@kernel
def _describe(patches: np.ndarray, described: np.ndarray) -> None:
    """Fill `described` with the RootSIFT of each patch: bin the gradients, pool them in cells, clip, take the root."""
    side, step = _INNER + 2, _BINS * LANES
    maps, rows = np.empty((_INNER, _BINS, LANES), np.float32), np.empty((_INNER, 4, _BINS, LANES), np.float32)
    sums = np.empty((128, LANES), np.float32)
    for block in range(len(patches)):
        for row in range(_INNER):
            for column in range(_INNER):
                at, to = ((block * side + row + 1) * side + column + 1) * LANES, column * step
                x = load(patches, at + LANES) - load(patches, at - LANES)
                y = load(patches, at - side * LANES) - load(patches, at + side * LANES)
                # A gradient is the sum of its parts along the two nearest bins, which takes no arctangent or root.
                store(maps, to, maximum(x - abs(y), 0))
                store(maps, to + 2 * LANES, maximum(y - abs(x), 0))
                store(maps, to + 4 * LANES, maximum(-x - abs(y), 0))
                store(maps, to + 6 * LANES, maximum(-y - abs(x), 0))
                x, y = math.sqrt(2) * x, math.sqrt(2) * y
                store(maps, to + LANES, maximum(minimum(x, y), 0))
                store(maps, to + 3 * LANES, maximum(minimum(-x, y), 0))
                store(maps, to + 5 * LANES, maximum(minimum(-x, -y), 0))
                store(maps, to + 7 * LANES, maximum(minimum(x, -y), 0))
            _pool_cells(maps, step, rows, row * 4 * step)
        _pool_cells(rows, 4 * step, sums, 0)
        squares, total = broadcast(0), broadcast(1e-12)
        for at in range(0, 128 * LANES, LANES):
            squares += load(sums, at) * load(sums, at)
        limit = _CLIP * sqrt(squares)
        for at in range(0, 128 * LANES, LANES):
            total += minimum(load(sums, at), limit)
        gain = NORM**2 / total
        for at in range(0, 128 * LANES, LANES):
            store(sums, at, minimum(sqrt(minimum(load(sums, at), limit) * gain) + 0.5, 255))
        for lane in range(min(LANES, len(described) - block * LANES)):
            for at in range(128):
                described[np.uint64(block * LANES + lane), at] = np.int32(sums[at, lane])


@kernel
def _pool_cells(samples: np.ndarray, step: int, cells: np.ndarray, to: int) -> None:
    """Sum samples into four cells along one axis. Each sample has `step` values."""
    for cell in range(4):
        for at in range(0, step, LANES):
            total = broadcast(0)
            for sample in range(2 * _CELL):
                total += _POOL[cell, sample] * load(samples, (cell * _CELL + sample) * step + at)
            store(cells, to + cell * step + at, total)
