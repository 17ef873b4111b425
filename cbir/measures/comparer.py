"""Comparing images by a measure. Ours are made symmetric and blind to mirroring, exactly; a user's is left as it is."""

import hashlib
from collections.abc import Iterable
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from cbir.errors import InputError
from cbir.features.preprocessing import needs_flip
from cbir.images import ImageLike, detach, load
from cbir.measures.own import Function, OwnMeasure
from cbir.measures.protocols import MEASURES, Measure, MeasureOptions
from cbir.parallel import stream, without_library_threads, worker_count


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

    def __init__(self, measure: str | Function = "local", **options: Any) -> None:
        self._options = MeasureOptions(**{"mirror": not callable(measure), **options})
        self._measure: Measure | OwnMeasure
        self.name: str
        if callable(measure):
            if self._options != MeasureOptions(mirror=self._options.mirror):
                raise InputError("a function as the measure takes no option but mirror")
            self._measure = measure if isinstance(measure, OwnMeasure) else OwnMeasure(measure)
            self.name, self.is_distance = self._measure.name, self._measure.is_distance
            return
        if self._options.distance and not hasattr(MEASURES[measure], "kind"):
            raise InputError(f"the measure {measure} takes no distance: those are between histograms, as in lbp")
        self._measure, self.name, self.is_distance = MEASURES[measure](self._options), measure, False

    @without_library_threads()
    def describe(self, image: ImageLike) -> Described:
        """All that `compare` needs of an image. It is good only for a comparer with the same settings."""
        rgb = load(image, colour=True).pixels
        rgb = np.ascontiguousarray(rgb[:, ::-1] if self._options.mirror and needs_flip(rgb) else rgb)
        description = rgb.copy() if isinstance(self._measure, OwnMeasure) else self._measure.describe(rgb)
        return Described(repr(rgb.shape).encode() + hashlib.sha256(rgb.data).digest(), description)

    @without_library_threads()
    def value(self, first: Described, second: Described) -> float:
        """What the measure gives for two results of `describe`: a distance if `is_distance`, or else a similarity."""
        if isinstance(own := self._measure, OwnMeasure):
            hands = (second.description, second.description[:, ::-1])[: 1 + self._options.mirror]
            return (min if self.is_distance else max)(own(first.description, hand) for hand in hands)
        if first.digest == second.digest:
            return 1.0
        first, second = sorted((first, second), key=lambda described: described.digest)
        return min(1.0, max(0.0, float(own.compare(first.description, second.description))))

    def compare(self, first: Described, second: Described) -> float:
        """The similarity of two results of `describe`."""
        return similarity_from(self.value(first, second), self.is_distance)

    def values(self, images: Iterable[ImageLike], workers: int | None = None) -> np.ndarray:
        """The symmetric (n, n) `value` of n images. A function gets each pair once, the earlier image first."""
        described = list(stream(self.describe, map(detach, images), worker_count(workers)))
        values, pairs = np.empty((len(described),) * 2), combinations_with_replacement(described, 2)
        upper = np.triu_indices(len(described))
        values[upper] = values.T[upper] = list(stream(lambda pair: self.value(*pair), pairs, worker_count(workers)))
        return values

    def matrix(self, images: Iterable[ImageLike], workers: int | None = None) -> np.ndarray:
        """The symmetric (n, n) similarities of n images. `workers` is a number of threads."""
        return np.vectorize(similarity_from, [float])(self.values(images, workers), self.is_distance)


def similarity_from(value: float, is_distance: bool) -> float:
    """A distance d gives 1 / (1 + d). Below 0, where that would not keep the order, it gives 1 - d."""
    if not is_distance:
        return value
    return 1 / (1 + value) if value >= 0 else 1 - value


def distance_from(value: float, is_distance: bool) -> float:
    return value if is_distance else 1 - value


def _measured(a: ImageLike, b: ImageLike, comparer: Comparer) -> tuple[float, bool]:
    return comparer.value(*stream(comparer.describe, map(detach, (a, b)), worker_count(None))), comparer.is_distance


def similarity(a: ImageLike, b: ImageLike, measure: str | Function = "local", **options: Any) -> float:
    """How alike two images are, from 0 to 1. It is symmetric, and 1 for an image with itself or with its mirror.

    An image is a path, a file's bytes, a PIL image, or an array: (height, width) grey or (height, width, 3) RGB.
    `measure` is a name from `cbir methods`, and `options` are the fields of `cbir.measures.MeasureOptions`.
    Values are comparable only under one measure.

    `measure` may also be your own function of two (height, width, 3) uint8 RGB arrays. A similarity is returned as
    the function gives it, and a distance d as 1 / (1 + d).

    >>> import cbir, skimage.data
    >>> cat, cup = skimage.data.chelsea(), skimage.data.coffee()
    >>> cbir.similarity(cat, cat[:, ::-1])
    1.0
    >>> cbir.similarity(cat, cat[50:250, 100:400]) > 0.5 > cbir.similarity(cat, cup)
    True
    >>> cbir.similarity(cat, cat[:, ::-1], lambda a, b: (a[0, 0] == b[0, 0]).all())
    0.0
    """
    return similarity_from(*_measured(a, b, Comparer(measure, **options)))


def distance(a: ImageLike, b: ImageLike, measure: str | Function = "local", **options: Any) -> float:
    """1 minus `similarity`, with the same arguments: from 0 to 1. It need not obey the triangle inequality.

    If `measure` is your own function and is a distance, this is its value.

    >>> import cbir, numpy
    >>> red = numpy.full((4, 4, 3), (255, 0, 0), numpy.uint8)
    >>> part_blue = red.copy()
    >>> part_blue[0] = 0, 0, 255
    >>> cbir.distance(red, part_blue, "colour-histogram")
    0.25
    >>> cbir.distance(red, part_blue, lambda a, b: (a != b).any(axis=2).sum())
    4.0
    """
    return distance_from(*_measured(a, b, Comparer(measure, **options)))
