"""Blob detectors on a Gaussian scale space. A keypoint's size is twice its characteristic scale."""

from abc import ABC, abstractmethod

import numpy as np

from cbir.features.extrema import peaks
from cbir.features.pyramid import LEVELS, Octave, octaves


class _Blobs(ABC):
    oriented = False
    first_blur = 1.6
    doubled = True
    precision: type = np.float32
    extra_levels = 2

    def detect(self, grey: np.ndarray) -> np.ndarray:
        pyramid = octaves(grey, self.first_blur, self.extra_levels, self.doubled, self.precision)
        return np.concatenate([self.peaks_in(octave) for octave in pyramid])

    @abstractmethod
    def peaks_in(self, octave: Octave) -> np.ndarray: ...


class ExactDifferenceOfGaussians(_Blobs):
    """In 64 bits and with symmetric sampling, so that a mirror image has the mirrored keypoints."""

    precision: type = np.float64
    extra_levels = 3

    def peaks_in(self, octave: Octave) -> np.ndarray:
        between = octave.blurs[:-1] * 2 ** (0.5 / LEVELS)
        return peaks(octave.levels[1:] - octave.levels[:-1], octave, between, 0.003)


class QuickDifferenceOfGaussians(ExactDifferenceOfGaussians):
    """Starts from less blur in place of a doubled first octave, which is three quarters of the work."""

    precision = np.float32
    first_blur = 1.0
    doubled = False
