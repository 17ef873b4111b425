"""What a detector and a descriptor provide, and the tables of them."""

from typing import Protocol

import numpy as np

from cbir.registry import Registry

# Positions count from the image's top-left corner, so the first pixel's centre is (0.5, 0.5). `size` is a diameter
# in pixels and `angle` is in degrees, clockwise on screen. `octave` is the detector's note to the descriptor.
KEYPOINT = np.dtype([("x", "f4"), ("y", "f4"), ("size", "f4"), ("angle", "f4"), ("response", "f4"), ("octave", "i4")])


class Detector(Protocol):
    def detect(self, grey: np.ndarray) -> np.ndarray:
        """All keypoints of an 8-bit image, as a `KEYPOINT` array."""


class Descriptor(Protocol):
    dimension: int
    dtype: type[np.generic]
    metric: str
    mirror_permutation: np.ndarray  # `descriptor[mirror_permutation]` describes the mirrored patch

    def describe(self, grey: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
        """One row for each keypoint."""


DETECTORS: Registry[Detector] = Registry("detector", dog="cbir.features.sift:DifferenceOfGaussians")
DESCRIPTORS: Registry[Descriptor] = Registry("descriptor", rootsift="cbir.features.sift:RootSift")
