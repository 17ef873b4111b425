"""What a detector and a descriptor provide, and the tables of them."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from cbir.registry import Registry

# Positions count from the image's top-left corner, so the first pixel's centre is (0.5, 0.5). `size` is twice the
# scale, in pixels, and `angle` is in degrees, clockwise on screen. `stretch` and `shear` make the circle an ellipse.
KEYPOINT = np.dtype([(name, "f4") for name in ("x", "y", "size", "response", "angle", "stretch", "shear")])


def keypoints_of(*columns: np.ndarray | float) -> np.ndarray:
    """A `KEYPOINT` array from its first columns. The others are 0."""
    keypoints = np.zeros(np.size(columns[0]), KEYPOINT)
    for name, column in zip(KEYPOINT.names or (), columns, strict=False):
        keypoints[name] = column
    return keypoints


class Detector(Protocol):
    oriented: bool  # it gives angles itself

    def detect(self, grey: np.ndarray) -> np.ndarray:
        """All keypoints of an 8-bit image, as a `KEYPOINT` array."""


class Descriptor(ABC):
    dimension: int
    dtype: type[np.generic] = np.uint8
    metric = "euclidean"  # or "hamming", over packed bits
    mirror_permutation: np.ndarray | None = None  # `descriptor[mirror_permutation]` describes the mirrored patch
    mirror_invariant = False

    @abstractmethod
    def describe(self, grey: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
        """One row for each keypoint."""

    def as_bytes(self, descriptors: np.ndarray) -> np.ndarray:
        """Stored rows as vectors of bytes, between which Euclidean distance is the measure."""
        return np.unpackbits(descriptors, axis=1) * np.uint8(48) if self.metric == "hamming" else descriptors


DETECTORS: Registry[Detector] = Registry(
    "detector",
    dog="cbir.features.sift:DifferenceOfGaussians",
    dog_quick="cbir.features.blobs:QuickDifferenceOfGaussians",
    dog_exact="cbir.features.blobs:ExactDifferenceOfGaussians",
)
DESCRIPTORS: Registry[Descriptor] = Registry(
    "descriptor", rootsift="cbir.features.sift:RootSift", sift="cbir.features.sift:Sift"
)
