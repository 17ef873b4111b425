"""How many pixels and keypoints a picture gets."""

import math

import cv2
import numpy as np

from cbir.options import BuildOptions

MOST_ZOOM = 2.0  # times the usual side, for a picture whose detail calls for it
_FEATURES_AT_MOST_ZOOM = 3.0  # times the usual number
_LEAST_ZOOM = 1.25  # that is worth looking for
_MOST_REDUCTION = 10  # of a very large picture

# Small pictures have too few keypoints, so they are enlarged: (towards this long side, by at most this factor).
_ENLARGEMENTS = ((640, 2), (320, 4))
_LONGEST_PANORAMA = 5120
_GROUND = 20  # grey levels either side of the median
_PRINTED = 0.9  # nine in ten photos are below 0.7, and nearly all pages above 1


def usual_scale(options: BuildOptions, width: int, height: int) -> float:
    long, short, limit = max(width, height), min(width, height), options.max_side
    # Fitted by its long side, a panorama would be a sliver: keep half the limit on its short side.
    fitted = max(limit / long, min(limit / 2 / short, _LONGEST_PANORAMA / long))
    return min(fitted, max(1, *(min(side / long, factor) for side, factor in _ENLARGEMENTS)))


def zooms(options: BuildOptions, width: int, height: int) -> tuple[float, float]:
    """The multiples of its usual scale that a picture of this size gets if it is a photo, and if it is printed."""
    lost = 1 / usual_scale(options, width, height)
    if not options.adaptive or lost < _LEAST_ZOOM:
        return 1.0, 1.0
    return min(max(lost / _MOST_REDUCTION, 1), MOST_ZOOM), min(lost, MOST_ZOOM)


def budget(options: BuildOptions, width: int, height: int, zoom: float) -> int:
    """Of keypoints, for a frame of this size."""
    panorama_share = max(1, width * height / (zoom * options.max_side) ** 2)
    return round(options.features * panorama_share * zoom ** math.log(_FEATURES_AT_MOST_ZOOM, MOST_ZOOM))


def is_printed(grey: np.ndarray) -> bool:
    """Whether it is fine marks on a plain ground, as pages and drawings are.

    A photo has about as much contrast in each octave. Print has most in the finest, so reducing it has lost some.
    """
    contrasts, level = [], grey
    for _ in range(4):
        half = cv2.pyrDown(level)
        lost = cv2.norm(level, cv2.pyrUp(half, dstsize=level.shape[::-1]))
        contrasts.append(lost / math.sqrt(level.size))
        level = half
    sample = grey[::4, ::4].astype(np.int16)
    ground = np.mean(np.abs(sample - np.median(sample)) < _GROUND)
    return bool(contrasts[0] * math.sqrt(ground) > _PRINTED * contrasts[-1])
