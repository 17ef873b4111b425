"""Descriptors that pool one measurement of each pixel over one layout of regions."""

import cv2
import numpy as np

from cbir.features.descriptors import pooling
from cbir.features.descriptors.pooling import INNER, SIDE, binned, normalised, polar_gradients, pooled, to_bytes
from cbir.features.opencv import to_uint8
from cbir.features.patches import gradients, grid
from cbir.features.protocols import Descriptor


class Surf(Descriptor):
    """Sums of Haar responses, signed and absolute, on a 4x4 grid (Bay et al. 2008)."""

    origin = 128.0
    dimension, side, radius = 64, 21, 10.5

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        rows, columns = patches[:, 1:] + patches[:, :-1], patches[:, :, 1:] + patches[:, :, :-1]
        across, down, (x, y) = np.diff(rows, axis=2), np.diff(columns, axis=1), grid(20)
        cells = (y + 1) // 0.5 * 4 + (x + 1) // 0.5 == np.arange(16)[:, None, None]
        regions = cells * np.exp(-(x**2 + y**2) / (2 * 0.55**2))  # the paper's 0.33 would blank the corners
        maps = np.stack([across, down, np.abs(across), np.abs(down)], axis=1).reshape(len(patches), 4, -1)
        return to_bytes(normalised(pooled(maps, regions.reshape(16, -1))), signed=True)


class ShapeContext(Descriptor):
    """Canny edge points in 9 log-polar regions and 4 directions (Belongie et al. 2002)."""

    dimension = 36

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        edges = cv2.Canny(to_uint8(patches).reshape(-1, SIDE), 40, 90, L2gradient=True).reshape(patches.shape)
        lengths, turns = polar_gradients(patches)
        maps = binned(2 * turns % 1, lengths * (edges[:, 1:-1, 1:-1].reshape(lengths.shape) > 0), 4, True)
        return to_bytes(normalised(np.sqrt(pooled(maps, pooling.log_polar(4, INNER)))))


class SpinImage(Descriptor):
    """Ten grey levels in each of ten rings; the same in a mirror (Lazebnik et al. 2003)."""

    dimension, mirror_invariant = 100, True

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        levels = pooling.standardised(patches).reshape(len(patches), -1) / 4 + 0.5
        return to_bytes(
            normalised(np.sqrt(pooled(binned(levels, np.ones_like(levels), 10, False), pooling.rings(10, SIDE))))
        )


class GeometricBlur(Descriptor):
    """Four edge channels, blurred more the farther from the centre (Berg and Malik 2001)."""

    dimension = 124

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        across, down = (part.reshape(len(patches), -1) for part in gradients(patches))
        maps = np.maximum(np.stack([across, -across, down, -down], axis=1), 0)
        radii = np.array([0.25, 0.5, 0.8])
        regions = pooling.gaussian_rings(radii, 0.08 + 0.2 * np.append(0, radii), [6, 10, 14], INNER)
        return to_bytes(normalised(np.sqrt(pooled(maps, regions))))


class Rift(Descriptor):
    """Gradients in four rings, by their angle from outward; the same in a mirror (Lazebnik et al. 2005)."""

    dimension, mirror_invariant = 32, True

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        lengths, turns = polar_gradients(patches)
        outward = np.angle(pooling.polar_grid(INNER)).astype(np.float32) / np.float32(2 * np.pi)
        unsigned = 2 * np.abs((turns - outward + 0.5) % 1 - 0.5)  # a mirror changes only the angle's sign
        return to_bytes(normalised(np.sqrt(pooled(binned(unsigned, lengths, 8, False), pooling.rings(4, INNER)))))
