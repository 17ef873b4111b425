"""SURF's detector (Bay et al. 2008): the Hessian's determinant from box filters on an integral image."""

import cv2
import numpy as np

from cbir.features.detectors.extrema import Response, find_peaks
from cbir.features.orientation import orientation_histograms
from cbir.features.protocols import Detector
from cbir.features.pyramid import Octave, Pyramid

_OCTAVES = 4
_MARGIN = 100  # more than half of the largest filter
_MIN_RESPONSE = 1e-5
_DIRECTIONS = 72


class BoxHessian(Detector):
    """SURF's blobs, by box filters of growing size."""

    finds_blobs = True

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        integral, found = cv2.integral(np.pad(pyramid.grey, _MARGIN, "edge")), []
        for number in range(_OCTAVES):
            lobes, step = 2 ** (number + 1) * np.arange(1, 5) + 1, 2**number  # a filter is three lobes wide
            responses = np.array([determinants(integral, pyramid.grey.shape, lobe, step) for lobe in lobes.tolist()])
            octave = Octave(responses, 0.4 * lobes / step, step, (0.5, 0.5))
            found.append(find_peaks(octave, Response.GIVEN, octave.blurs, _MIN_RESPONSE, self.parameters))
        keypoints = np.concatenate(found)
        keypoints["response"] **= 0.5
        return keypoints

    def orient(self, pyramid: Pyramid, keypoints: np.ndarray) -> np.ndarray:
        """Return the direction of the longest sum of gradients in any sector of 60 degrees."""
        sums = orientation_histograms(pyramid, keypoints, _DIRECTIONS, 6, 2.5) * np.exp(
            2j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
        )
        sectors = sum((np.roll(sums, shift, axis=1) for shift in range(_DIRECTIONS // 6)), np.zeros_like(sums))
        return np.angle(sectors[np.arange(len(sectors)), np.abs(sectors).argmax(axis=1)], deg=True) % 360


def determinants(integral: np.ndarray, shape: tuple[int, ...], lobe: int, step: int) -> np.ndarray:
    """Approximate the Hessian's determinant at every `step`th pixel, with box filters three lobes wide."""

    def corner(down: int, across: int) -> np.ndarray:
        return integral[_MARGIN + down :, _MARGIN + across :][: shape[0] : step, : shape[1] : step]

    def box(top: int, bottom: int, left: int, right: int) -> np.ndarray:
        return corner(bottom + 1, right + 1) - corner(top, right + 1) - corner(bottom + 1, left) + corner(top, left)

    whole, middle, wide = 3 * lobe // 2, lobe // 2, lobe - 1
    xx = box(-wide, wide, -whole, whole) - 3 * box(-wide, wide, -middle, middle)
    yy = box(-whole, whole, -wide, wide) - 3 * box(-middle, middle, -wide, wide)
    xy = box(1, lobe, 1, lobe) + box(-lobe, -1, -lobe, -1) - box(1, lobe, -lobe, -1) - box(-lobe, -1, 1, lobe)
    xx, yy, xy = (values.astype(np.float32) / (255 * (3 * lobe) ** 2) for values in (xx, yy, xy))
    return xx * yy - (0.9 * xy) ** 2
