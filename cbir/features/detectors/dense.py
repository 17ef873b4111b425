"""Keypoints on a regular grid."""

import cv2
import numpy as np

from cbir.features.orientation import UPRIGHT
from cbir.features.protocols import Detector, keypoints_of
from cbir.features.pyramid import Pyramid

_SIZES = (4, 6, 9)  # of the keypoints, in pixels
_SPACING = 4  # in units of their size


class DenseGrid(Detector):
    """Upright patches on centred grids of three scales, leaving out plain ones."""

    oriented = True

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        grey, found = pyramid.grey.astype(np.float32), []
        for size in _SIZES:
            step = _SPACING * size
            y, x = np.meshgrid(*((np.arange(side // step) + 0.5) * step + side % step / 2 for side in grey.shape))
            variance = cv2.blur(grey**2, (step + 1,) * 2) - cv2.blur(grey, (step + 1,) * 2) ** 2
            found.append(
                keypoints_of(
                    x.ravel(), y.ravel(), size, np.sqrt(np.abs(variance[y.astype(int), x.astype(int)])).ravel(), UPRIGHT
                )
            )
        keypoints = np.concatenate(found)
        return keypoints[keypoints["response"] > 1]
