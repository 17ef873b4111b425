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
    """Describes each image once, for any number of comparisons. `measure` and `options` are those of `similarity`.

    >>> import cbir.measures, skimage.data
    >>> cat, cup = skimage.data.chelsea(), skimage.data.coffee()
    >>> comparer = cbir.measures.Comparer("colour-histogram")
    >>> comparer.matrix([cat, cat[20:], cup]).round(1)
    array([[1. , 1. , 0.2],
           [1. , 1. , 0.2],
           [0.2, 0.2, 1. ]])
    >>> known = comparer.describe(cat)
    >>> [comparer.compare(known, comparer.describe(image)) > 0.9 for image in (cat[20:], cup)]
    [True, False]
    """

    def __init__(self, measure: str = "local", **options: Any) -> None:
        self._options = MeasureOptions(**options)
        if self._options.distance and not hasattr(MEASURES[measure], "kind"):
            raise InputError(f"the measure {measure} takes no distance: those are between histograms, as in lbp")
        self._measure = MEASURES[measure](self._options)

    def describe(self, image: ImageLike) -> Described:
        """All that `compare` needs of an image. It is good only for a comparer with the same settings."""
        rgb = load(image, colour=True).pixels
        rgb = np.ascontiguousarray(rgb[:, ::-1] if self._options.mirror and needs_flip(rgb) else rgb)
        return Described(repr(rgb.shape).encode() + hashlib.sha256(rgb.data).digest(), self._measure.describe(rgb))

    def compare(self, first: Described, second: Described) -> float:
        """The similarity, from 0 to 1, of two results of `describe`."""
        if first.digest == second.digest:
            return 1.0
        first, second = sorted((first, second), key=lambda described: described.digest)
        return min(1.0, max(0.0, float(self._measure.compare(first.description, second.description))))

    def matrix(self, images: Iterable[ImageLike], workers: int | None = None) -> np.ndarray:
        """The symmetric (n, n) similarities of n images, with 1 on the diagonal. `workers` is a number of threads."""
        described = list(stream(self.describe, map(detach, images), worker_count(workers)))
        matrix = np.eye(len(described))
        values = stream(lambda pair: self.compare(*pair), combinations(described, 2), worker_count(workers))
        matrix[np.triu_indices(len(described), 1)] = list(values)
        return np.maximum(matrix, matrix.T)


def similarity(a: ImageLike, b: ImageLike, measure: str = "local", **options: Any) -> float:
    """How alike two images are, from 0 to 1. It is symmetric, and 1 for an image with itself or with its mirror.

    An image is a path, a file's bytes, a PIL image, or an array: (height, width) grey or (height, width, 3) RGB.
    `measure` is a name from `cbir methods`, and `options` are the fields of `cbir.measures.MeasureOptions`.
    Values are comparable only under one measure.

    >>> import cbir, skimage.data
    >>> cat, cup = skimage.data.chelsea(), skimage.data.coffee()
    >>> cbir.similarity(cat, cat[:, ::-1])
    1.0
    >>> cbir.similarity(cat, cat[50:250, 100:400]) > 0.5 > cbir.similarity(cat, cup)
    True
    """
    return float(Comparer(measure, **options).matrix([a, b])[0, 1])


def distance(a: ImageLike, b: ImageLike, measure: str = "local", **options: Any) -> float:
    """1 minus `similarity`, with the same arguments: from 0 to 1. It need not obey the triangle inequality.

    >>> import cbir, numpy
    >>> red = numpy.full((4, 4, 3), (255, 0, 0), numpy.uint8)
    >>> part_blue = red.copy()
    >>> part_blue[0] = 0, 0, 255
    >>> cbir.distance(red, part_blue, "colour-histogram")
    0.25
    """
    return 1 - similarity(a, b, measure, **options)
