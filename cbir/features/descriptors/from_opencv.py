"""OpenCV's descriptors, on normalised patches: so any detector's scale, angle and shape apply to them."""

import cv2
import numpy as np

from cbir.features.descriptors.pooling import normalised, to_bytes
from cbir.features.opencv import create_brisk, describe_tiles
from cbir.features.protocols import Descriptor


class Daisy(Descriptor):
    """Eight gradient directions in 25 Gaussian regions (Tola et al. 2008)."""

    dimension = 200

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        found = describe_tiles(cv2.xfeatures2d.DAISY_create(radius=10), patches, 1)
        return to_bytes(normalised(np.sqrt(np.maximum(found, 0))))


class Brief(Descriptor):
    """256 comparisons of random points (Calonder et al. 2010)."""

    dimension, metric, side = 32, "hamming", 58

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        return describe_tiles(cv2.xfeatures2d.BriefDescriptorExtractor_create(), patches, 1)


class Brisk(Descriptor):
    """512 comparisons of near points on rings (Leutenegger et al. 2011)."""

    dimension, metric, side = 64, "hamming", 40

    def __init__(self) -> None:
        self._brisk = create_brisk()  # slow to make

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        return describe_tiles(self._brisk, patches, 12)


class Orb(Descriptor):
    """256 comparisons, chosen to be uncorrelated (Rublee et al. 2011)."""

    dimension, metric = 32, "hamming"

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        return describe_tiles(cv2.ORB_create(nlevels=1), patches, 31)
