"""A query that is one thing, such as a boxed letterhead or a logo. A hit may show it tiny, or as its negative."""

from collections.abc import Iterator
from functools import cached_property

import cv2
import numpy as np

from cbir.features.extractor import Detection, Extractor
from cbir.features.orientation import UP
from cbir.features.pyramid import Pyramid
from cbir.features.table import Features

_SIDES = (56, 112, 224)  # pixels; a small picture's keypoints are not just the largest of a large one's
_MOST_KEYPOINTS = 600  # at each
_TONES, _FLAT = 3, 0.8  # of 16 bands of grey, and the share of a graphic's pixels that are in those


def is_graphic(extractor: Extractor, detection: Detection) -> bool:
    """A few flat tones, and not the many details of a page."""
    bands = np.sort(np.bincount(detection.pyramid.grey[::4, ::4].ravel() >> 4))
    return len(detection.keypoints) <= extractor.options.features and bands[-_TONES:].sum() >= _FLAT * bands.sum()


class Thing:
    def __init__(self, extractor: Extractor, detection: Detection) -> None:
        self._extractor, self._frame, self._pyramid = extractor, detection.frame, detection.pyramid

    def small_views(self) -> Iterator[tuple[Features, bool]]:
        """Its features at each small size, in its full frame, and whether they are of its negative."""
        for side in _SIDES:
            if (scale := side / max(self._frame[:2])) < 1:
                width, height = (max(1, round(length * scale)) for length in self._frame[:2])
                pyramid = Pyramid(cv2.resize(self._pyramid.pixels, (width, height), interpolation=cv2.INTER_AREA))
                if len(keypoints := self._extractor.keypoints(pyramid, _MOST_KEYPOINTS)):
                    opposed = keypoints.copy()
                    opposed["angle"] += 180 * (keypoints["angle"] != UP)
                    for inverted, seen, own in ((False, pyramid, keypoints), (True, _negative(pyramid), opposed)):
                        yield self._extractor.query_features(Detection(self._frame, seen, own)), inverted

    def describe(self, keypoints: np.ndarray, mirrored: bool, inverted: bool) -> np.ndarray:
        return self._extractor.descriptor.describe(self._inverted if inverted else self._pyramid, keypoints, mirrored)

    @cached_property
    def _inverted(self) -> Pyramid:
        return _negative(self._pyramid)


def _negative(pyramid: Pyramid) -> Pyramid:
    return Pyramid(255 - pyramid.pixels)
