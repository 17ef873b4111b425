"""The detectors that OpenCV has."""

from abc import abstractmethod
from typing import Any

import cv2
import numpy as np

from cbir.features.opencv import create_brisk, from_opencv
from cbir.features.protocols import KEYPOINT, Detector
from cbir.features.pyramid import Pyramid

_SMALLEST_SIDE = 16  # some of them crash on less
_MAX_CORNERS = 10_000


class _FromOpenCv(Detector):
    size_factor: float  # from OpenCV's size to ours, so that a descriptor covers about what the method's own would

    @abstractmethod
    def create(self) -> Any: ...

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        pixels = pyramid.pixels if self.needs_colour else pyramid.grey
        if min(pixels.shape[:2]) < _SMALLEST_SIDE:
            return np.empty(0, KEYPOINT)
        found = from_opencv(self.create().detect(pixels, None))
        found["size"] = np.maximum(found["size"] * self.size_factor, 1.6)
        found["response"] = np.abs(found["response"]) if found["response"].any() else 1
        return found


class StableRegions(_FromOpenCv):
    """MSER: regions that keep their shape over many thresholds."""

    finds_blobs, size_factor = True, 0.35

    def create(self) -> Any:
        return cv2.MSER_create(delta=3, min_area=20, max_variation=0.5)

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        cv2.setRNGSeed(0)  # OpenCV jitters thin regions with this thread's generator, to fit their ellipses
        return super().detect(pyramid)


class StableColourRegions(StableRegions):
    """MSCR: regions that keep their shape as neighbouring colours are joined."""

    needs_colour = True

    def create(self) -> Any:
        return cv2.MSER_create(min_area=20)


class GoodFeatures(_FromOpenCv):
    """Corners at one scale, by the lesser eigenvalue of the second-moment matrix."""

    size_factor, harris, quality = 1.5, False, 0.005

    def create(self) -> Any:
        return cv2.GFTTDetector_create(_MAX_CORNERS, self.quality, 3, 3, useHarrisDetector=self.harris)


class Harris(GoodFeatures):
    """Corners at one scale, by Harris's measure."""

    harris, quality = True, 0.0001


class Fast(_FromOpenCv):
    """Corners at one scale, by a ring of brighter or darker pixels."""

    size_factor = 0.65

    def create(self) -> Any:
        return cv2.FastFeatureDetector_create(10)


class Star(_FromOpenCv):
    """Blobs by centre-surround filters, at full resolution in every scale."""

    finds_blobs, size_factor = True, 0.6

    def create(self) -> Any:
        return cv2.xfeatures2d.StarDetector_create(maxSize=32, responseThreshold=5)


class Orb(_FromOpenCv):
    """FAST corners on a pyramid, turned to their centre of brightness."""

    oriented, size_factor = True, 0.13

    def create(self) -> Any:
        return cv2.ORB_create(_MAX_CORNERS // 2, edgeThreshold=16, fastThreshold=10)


class Brisk(_FromOpenCv):
    """FAST-like corners that also peak in scale."""

    oriented, size_factor = True, 0.3

    def create(self) -> Any:
        return create_brisk(20)
