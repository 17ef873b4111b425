"""Feature extraction: from a decoded picture to its keypoints and descriptors."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cbir.errors import InputError
from cbir.features.affine import adapt_affine_shapes
from cbir.features.orientation import UPRIGHT
from cbir.features.parameters import EXTRACTION, ExtractionParameters
from cbir.features.preprocessing import base_scale, in_frame, is_printed, keypoint_budget, needs_flip, zooms
from cbir.features.protocols import DESCRIPTORS, DETECTORS, Descriptor
from cbir.features.pyramid import Pyramid
from cbir.features.selection import select_keypoints
from cbir.features.table import Features, Frame, pack, unpack
from cbir.images import ImageLike, Picture, Region, load
from cbir.options import BuildOptions


class Detection(NamedTuple):
    """A picture's keypoints before they are described."""

    frame: Frame
    pyramid: Pyramid  # of the frame, or of a smaller copy
    keypoints: np.ndarray  # in the pyramid's pixels


class Extractor:
    """Finds and describes local features, with the detector and descriptor that the options name."""

    def __init__(self, options: BuildOptions, parameters: ExtractionParameters = EXTRACTION) -> None:
        self.options, self.parameters = options, parameters
        self.detector = DETECTORS[options.detector]()
        self.detector.parameters = parameters
        self.descriptor = _descriptor(options.descriptor, options.learned)
        if options.affine and not self.detector.finds_blobs:
            blobs = ", ".join(name for name in DETECTORS if DETECTORS[name].finds_blobs)
            raise InputError(
                f"affine adaptation needs blobs with a scale, which {options.detector} does not find; use {blobs}"
            )

    def read(self, image: ImageLike, region: Region | None = None) -> Picture:
        """Decode an image, at a reduced size where extraction needs no more."""
        return load(image, region=region, needed_scale=self.scale, colour=self.detector.needs_colour)

    def scale(self, width: int, height: int) -> float:
        """Return the factor by which a photo of this size is resized. A printed page may get more."""
        arguments = self.options, self.parameters, width, height
        return base_scale(*arguments) * zooms(*arguments)[0]

    def extract(self, picture: Picture) -> Features:
        """Return the features that an index stores."""
        return self._described(self.detect(picture), False)

    def extract_query(self, picture: Picture) -> Features:
        """Return the features of a query."""
        return self.query_features(self.detect(picture))

    def query_features(self, detection: Detection) -> Features:
        """Describe the keypoints of a query, which may need mirrored and reoriented descriptors too."""
        features = self._described(detection, self.describes_twice)
        upright = detection._replace(keypoints=detection.keypoints[detection.keypoints["angle"] == UPRIGHT])
        if not (self.detector.upright_fallback and len(upright.keypoints)):
            return features
        return replace(features, reoriented=partial(self._reoriented, features, upright))

    def detect(self, picture: Picture) -> Detection:
        """Choose the picture's frame, and find its keypoints there."""
        flipped = int(self.options.canonical and needs_flip(picture.pixels))
        base = base_scale(self.options, self.parameters, picture.width, picture.height)

        def framed(zoom: float) -> tuple[Frame, Pyramid]:
            width, height = (max(1, round(side * base * zoom)) for side in (picture.width, picture.height))
            frame = Frame(width, height, picture.width, picture.height, flipped)
            return frame, self.pyramid(in_frame(picture, frame))

        zoom, if_printed = zooms(self.options, self.parameters, picture.width, picture.height)
        if not picture.reload:  # a preview, which stands in for a larger picture
            if_printed = min(if_printed, picture.pixels.shape[1] / picture.width / base)
        frame, pyramid = framed(zoom)
        if if_printed > zoom and is_printed(pyramid.grey, self.parameters):
            frame, pyramid = framed(zoom := if_printed)
        budget = keypoint_budget(self.options, self.parameters, frame, zoom)
        return Detection(frame, pyramid, self.keypoints(pyramid, budget, zoom))

    def pyramid(self, pixels: np.ndarray) -> Pyramid:
        return Pyramid(pixels, self.parameters.first_blur)

    def _described(self, detection: Detection, with_mirrored: bool) -> Features:
        frame, pyramid, keypoints = detection
        describe = partial(self.descriptor.describe, pyramid, keypoints)
        height, width = pyramid.grey.shape
        packed = pack(keypoints, frame._replace(width=width, height=height), self.options.affine, frame.width / width)
        return Features(frame, packed, describe(), describe(True) if with_mirrored else None)

    def _reoriented(self, features: Features, upright: Detection, angles: Sequence[float]) -> Features:
        """Append the upright keypoints to `features` again, described at each of these angles."""
        turned = np.tile(upright.keypoints, len(angles))
        turned["angle"] = np.repeat(angles, len(upright.keypoints))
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
        """Whether a mirror image's descriptors must be computed, as they do not follow from the picture's own."""
        return self.descriptor.mirror_permutation is None and not self.descriptor.mirror_invariant

    def as_query(self, features: Features, picture: Picture) -> Features:
        """Add the mirror image's descriptors to stored features, if nothing else gives them."""
        if not self.describes_twice:
            return features
        return replace(features, mirrored=self.describe_again(picture, features.frame, features.keypoints, True))

    def keypoints(self, pyramid: Pyramid, count: int, zoom: float = 1) -> np.ndarray:
        """Detect keypoints, keep at most `count`, and give those their shape and angle."""
        found = self.detector.detect(pyramid)
        keypoints = select_keypoints(found, pyramid.grey.shape, count, self.detector.size_power, zoom, self.parameters)
        if self.options.affine:
            keypoints = adapt_affine_shapes(pyramid, keypoints, self.parameters)
        if len(keypoints) and (self.options.affine or not self.detector.oriented):
            keypoints["angle"] = self.detector.orient(pyramid, keypoints)
        return keypoints

    def describe_again(self, picture: Picture, frame: Frame, packed: np.ndarray, mirrored: bool = False) -> np.ndarray:
        """Compute the descriptors of an image's stored keypoints."""
        return self.descriptor.describe(self.pyramid(in_frame(picture, frame)), unpack(packed, frame), mirrored)


def descriptor_options(name: str) -> dict[str, Any]:
    """Return the build options for a descriptor's name, or for a learned one's file, which an index copies."""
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
