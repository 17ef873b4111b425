"""What a detector and a descriptor provide, and the tables of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from cbir.features.orientation import dominant_directions
from cbir.features.patches import BLOCK, cut
from cbir.features.pyramid import Pyramid
from cbir.registry import Registry

_PATCH_BLUR = 0.6
_BIT = 48  # a set bit, as a byte

# Positions count from the image's top-left corner, so the first pixel's centre is (0.5, 0.5). `size` is twice the
# scale, in pixels, and `angle` is in degrees, clockwise on screen. `stretch` and `shear` make the circle an ellipse.
KEYPOINT = np.dtype([(name, "f4") for name in ("x", "y", "size", "response", "angle", "stretch", "shear")])


def keypoints_of(*columns: np.ndarray | float) -> np.ndarray:
    """A `KEYPOINT` array from its first columns. The others are 0."""
    keypoints = np.zeros(np.size(columns[0]), KEYPOINT)
    for name, column in zip(KEYPOINT.names or (), columns, strict=False):
        keypoints[name] = column
    return keypoints


def joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    """`KEYPOINT` arrays end to end. As plain numbers, they need no matching of fields, which is slow."""
    return np.concatenate([part.view(np.float32) for part in parts]).view(KEYPOINT)


class Detector(ABC):
    oriented = False  # it gives angles itself
    finds_blobs = False  # with a scale, so that they can be adapted to ellipses
    needs_colour = False
    size_power = 1.0  # how much larger keypoints are preferred
    falls_back_on_up = False  # for keypoints with no clear direction

    @abstractmethod
    def detect(self, pyramid: Pyramid) -> np.ndarray:
        """All keypoints of a picture, as a `KEYPOINT` array."""

    def orient(self, pyramid: Pyramid, keypoints: np.ndarray) -> np.ndarray:
        """Angles for the keypoints that are kept."""
        return dominant_directions(pyramid, keypoints)[0]


class Descriptor(ABC):
    dimension: int
    dtype: type[np.generic] = np.uint8
    metric = "euclidean"  # or "hamming", over packed bits
    origin = 0.0  # the value in `as_bytes` that stands for 0
    mirror_permutation: np.ndarray | None = None  # `descriptor[mirror_permutation]` describes the mirrored patch
    mirror_invariant = False
    side = 32  # of its patches
    radius = 7.5  # of its patches, in units of a keypoint's scale

    @abstractmethod
    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        """One row for each of some (n, side, side) float32 patches."""

    def patches(self, pyramid: Pyramid, keypoints: np.ndarray, mirrored: bool = False) -> np.ndarray:
        return cut(pyramid, keypoints, self.side, self.radius, _PATCH_BLUR, mirrored)

    def describe(self, pyramid: Pyramid, keypoints: np.ndarray, mirrored: bool = False) -> np.ndarray:
        """One row for each keypoint or, if `mirrored`, for its counterpart in the mirror image."""
        blocks = (keypoints[first : first + BLOCK] for first in range(0, len(keypoints), BLOCK))
        rows = (self.of_patches(self.patches(pyramid, block, mirrored)) for block in blocks)
        return np.concatenate([np.empty((0, self.dimension), self.dtype), *rows])

    def as_bytes(self, descriptors: np.ndarray) -> np.ndarray:
        """Stored rows as vectors of bytes, between which Euclidean distance is the measure."""
        return np.unpackbits(descriptors, axis=1) * np.uint8(_BIT) if self.metric == "hamming" else descriptors

    def centred(self, descriptors: np.ndarray) -> np.ndarray:
        """Stored rows as real vectors whose directions can be compared. Bits lie on either side of 0."""
        return self.as_bytes(descriptors) - np.float32(_BIT / 2 if self.metric == "hamming" else self.origin)


DETECTORS: Registry[Detector] = Registry(
    "detector",
    dog_saddles="cbir.features.detectors.blobs:BlobsAndSaddles",
    dog="cbir.features.sift:DifferenceOfGaussians",
    dog_quick="cbir.features.detectors.blobs:QuickDifferenceOfGaussians",
    dog_exact="cbir.features.detectors.blobs:ExactDifferenceOfGaussians",
    log="cbir.features.detectors.blobs:LaplacianOfGaussian",
    hessian="cbir.features.detectors.blobs:Hessian",
    surf="cbir.features.detectors.box_hessian:BoxHessian",
    mser="cbir.features.detectors.from_opencv:StableRegions",
    mscr="cbir.features.detectors.from_opencv:StableColourRegions",
    harris="cbir.features.detectors.from_opencv:Harris",
    gftt="cbir.features.detectors.from_opencv:GoodFeatures",
    fast="cbir.features.detectors.from_opencv:Fast",
    star="cbir.features.detectors.from_opencv:Star",
    orb="cbir.features.detectors.from_opencv:Orb",
    brisk="cbir.features.detectors.from_opencv:Brisk",
    dense="cbir.features.detectors.dense:DenseGrid",
)
DESCRIPTORS: Registry[Descriptor] = Registry(
    "descriptor",
    rootsift_quick="cbir.features.quick_sift:QuickRootSift",
    sift_quick="cbir.features.quick_sift:QuickSift",
    rootsift="cbir.features.sift:RootSift",
    sift="cbir.features.sift:Sift",
    pca_sift="cbir.features.descriptors.projected:PcaSift",
    gloh="cbir.features.descriptors.projected:Gloh",
    surf="cbir.features.descriptors.histograms:Surf",
    daisy="cbir.features.descriptors.from_opencv:Daisy",
    shape_context="cbir.features.descriptors.histograms:ShapeContext",
    spin_image="cbir.features.descriptors.histograms:SpinImage",
    geometric_blur="cbir.features.descriptors.histograms:GeometricBlur",
    brief="cbir.features.descriptors.from_opencv:Brief",
    brisk="cbir.features.descriptors.from_opencv:Brisk",
    orb="cbir.features.descriptors.from_opencv:Orb",
    rift="cbir.features.descriptors.histograms:Rift",
    mi_sift="cbir.features.descriptors.mirror_invariant:MiSift",
    mift="cbir.features.descriptors.mirror_invariant:Mift",
)
