"""The baseline, which does not look at the picture."""

import numpy as np

from cbir.keywords.segmenters import Segmenter


class Grid(Segmenter):
    """Three by three cells."""

    def divide(self, rgb: np.ndarray) -> np.ndarray:
        y, x = np.indices(rgb.shape[:2])
        return 3 * y // len(rgb) * 3 + 3 * x // rgb.shape[1]
