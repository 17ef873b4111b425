"""From a decoded picture to its features."""

import cv2
import numpy as np

from cbir.features.handedness import needs_flip
from cbir.features.protocols import DESCRIPTORS, DETECTORS
from cbir.features.spread import spread
from cbir.features.table import Features, Frame, pack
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
        flipped = needs_flip(picture.pixels)
        grey = cv2.flip(picture.pixels, 1) if flipped else np.ascontiguousarray(picture.pixels)
        scale = self.scale(picture.width, picture.height)
        size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
        if size != grey.shape[::-1]:
            grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        panorama_share = max(1, grey.size / self.options.max_side**2)
        keypoints = spread(self.detector.detect(grey), grey.shape, round(self.options.features * panorama_share))
        frame = Frame(*size, picture.width, picture.height, int(flipped))
        return Features(frame, pack(keypoints, frame), self.descriptor.describe(grey, keypoints))
