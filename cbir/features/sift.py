"""DoG keypoints (Lowe 2004) and RootSIFT (Arandjelović and Zisserman 2012), through OpenCV."""

from operator import attrgetter

import cv2
import numpy as np

from cbir.features.protocols import KEYPOINT

_FIELDS = ("size", "angle", "response", "octave")
_NORM = 512  # the length of a stored descriptor
_LEVELS = 3  # in an octave
_BLUR = 1.6  # of each octave's first level, in its pixels


class DifferenceOfGaussians:
    def detect(self, grey: np.ndarray) -> np.ndarray:
        found = cv2.SIFT_create(contrastThreshold=0.01, sigma=_BLUR, enable_precise_upscale=True).detect(grey, None)
        keypoints = np.empty(len(found), KEYPOINT)
        if found:
            keypoints["x"], keypoints["y"] = cv2.KeyPoint_convert(found).T + 0.5
            for name in _FIELDS:
                keypoints[name] = np.fromiter(map(attrgetter(name), found), KEYPOINT[name], len(found))
        return keypoints


class RootSift:
    dimension = 128
    dtype: type[np.generic] = np.uint8
    metric = "euclidean"
    # A mirror reverses the rows of the 4x4 grid and sends orientation bin o to -o.
    mirror_permutation = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8) % 8].ravel()

    def describe(self, grey: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
        if not len(keypoints):
            return np.empty((0, self.dimension), self.dtype)
        octaves = _in_undoubled_pyramid(keypoints["octave"])
        columns = [keypoints["x"] - 0.5, keypoints["y"] - 0.5, *(keypoints[name] for name in _FIELDS[:3]), octaves]
        located = list(map(cv2.KeyPoint, *(column.tolist() for column in columns)))
        sift = cv2.SIFT_create(sigma=_BLUR / 2).compute(grey, located)[1]
        rooted = np.sqrt(sift / np.maximum(sift.sum(axis=1, keepdims=True), 1))
        return np.minimum(rooted * _NORM + 0.5, 255).astype(np.uint8)


def _in_undoubled_pyramid(packed: np.ndarray) -> np.ndarray:
    """OpenCV's packed octave and level, for the same blur in a pyramid that starts at half the blur.

    Such a pyramid needs no doubled first octave, so it costs a quarter. Where it has a level as finely sampled as
    the detector's, that is used; otherwise the one at half the sampling.
    """
    octave, level = (packed & 255).astype(np.int8).astype(np.int32), packed >> 8 & 255
    return np.where((octave >= 0) & (level < _LEVELS), octave | (level + _LEVELS) << 8, (octave + 1) | level << 8)
