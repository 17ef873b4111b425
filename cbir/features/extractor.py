"""From a decoded picture to its features."""

import cv2
import numpy as np

from cbir.features.handedness import needs_flip
from cbir.features.orientation import orient
from cbir.features.patches import Sampler
from cbir.features.protocols import DESCRIPTORS, DETECTORS
from cbir.features.spread import spread
from cbir.features.table import Features, Frame, pack, unpack
from cbir.images import Picture
from cbir.options import BuildOptions

# Small pictures have too few keypoints, so they are enlarged: (towards this long side, by at most this factor).
_ENLARGEMENTS = ((640, 2), (320, 4))
_LONGEST_PANORAMA = 5120


class Extractor:
    def __init__(self, options: BuildOptions) -> None:
        self.options = options
        self.detector = DETECTORS[options.detector]()
        self.descriptor = DESCRIPTORS[options.descriptor]()

    def scale(self, width: int, height: int) -> float:
        """The factor by which a picture of this size is resized."""
        long, short, limit = max(width, height), min(width, height), self.options.max_side
        # Fitted by its long side, a panorama would be a sliver: keep half the limit on its short side.
        fitted = max(limit / long, min(limit / 2 / short, _LONGEST_PANORAMA / long))
        return min(fitted, max(1, *(min(side / long, factor) for side, factor in _ENLARGEMENTS)))

    def extract(self, picture: Picture) -> Features:
        scale = self.scale(picture.width, picture.height)
        size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
        frame = Frame(*size, picture.width, picture.height, int(self.options.canonical and needs_flip(picture.pixels)))
        grey = in_frame(picture.pixels, frame)
        panorama_share = max(1, grey.size / self.options.max_side**2)
        keypoints = spread(self.detector.detect(grey), grey.shape, round(self.options.features * panorama_share))
        if not self.detector.oriented:
            keypoints = orient(Sampler(grey), keypoints)
        return Features(frame, pack(keypoints, frame), self.descriptor.describe(grey, keypoints))

    def describe_again(self, picture: Picture, frame: Frame, packed: np.ndarray) -> np.ndarray:
        """The descriptors of an image's stored keypoints."""
        return self.descriptor.describe(in_frame(picture.pixels, frame), unpack(packed, frame))


def in_frame(pixels: np.ndarray, frame: Frame) -> np.ndarray:
    pixels = cv2.flip(pixels, 1) if frame.flipped else np.ascontiguousarray(pixels)
    if pixels.shape[:2] == (frame.height, frame.width):
        return pixels
    shrinks = frame.width * frame.height < frame.source_width * frame.source_height
    return cv2.resize(pixels, frame[:2], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
