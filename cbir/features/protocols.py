"""What a detector and a descriptor provide, and the tables of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from cbir.features.orientation import dominant_orientations
from cbir.features.parameters import EXTRACTION
from cbir.features.patches import BLOCK, sample_patches
from cbir.features.pyramid import Pyramid
from cbir.registry import Registry

_PATCH_BLUR = 0.6  # in units of a keypoint's scale
_SET_BIT = 48  # the byte that stands for a set bit of a binary descriptor

# Positions count from the image's top-left corner, so the first pixel's centre is (0.5, 0.5). `size` is twice the
# scale, in pixels, and `angle` is in degrees, clockwise on screen. `stretch` and `shear` make the circle an ellipse.
KEYPOINT = np.dtype([(name, "f4") for name in ("x", "y", "size", "response", "angle", "stretch", "shear")])


def keypoints_of(*columns: np.ndarray | float) -> np.ndarray:
    """Make a `KEYPOINT` array from its first columns. The others are 0."""
    keypoints = np.zeros(np.size(columns[0]), KEYPOINT)
    for name, column in zip(KEYPOINT.names or (), columns, strict=False):
        keypoints[name] = column
    return keypoints


def concatenate_keypoints(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Join `KEYPOINT` arrays as plain numbers, as numpy is slow to match their fields."""
    return np.concatenate([part.view(np.float32) for part in parts]).view(KEYPOINT)


class Detector(ABC):
    """Finds keypoints in a picture."""

    parameters = EXTRACTION  # an `Extractor` sets its own
    oriented = False  # `detect` gives the angles too
    finds_blobs = False  # with a scale, so that they can be adapted to ellipses
    needs_colour = False
    upright_fallback = False  # keypoints with no clear orientation are left upright

    @property
    def size_power(self) -> float:
        """Keypoints are ranked by their response times this power of their size."""
        return 1.0

    @abstractmethod
    def detect(self, pyramid: Pyramid) -> np.ndarray:
        """Return all keypoints of a picture, as a `KEYPOINT` array."""

    def orient(self, pyramid: Pyramid, keypoints: np.ndarray) -> np.ndarray:
        """Return the angles of the keypoints that were kept."""
        return dominant_orientations(pyramid, keypoints, self.parameters)[0]


class Descriptor(ABC):
    """Describes the normalised patch around each keypoint as a vector."""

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
        """Describe (n, side, side) float32 patches, one in each row."""

    def patches(self, pyramid: Pyramid, keypoints: np.ndarray, mirrored: bool = False) -> np.ndarray:
        return sample_patches(pyramid, keypoints, self.side, self.radius, _PATCH_BLUR, mirrored)

    def describe(self, pyramid: Pyramid, keypoints: np.ndarray, mirrored: bool = False) -> np.ndarray:
        """Describe each keypoint or, if `mirrored`, its counterpart in the mirror image."""
        blocks = (keypoints[first : first + BLOCK] for first in range(0, len(keypoints), BLOCK))
        rows = (self.of_patches(self.patches(pyramid, block, mirrored)) for block in blocks)
        return np.concatenate([np.empty((0, self.dimension), self.dtype), *rows])

    def as_bytes(self, descriptors: np.ndarray) -> np.ndarray:
        """Convert stored descriptors to vectors of bytes that Euclidean distance compares."""
        return np.unpackbits(descriptors, axis=1) * np.uint8(_SET_BIT) if self.metric == "hamming" else descriptors

    def centred(self, descriptors: np.ndarray) -> np.ndarray:
        """Convert stored descriptors to real vectors that a cosine compares. Bits lie on either side of 0."""
        return self.as_bytes(descriptors) - np.float32(_SET_BIT / 2 if self.metric == "hamming" else self.origin)


DETECTORS: Registry[Detector] = Registry(
    "detector",
    dog_saddles="cbir.features.detectors.blobs:BlobsAndSaddles",
    dog="cbir.features.opencv_sift:DifferenceOfGaussians",
    dog_quick="cbir.features.detectors.blobs:QuickDifferenceOfGaussians",
    dog_exact="cbir.features.detectors.blobs:ExactDifferenceOfGaussians",
    log="cbir.features.detectors.blobs:LaplacianOfGaussian",
    hessian="cbir.features.detectors.blobs:Hessian",
    surf="cbir.features.detectors.surf:BoxHessian",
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
    rootsift_quick="cbir.features.descriptors.sift:QuickRootSift",
    sift_quick="cbir.features.descriptors.sift:QuickSift",
    rootsift="cbir.features.opencv_sift:RootSift",
    sift="cbir.features.opencv_sift:Sift",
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
    mi_sift="cbir.features.opencv_sift:MiSift",
    mift="cbir.features.opencv_sift:Mift",
)
