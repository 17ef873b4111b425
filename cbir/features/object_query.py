"""Object queries: a search for one object, such as a boxed letterhead or a logo, and not for a whole image."""

from collections.abc import Iterator

import cv2
import numpy as np

from cbir.features.extractor import Detection, Extractor
from cbir.features.orientation import UPRIGHT
from cbir.features.pyramid import Pyramid
from cbir.features.table import Features
from cbir.parallel import on_demand


def flatness(grey: np.ndarray, tones: int) -> float:
    """Return the share of the pixels that lie in the commonest few of 16 bands of grey."""
    bands = np.sort(np.bincount(grey[::4, ::4].ravel() >> 4))
    return float(bands[-tones:].sum() / bands.sum())


def is_graphic(extractor: Extractor, detection: Detection) -> bool:
    """Say whether a picture is a graphic, such as a logo: a few flat tones, without the many details of a page."""
    parameters = extractor.parameters
    flat = flatness(detection.pyramid.grey, parameters.graphic_tones) >= parameters.min_graphic_share
    return len(detection.keypoints) <= extractor.options.features and flat


class ObjectQuery:
    """The pixels of an object query. A hit may show the object tiny or as its negative, so it has several views."""

    def __init__(self, extractor: Extractor, detection: Detection) -> None:
        self._extractor, self._frame, self._pyramid = extractor, detection.frame, detection.pyramid

    def small_views(self) -> Iterator[tuple[Features, bool]]:
        """Yield its features at each small size, placed in its full frame, and whether they are of its negative.

        The keypoints of a small picture are not just the largest of a large one's, so they are detected afresh.
        """
        parameters = self._extractor.parameters
        for side in parameters.object_view_sides:
            if (scale := side / max(self._frame[:2])) < 1:
                width, height = (max(1, round(length * scale)) for length in self._frame[:2])
                small = cv2.resize(self._pyramid.pixels, (width, height), interpolation=cv2.INTER_AREA)
                pyramid = self._extractor.pyramid(small)
                if len(keypoints := self._extractor.keypoints(pyramid, parameters.object_view_keypoints)):
                    opposed = keypoints.copy()
                    opposed["angle"] += 180 * (keypoints["angle"] != UPRIGHT)
                    for inverted, seen, own in ((False, pyramid, keypoints), (True, pyramid.negative(), opposed)):
                        yield self._extractor.query_features(Detection(self._frame, seen, own)), inverted

    def describe(self, keypoints: np.ndarray, mirrored: bool, inverted: bool) -> np.ndarray:
        """Describe its pixels, or those of its negative, at the given keypoints."""
        return self._extractor.descriptor.describe(self._inverted if inverted else self._pyramid, keypoints, mirrored)

    @on_demand
    def _inverted(self) -> Pyramid:
        return self._pyramid.negative()
