"""Blob detectors on a Gaussian scale space. A keypoint's size is twice its characteristic scale."""

from abc import abstractmethod

import cv2
import numpy as np

from cbir.features.detectors.extrema import peaks
from cbir.features.protocols import Detector
from cbir.features.pyramid import LEVELS, Octave, octaves

_LEAST_CONTRAST = 0.012  # of the scale-normalised Laplacian, where white is 1


class _Blobs(Detector):
    finds_blobs = True
    first_blur = 1.6
    doubled = True
    precision: type = np.float32
    extra_levels = 2

    def detect(self, pixels: np.ndarray) -> np.ndarray:
        pyramid = octaves(pixels, self.first_blur, self.extra_levels, self.doubled, self.precision)
        return np.concatenate([self.peaks_in(octave) for octave in pyramid])

    @abstractmethod
    def peaks_in(self, octave: Octave) -> np.ndarray: ...


class ExactDifferenceOfGaussians(_Blobs):
    """DoG in 64 bits with symmetric sampling, so that a mirror image has the mirrored keypoints."""

    precision: type = np.float64
    extra_levels = 3

    def peaks_in(self, octave: Octave) -> np.ndarray:
        between = octave.blurs[:-1] * 2 ** (0.5 / LEVELS)
        return peaks(octave.levels[1:] - octave.levels[:-1], octave, between, _LEAST_CONTRAST / 4)


class QuickDifferenceOfGaussians(ExactDifferenceOfGaussians):
    """DoG without the doubled first octave, which is three quarters of the work. It starts from less blur instead."""

    precision = np.float32
    first_blur = 1.0
    doubled = False


class LaplacianOfGaussian(_Blobs):
    """Peaks of the scale-normalised Laplacian."""

    def peaks_in(self, octave: Octave) -> np.ndarray:
        responses = np.empty_like(octave.levels)
        for level, blur, response in zip(octave.levels, octave.blurs, responses, strict=True):
            cv2.Laplacian(level, -1, response, scale=blur**2)
        return peaks(responses, octave, octave.blurs, _LEAST_CONTRAST)


class Hessian(_Blobs):
    """Peaks of the scale-normalised determinant of the Hessian."""

    first_blur = 1.0
    doubled = False

    def peaks_in(self, octave: Octave) -> np.ndarray:
        responses = np.empty_like(octave.levels)
        for level, blur, response in zip(octave.levels, octave.blurs, responses, strict=True):
            xx, yy, xy = (cv2.Sobel(level, -1, *order, scale=blur**2 / 4) for order in ((2, 0), (0, 2), (1, 1)))
            response[:] = xx * yy - xy * xy
        found = peaks(responses, octave, octave.blurs, (_LEAST_CONTRAST / 2) ** 2, signed=False)
        found["response"] **= 0.5  # in step with contrast, as the others are
        return found
