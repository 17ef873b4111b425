"""The encoder and the ranker of each global descriptor."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from cbir.features import global_descriptors as global_descriptors
from cbir.features.histogram_distances import Distance, distance_named, earth_movers, intersection, similarities
from cbir.options import SearchOptions
from cbir.ranking.protocols import ENCODERS, Query, Support
from cbir.ranking.vectors import PictureEncoder, VectorRanker

_BLOCK = 4096  # histograms that are compared at a time


class HistogramEncoder(PictureEncoder):
    usual_distance: ClassVar[str] = "intersection"
    colour_bins: ClassVar[bool] = False

    @classmethod
    def distance(cls, name: str | None) -> Distance:
        return distance_named(name or cls.usual_distance, cls.colour_bins)


class ColourHistograms(HistogramEncoder):
    describe = staticmethod(global_descriptors.colour_histogram)
    dimension, colour_bins, by_colour = 512, True, True


class Correlograms(HistogramEncoder):
    describe = staticmethod(global_descriptors.correlogram)
    dimension, by_colour = 256, True


class BinaryPatterns(HistogramEncoder):
    describe = staticmethod(global_descriptors.binary_patterns)
    dimension, usual_distance = 118, "chi-square"


class OrientedGradients(HistogramEncoder):
    describe = staticmethod(global_descriptors.oriented_gradients)
    dimension, usual_distance = 900, "chi-square"


class SpatialPyramids(HistogramEncoder):
    describe = staticmethod(global_descriptors.spatial_pyramid)
    dimension = 1360


class TraceSignatures(HistogramEncoder):
    describe = staticmethod(global_descriptors.trace_signature)
    dimension = 128


class HistogramRanker(VectorRanker):
    """Ranks by a distance between global histograms."""

    accepts = frozenset({"neighbours", "distance"})

    @classmethod
    def check(cls, options: SearchOptions) -> None:
        super().check(options)
        kind: Any = ENCODERS[cls.needs]
        kind.distance(options.distance)

    def vectors_of(self, query: Query) -> np.ndarray:
        return np.array([self.encoder.describe(np.ascontiguousarray(query.picture[:, ::step])) for step in (1, -1)])

    def searchable(self, vectors: np.ndarray) -> np.ndarray:
        return np.sqrt(vectors)

    def expanded_vectors(self, query: Query, support: Sequence[Support]) -> np.ndarray:
        return np.array([np.mean(hand, axis=0) for hand in self.examples(query, support)], np.float32)

    def compare(self, queries: np.ndarray, vectors: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        distance, scores = self.encoder.distance(self.options.distance), np.zeros((len(vectors), 2))
        for hand, own in enumerate(queries):
            if hand and np.array_equal(own, queries[0]):
                return scores[:, [0, 0]]
            rows = np.flatnonzero(vectors.any(axis=1))
            if distance is earth_movers:
                rows = rows[allowed[rows]]
                nearest = np.argsort(intersection(own, vectors[rows]), kind="stable")
                rows = rows[nearest[: self.parameters.emd_shortlist]]
            for block in np.array_split(rows, 1 + len(rows) // _BLOCK):
                scores[block, hand] = similarities(distance, own, vectors[block])
        return scores


class ByColourHistogram(HistogramRanker):
    """The shares of 512 colours."""

    needs = "colour-histogram"


class ByCorrelogram(HistogramRanker):
    """How often each of 64 colours lies near itself."""

    needs = "correlogram"


class ByBinaryPatterns(HistogramRanker):
    """Texture, as the shares of local binary patterns."""

    needs = "lbp"


class ByOrientedGradients(HistogramRanker):
    """Layout, as gradient directions on a grid."""

    needs = "hog"


class BySpatialPyramid(HistogramRanker):
    """Edge points counted in ever finer grids."""

    needs = "spatial-pyramid"


class ByTraceSignature(HistogramRanker):
    """64 bits from the trace transform, for uncropped copies."""

    needs = "trace"
