"""A query that has pixels, so that it can be looked at again: smaller, rotated, tilted and in colour."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from cbir.features import Extractor, Features
from cbir.features.extractor import Detection, in_frame
from cbir.features.object_query import ObjectQuery, flatness, is_graphic
from cbir.geometry.placement import corners
from cbir.images import ImageLike, Picture, Region, load
from cbir.parallel import on_demand
from cbir.ranking import Query
from cbir.ranking.inverted_file import WordEncoder
from cbir.vocabulary import QuantisedFeatures, QueryView


class PixelQuery(Query):
    """Computes each attribute when it is first asked for, so a search pays only for what it reads.

    Its `encoder` and `allowed` must be set, or given by a subclass.
    """

    encoder: WordEncoder
    may_be_object = True  # a box or a graphic is then an object query

    def __init__(self, extractor: Extractor, image: ImageLike, region: Region | None) -> None:
        self.extractor, self.image, self.region, self.boxed = extractor, image, region, region is not None
        self._colours: dict[int, np.ndarray] = {}

    @on_demand
    def decoded(self) -> Picture:
        return self.extractor.read(self.image, self.region)

    @property
    def origin(self) -> tuple[int, int]:
        """Where its region starts in the image."""
        return self.decoded.left, self.decoded.top

    @on_demand
    def detection(self) -> Detection:
        return self.extractor.detect(self.decoded)

    @on_demand
    def features(self) -> Features:
        return self.extractor.query_features(self.detection)

    @on_demand
    def words(self) -> QuantisedFeatures:
        return self.encoder.quantise_query(self.features)

    @on_demand
    def object(self) -> ObjectQuery | None:
        """None for a whole-image query, any part of which may match."""
        is_object = self.may_be_object and (self.boxed or is_graphic(self.extractor, self.detection))
        return ObjectQuery(self.extractor, self.detection) if is_object else None

    @on_demand
    def flatness(self) -> float:
        return flatness(self.detection.pyramid.grey, self.extractor.parameters.graphic_tones)

    @on_demand
    def _small_views(self) -> list[QueryView]:
        views = self.object.small_views() if self.object else ()
        return [QueryView(features, self.encoder.quantise_query(features), inverted) for features, inverted in views]

    @property
    def views(self) -> list[QueryView]:
        return [*super().views, *self._small_views]

    def turn(self, ups: Sequence[float]) -> bool:
        def turned(view: QueryView) -> QueryView:
            if not view.features.reoriented:
                return view
            features = view.features.reoriented(ups)
            return QueryView(features, self.encoder.quantise_query(features, view.words.words), view.inverted)

        turnable = any(view.features.reoriented for view in self.views)
        (self.features, self.words, _), *self._small_views = map(turned, self.views)
        return turnable

    def colours(self, side: int) -> np.ndarray:
        """Return it in RGB, in the handedness of its frame, with at most `side` pixels on the long side."""
        if side not in self._colours:
            picture = load(self.image, region=self.region, needed_scale=lambda *size: side / max(size), colour=True)
            frame = self.detection.frame
            width, height = (max(1, round(own * min(side / max(frame[2:4]), 1))) for own in frame[2:4])
            self._colours[side] = in_frame(picture, frame._replace(width=width, height=height))
        return self._colours[side]

    def tilted(self, tilt: float, degrees: float, zoom: float) -> tuple[Features, np.ndarray]:
        """Return its features as if seen at a slant, and the 3x3 transform from its frame to theirs.

        The picture is stretched by `tilt` along one direction, keeping its area and its vertical lines.
        """
        pixels, frame, angle = self.detection.pyramid.pixels, self.detection.frame, math.radians(degrees)
        stretch = np.diag([tilt**0.5, tilt**-0.5]) @ [
            [math.cos(angle), math.sin(angle)],
            [-math.sin(angle), math.cos(angle)],
        ]
        linear = zoom * np.linalg.cholesky((stretch.T @ stretch)[::-1, ::-1]).T[::-1, ::-1]
        outline = corners(0, 0, *frame[:2]) @ linear.T
        transform = np.vstack([np.column_stack([linear, -outline.min(axis=0)]), (0, 0, 1)])
        width, height = np.ceil(np.ptp(outline, axis=0)).astype(int).tolist()
        warp = transform[:2] + np.column_stack([np.zeros((2, 2)), linear.sum(axis=1) / 2 - 0.5])  # to pixel centres
        pyramid = self.extractor.pyramid(cv2.warpAffine(pixels, warp, (width, height), borderValue=(128,) * 3))
        keypoints = self.extractor.keypoints(pyramid, math.ceil(max(len(self.detection.keypoints), 1) * min(zoom, 1)))
        return self.extractor.query_features(
            Detection(frame._replace(width=width, height=height), pyramid, keypoints)
        ), transform
