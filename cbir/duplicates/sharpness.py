"""How sharp a frame is, beside others of the same view."""

import cv2
import numpy as np

from cbir.duplicates.alignment import grey_of

_EDGES = 0.1  # of the pixels: noise is everywhere, and is not counted


def sharpness_of(rgb: np.ndarray) -> float:
    """The fine detail on its strongest edges, over their contrast."""
    fine, middle, broad = (cv2.GaussianBlur(grey_of(rgb).astype(np.float32), (0, 0), blur) for blur in (0.7, 1.4, 4))
    contrast = np.abs(middle - broad)
    edges = contrast >= np.quantile(contrast, 1 - _EDGES)
    return float(np.abs(fine - middle)[edges].sum() / (contrast[edges].sum() + 1e-6))
