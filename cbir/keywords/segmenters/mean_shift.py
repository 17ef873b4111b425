"""Mean shift (Comaniciu and Meer 2002): OpenCV's filter, then pixels of one mode joined and small regions absorbed."""

import cv2
import numpy as np

from cbir.keywords.segmenters import Segmenter
from cbir.keywords.segmenters.graphs import joined, means, neighbours

_SPACE, _RANGE = 4, 14  # pixels, and levels of 8-bit L*a*b*
_SAME_MODE = 3
_SMALLEST = (0.001, 0.003, 0.006, 0.012, 0.02, 0.02)  # shares of the picture, round by round


class MeanShift(Segmenter):
    """Modes of position and colour."""

    def divide(self, rgb: np.ndarray) -> np.ndarray:
        lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
        modes = cv2.pyrMeanShiftFiltering(lab, _SPACE, _RANGE, maxLevel=0).astype(np.float32)
        pixels = np.arange(len(rgb) * rgb.shape[1]).reshape(rgb.shape[:2])
        (first, second), same = (
            neighbours(pixels),
            np.linalg.norm(np.subtract(*neighbours(modes)), axis=1) <= _SAME_MODE,
        )
        labels = joined(pixels.size, first[same], second[same])
        for share in _SMALLEST:
            apart = labels[first] != labels[second]
            first, second = first[apart], second[apart]
            own, other = labels[np.concatenate([first, second])], labels[np.concatenate([second, first])]
            small, colours = np.bincount(labels)[own] < share * pixels.size, means(labels, modes)
            own, other = own[small], other[small]
            order = np.lexsort((np.square(colours[own] - colours[other]).sum(axis=1), own))
            nearest = order[np.diff(own[order], prepend=-1) > 0]
            labels = joined(len(colours), own[nearest], other[nearest])[labels]
        return labels.reshape(rgb.shape[:2])
