"""From a decoded picture to its features."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from cbir.errors import InputError
from cbir.features.affine import adapted
from cbir.features.handedness import needs_flip
from cbir.features.orientation import UP
from cbir.features.protocols import DESCRIPTORS, DETECTORS, Descriptor
from cbir.features.pyramid import Pyramid
from cbir.features.resolution import budget, is_printed, usual_scale, zooms
from cbir.features.spread import spread
from cbir.features.table import Features, Frame, pack, unpack
from cbir.images import ImageLike, Picture, Region, load
from cbir.options import BuildOptions


class Detection(NamedTuple):
    frame: Frame
    pyramid: Pyramid  # of the frame, or of a smaller copy
    keypoints: np.ndarray  # in the pyramid's pixels


class Extractor:
    def __init__(self, options: BuildOptions) -> None:
        self.options = options
        self.detector = DETECTORS[options.detector]()
        self.descriptor = _descriptor(options.descriptor, options.learned)
        if options.affine and not self.detector.finds_blobs:
            blobs = ", ".join(name for name in DETECTORS if DETECTORS[name].finds_blobs)
            raise InputError(
                f"affine adaptation needs blobs with a scale, which {options.detector} does not find; use {blobs}"
            )

    def read(self, image: ImageLike, region: Region | None = None) -> Picture:
        return load(image, region=region, needed_scale=self.scale, colour=self.detector.needs_colour)

    def scale(self, width: int, height: int) -> float:
        """The factor by which a photo of this size is resized. A printed picture may get more."""
        return usual_scale(self.options, width, height) * zooms(self.options, width, height)[0]

    def extract(self, picture: Picture) -> Features:
        return self._described(self.detect(picture), False)

    def extract_query(self, picture: Picture) -> Features:
        return self.query_features(self.detect(picture))

    def query_features(self, detection: Detection) -> Features:
        features = self._described(detection, self.describes_twice)
        upright = detection._replace(keypoints=detection.keypoints[detection.keypoints["angle"] == UP])
        if not (self.detector.falls_back_on_up and len(upright.keypoints)):
            return features
        return replace(features, with_up=partial(self._with_up, features, upright))

    def detect(self, picture: Picture) -> Detection:
        flipped = int(self.options.canonical and needs_flip(picture.pixels))
        usual = usual_scale(self.options, picture.width, picture.height)

        def framed(zoom: float) -> tuple[Frame, Pyramid]:
            width, height = (max(1, round(side * usual * zoom)) for side in (picture.width, picture.height))
            frame = Frame(width, height, picture.width, picture.height, flipped)
            return frame, Pyramid(in_frame(picture, frame))

        zoom, if_printed = zooms(self.options, picture.width, picture.height)
        if not picture.reload:  # a preview, which stands in for a larger picture
            if_printed = min(if_printed, picture.pixels.shape[1] / picture.width / usual)
        frame, pyramid = framed(zoom)
        if if_printed > zoom and is_printed(pyramid.grey):
            frame, pyramid = framed(zoom := if_printed)
        return Detection(frame, pyramid, self.keypoints(pyramid, budget(self.options, *frame[:2], zoom), zoom))

    def _described(self, detection: Detection, twice: bool) -> Features:
        frame, pyramid, keypoints = detection
        describe = partial(self.descriptor.describe, pyramid, keypoints)
        height, width = pyramid.grey.shape
        packed = pack(keypoints, frame._replace(width=width, height=height), self.options.affine, frame.width / width)
        return Features(frame, packed, describe(), describe(True) if twice else None)

    def _with_up(self, features: Features, upright: Detection, ups: Sequence[float]) -> Features:
        turned = np.tile(upright.keypoints, len(ups))
        turned["angle"] = np.repeat(ups, len(upright.keypoints))
        more = self._described(upright._replace(keypoints=turned), self.describes_twice)
        return Features(
            features.frame,
            np.vstack([features.keypoints, more.keypoints]),
            np.vstack([features.descriptors, more.descriptors]),
            None
            if features.mirrored is None or more.mirrored is None
            else np.vstack([features.mirrored, more.mirrored]),
        )

    @property
    def describes_twice(self) -> bool:
        return self.descriptor.mirror_permutation is None and not self.descriptor.mirror_invariant

    def as_query(self, features: Features, picture: Picture) -> Features:
        """With the descriptors of its mirror image, if nothing else gives them."""
        if not self.describes_twice:
            return features
        return replace(features, mirrored=self.describe_again(picture, features.frame, features.keypoints, True))

    def keypoints(self, pyramid: Pyramid, count: int, zoom: float = 1) -> np.ndarray:
        keypoints = spread(self.detector.detect(pyramid), pyramid.grey.shape, count, self.detector.size_power, zoom)
        if self.options.affine:
            keypoints = adapted(pyramid, keypoints)
        if len(keypoints) and (self.options.affine or not self.detector.oriented):
            keypoints["angle"] = self.detector.orient(pyramid, keypoints)
        return keypoints

    def describe_again(self, picture: Picture, frame: Frame, packed: np.ndarray, mirrored: bool = False) -> np.ndarray:
        """The descriptors of an image's stored keypoints."""
        return self.descriptor.describe(Pyramid(in_frame(picture, frame)), unpack(packed, frame), mirrored)


def descriptor_options(name: str) -> dict[str, Any]:
    """The build options for a descriptor's name, or for the file of a learned one, which an index keeps a copy of."""
    if name in DESCRIPTORS or not os.path.isfile(file := os.path.expanduser(name)):
        return {"descriptor": name}
    from cbir.features.learned.model import Learned

    return {"descriptor": "learned", "learned": Learned.from_text(Path(file).read_bytes(), name).to_text()}


@lru_cache(8)
def _descriptor(name: str, learned: str | None) -> Descriptor:
    if name != "learned" or learned is None:
        return DESCRIPTORS[name]()
    from cbir.features.learned.model import Learned

    return Learned.from_text(learned)


def in_frame(picture: Picture, frame: Frame) -> np.ndarray:
    pixels = picture.pixels_for(frame.width)
    pixels = cv2.flip(pixels, 1) if frame.flipped else np.ascontiguousarray(pixels)
    if pixels.shape[:2] == (frame.height, frame.width):
        return pixels
    shrinks = frame.width * frame.height < frame.source_width * frame.source_height
    return cv2.resize(pixels, frame[:2], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
