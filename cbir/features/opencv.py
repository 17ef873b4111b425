"""Keypoints to and from OpenCV's, whose first pixel has its centre at 0."""

from collections.abc import Sequence
from operator import attrgetter

import cv2
import numpy as np

from cbir.features.protocols import KEYPOINT, keypoints_of


def from_opencv(found: Sequence[cv2.KeyPoint]) -> np.ndarray:
    if not found:
        return np.empty(0, KEYPOINT)
    columns = (np.fromiter(map(attrgetter(name), found), "f4", len(found)) for name in ("size", "response", "angle"))
    return keypoints_of(*cv2.KeyPoint_convert(found).T + 0.5, *columns)


def to_opencv(keypoints: np.ndarray, octaves: np.ndarray) -> list[cv2.KeyPoint]:
    columns = [keypoints["x"] - 0.5, keypoints["y"] - 0.5, keypoints["size"], keypoints["angle"], keypoints["response"]]
    return list(map(cv2.KeyPoint, *(column.tolist() for column in (*columns, octaves))))
