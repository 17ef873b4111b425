"""Making any measure symmetric and blind to mirroring, exactly."""

import hashlib
from collections.abc import Iterable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from cbir.errors import InputError
from cbir.features.handedness import needs_flip
from cbir.images import ImageLike, detach, load
from cbir.measures.protocols import MEASURES, MeasureOptions
from cbir.parallel import stream, worker_count


class Described(NamedTuple):
    digest: bytes
    description: Any


class Comparer:
    """Describes each image once, for any number of comparisons. `options` are the fields of `MeasureOptions`."""

    def __init__(self, measure: str = "local", **options: Any) -> None:
        self._options = MeasureOptions(**options)
        if self._options.distance and not hasattr(MEASURES[measure], "kind"):
            raise InputError(f"the measure {measure} takes no distance: those are between histograms, as in lbp")
        self._measure = MEASURES[measure](self._options)

    def describe(self, image: ImageLike) -> Described:
        rgb = load(image, colour=True).pixels
        rgb = np.ascontiguousarray(rgb[:, ::-1] if self._options.mirror and needs_flip(rgb) else rgb)
        return Described(repr(rgb.shape).encode() + hashlib.sha256(rgb.data).digest(), self._measure.describe(rgb))

    def compare(self, first: Described, second: Described) -> float:
        if first.digest == second.digest:
            return 1.0
        first, second = sorted((first, second), key=lambda described: described.digest)
        return min(1.0, max(0.0, float(self._measure.compare(first.description, second.description))))

    def matrix(self, images: Iterable[ImageLike], workers: int | None = None) -> np.ndarray:
        """The similarities of all pairs."""
        described = list(stream(self.describe, map(detach, images), worker_count(workers)))
        matrix = np.eye(len(described))
        values = stream(lambda pair: self.compare(*pair), combinations(described, 2), worker_count(workers))
        matrix[np.triu_indices(len(described), 1)] = list(values)
        return np.maximum(matrix, matrix.T)


def similarity(a: ImageLike, b: ImageLike, measure: str = "local", **options: Any) -> float:
    """How alike two images are, from 0 to 1. It is symmetric, and 1 for an image with itself or with its mirror."""
    return float(Comparer(measure, **options).matrix([a, b])[0, 1])


def distance(a: ImageLike, b: ImageLike, measure: str = "local", **options: Any) -> float:
    """1 minus `similarity`."""
    return 1 - similarity(a, b, measure, **options)
