"""The intersection of colour histograms (Swain and Ballard 1991), eight levels to a channel."""

import cv2
import numpy as np

from cbir.measures.protocols import MeasureOptions


class ColourHistogram:
    def __init__(self, options: MeasureOptions) -> None:
        pass

    def describe(self, rgb: np.ndarray) -> np.ndarray:
        counts = cv2.calcHist([rgb], [0, 1, 2], None, [8] * 3, [0, 256] * 3).astype(float)
        return counts / counts.sum()

    def compare(self, first: np.ndarray, second: np.ndarray) -> float:
        return float(np.minimum(first, second).sum())
