"""Synthetic images, as features only: pieces of real photos, moved about, with their descriptors perturbed."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from cbir.features import Extractor, Features, FeatureTable, Frame
from cbir.features.table import as_packed
from cbir.images import load
from cbir.parallel import stream

_PIECES = 8
_NOISE = 0.25  # of the difference between two random descriptors, so that it has their covariance
_NOISE_ROWS = 500_000
_FRAME = Frame(640, 480, 640, 480, 0)


class Distractors:
    """A piece is a band of one photo, which keeps that photo's word frequencies and bursts."""

    def __init__(self, photos: Sequence[Path], extractor: Extractor, cache: Path, workers: int) -> None:
        if not cache.exists():
            found = stream(lambda path: _top_down(extractor.extract(load(path))), photos, workers)
            np.savez(partial := cache.with_name("partial.npz"), **FeatureTable.join(list(found)))  # type: ignore[arg-type]
            partial.rename(cache)
        with np.load(cache) as stored:
            self._keypoints, self._descriptors = as_packed(stored["keypoints"]), stored["descriptors"]
        first, second = np.random.default_rng(0).integers(len(self._descriptors), size=(2, _NOISE_ROWS))
        spread = self._descriptors[first].astype(np.int16) - self._descriptors[second]
        self._noise = np.rint(np.float32(_NOISE) * spread).astype(np.int8)
        self._count = extractor.options.features // _PIECES

    def make(self, random: np.random.Generator) -> Features:
        rows = (
            random.integers(len(self._descriptors) - self._count, size=(_PIECES, 1)) + np.arange(self._count)
        ).ravel()
        noise = self._noise[random.integers(_NOISE_ROWS - len(rows)) :][: len(rows)]
        descriptors = cv2.add(self._descriptors.take(rows, axis=0), noise, dtype=cv2.CV_8U)
        keypoints = self._keypoints.take(rows, axis=0)
        keypoints[:, :2] += random.integers(2**16, size=(_PIECES, 2), dtype=np.uint16).repeat(self._count, axis=0)
        return Features(_FRAME, keypoints, descriptors)


def _top_down(features: Features) -> Features:
    order = np.argsort(features.keypoints[:, 1])
    return Features(features.frame, features.keypoints[order], features.descriptors[order])
