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
_TILE = 32  # pixels
_NOISE = 2.0  # grey levels
_GROUND = 40  # grey levels
_PRINTED = 1.15  # 98 in 100 photos are below it, and 99 in 100 pages above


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
    They are compared tile by tile, as a scanner's black margin would outweigh the text.
    """
    tiles, levels = [max(1, side // _TILE) for side in grey.shape[::-1]], [grey]
    for _ in range(4):
        levels.append(cv2.pyrDown(levels[-1]))

    def contrast(octave: int) -> np.ndarray:
        lost = cv2.absdiff(level := levels[octave], cv2.pyrUp(levels[octave + 1], dstsize=level.shape[::-1]))
        return np.sqrt(cv2.resize(np.square(lost, dtype=np.float32), tiles, interpolation=cv2.INTER_AREA)).ravel()

    fine = contrast(0)
    fineness = np.quantile(fine / np.hypot(contrast(3), _NOISE), 0.5, weights=fine + 1e-6, method="inverted_cdf")
    tones = np.bincount(grey[::4, ::4].ravel())
    ground = np.convolve(tones, np.ones(_GROUND)).max() / tones.sum()
    return bool(fineness * math.sqrt(ground) > _PRINTED)
