"""Converting keypoints and patches for OpenCV, whose first pixel has its centre at 0."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import cv2
import numpy as np

from cbir.features.descriptors.pooling import standardised
from cbir.features.protocols import KEYPOINT, keypoints_of

_TILES_PER_ROW = 16
_MARGIN = 32  # OpenCV drops keypoints near the border
create_brisk = getattr(cv2, "BRISK_create", None) or cv2.xfeatures2d.BRISK_create  # OpenCV 5 moved it


def from_opencv(found: Sequence[cv2.KeyPoint]) -> np.ndarray:
    if not found:
        return np.empty(0, KEYPOINT)
    columns = (np.fromiter(map(attrgetter(name), found), "f4", len(found)) for name in ("size", "response", "angle"))
    return keypoints_of(*cv2.KeyPoint_convert(found).T + 0.5, *columns)


def to_opencv(keypoints: np.ndarray, octaves: np.ndarray) -> list[cv2.KeyPoint]:
    columns = [keypoints["x"] - 0.5, keypoints["y"] - 0.5, keypoints["size"], keypoints["angle"], keypoints["response"]]
    return list(map(cv2.KeyPoint, *(column.tolist() for column in (*columns, octaves))))


def to_uint8(patches: np.ndarray) -> np.ndarray:
    """Convert patches to 8 bits, each at a contrast that those hold well."""
    return (standardised(patches) * 42 + 128.5).clip(0, 255).astype(np.uint8)


def describe_tiles(extractor: Any, patches: np.ndarray, size: float) -> np.ndarray:
    """Lay the patches out as one picture, and have OpenCV describe the centre of each."""
    count, side = patches.shape[:2]
    tiles = np.pad(to_uint8(patches), ((0, -count % _TILES_PER_ROW), (0, 0), (0, 0))).reshape(
        -1, _TILES_PER_ROW, side, side
    )
    mosaic = np.pad(tiles.swapaxes(1, 2).reshape(-1, _TILES_PER_ROW * side), _MARGIN, "edge")
    y, x = np.array(np.divmod(np.arange(count), _TILES_PER_ROW)) * side + _MARGIN + side // 2 + 0.5
    return extractor.compute(mosaic, to_opencv(keypoints_of(x, y, size), np.zeros(count, int)))[1]
