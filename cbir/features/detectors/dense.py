"""Keypoints on a regular grid."""

import cv2
import numpy as np

from cbir.features.protocols import Detector, keypoints_of

_SIZES = (4, 6, 9)
_SPACING = 4  # sizes
_UP = 270  # the one direction, with down, that a mirror keeps


class DenseGrid(Detector):
    """Upright patches on centred grids of three scales, leaving out plain ones."""

    oriented = True

    def detect(self, pixels: np.ndarray) -> np.ndarray:
        grey, found = pixels.astype(np.float32), []
        for size in _SIZES:
            step = _SPACING * size
            y, x = np.meshgrid(*((np.arange(side // step) + 0.5) * step + side % step / 2 for side in grey.shape))
            variance = cv2.blur(grey**2, (step + 1,) * 2) - cv2.blur(grey, (step + 1,) * 2) ** 2
            found.append(
                keypoints_of(
                    x.ravel(), y.ravel(), size, np.sqrt(np.abs(variance[y.astype(int), x.astype(int)])).ravel(), _UP
                )
            )
        keypoints = np.concatenate(found)
        return keypoints[keypoints["response"] > 1]
