"""OpenCV's DoG detector and SIFT (Lowe 2004), as RootSIFT and in two mirror-invariant variants.

They are the reference that the kernels are tested against, and the default of indexes made by cbir 0.2.
"""

import cv2
import numpy as np

from cbir.features.descriptors.sift import NORM, SIFT_MIRROR, root_sift_to_sift
from cbir.features.opencv import describe_tiles, from_opencv, to_opencv
from cbir.features.protocols import Descriptor, Detector
from cbir.features.pyramid import Pyramid

_LEVELS = 3  # in an octave
_BLUR = 1.6  # of each octave's first level, in its pixels


class DifferenceOfGaussians(Detector):
    """SIFT's blobs, by OpenCV.

    A keypoint's size is twice the lesser of the two blurs whose difference peaks.
    """

    oriented = finds_blobs = True

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        sift = cv2.SIFT_create(contrastThreshold=0.01, sigma=_BLUR, enable_precise_upscale=True)
        return from_opencv(sift.detect(pyramid.grey, None))


class RootSift(Descriptor):
    """The square root of OpenCV's SIFT."""

    dimension = 128
    mirror_permutation: np.ndarray | None = SIFT_MIRROR
    side = 33  # odd, as OpenCV describes the centre of a pixel

    def describe(self, pyramid: Pyramid, keypoints: np.ndarray, mirrored: bool = False) -> np.ndarray:
        if mirrored or not len(keypoints) or keypoints["stretch"].any():
            return super().describe(pyramid, keypoints, mirrored)
        located = to_opencv(keypoints, _packed_octaves(keypoints["size"], min(pyramid.grey.shape)))
        return self.from_sift(cv2.SIFT_create(sigma=_BLUR / 2).compute(pyramid.grey, located)[1])

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        sift = cv2.SIFT_create(nOctaveLayers=1, sigma=1.0)  # one level is read, so it builds as few as it can
        return self.from_sift(describe_tiles(sift, patches, self.side / self.radius))

    def from_sift(self, sift: np.ndarray) -> np.ndarray:
        """Convert OpenCV's SIFT to the stored bytes."""
        rooted = np.sqrt(sift / np.maximum(sift.sum(axis=1, keepdims=True), 1))
        return np.minimum(rooted * NORM + 0.5, 255).astype(np.uint8)


class Sift(RootSift):
    """OpenCV's SIFT. It is stored as its root, so an index can change between the two."""

    def as_bytes(self, descriptors: np.ndarray) -> np.ndarray:
        return root_sift_to_sift(descriptors)


class MiSift(RootSift):
    """Each value merged with its mirror partner, as their sum and their distance (Ma et al. 2010)."""

    mirror_permutation, mirror_invariant = None, True

    def from_sift(self, sift: np.ndarray) -> np.ndarray:
        rooted, first = super().from_sift(sift).astype(np.float32), np.flatnonzero(np.arange(128) < SIFT_MIRROR)
        own, partner = rooted[:, first], rooted[:, SIFT_MIRROR[first]]
        return np.minimum(np.hstack([own + partner, np.abs(own - partner)]) * 0.5**0.5 + 0.5, 255).astype(np.uint8)


class Mift(RootSift):
    """SIFT read towards the side of its direction that has more gradient (Guo et al. 2009)."""

    mirror_permutation, mirror_invariant = None, True

    def from_sift(self, sift: np.ndarray) -> np.ndarray:
        rooted, by_direction = super().from_sift(sift), sift.reshape(-1, 16, 8).sum(axis=1)
        leans_back = by_direction[:, 1:4].sum(axis=1) < by_direction[:, 5:].sum(axis=1)
        return np.where(leans_back[:, None], rooted[:, SIFT_MIRROR], rooted)


def _packed_octaves(sizes: np.ndarray, side: int) -> np.ndarray:
    """Return OpenCV's packed octave and level for each size, in a pyramid that starts at half the usual blur.

    Such a pyramid needs no doubled first octave, so it costs a quarter. Of the levels with the right blur, the most
    finely sampled is used.
    """
    steps = np.rint(_LEVELS * np.log2(np.maximum(sizes / _BLUR, 1))).astype(np.int32)
    octave = np.clip(steps // _LEVELS - 1, 0, side.bit_length() - 1)
    return octave | np.minimum(steps - _LEVELS * octave, _LEVELS + 2) << 8
