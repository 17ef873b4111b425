"""The global descriptors as measures."""

import numpy as np

from cbir.features.global_descriptors import PICTURE_SIDE, fitted
from cbir.features.histogram_distances import similarities
from cbir.measures.protocols import MeasureOptions
from cbir.ranking import histograms


class _HistogramMeasure:
    kind: type[histograms.HistogramEncoder]

    def __init__(self, options: MeasureOptions) -> None:
        self._distance, self._mirror = self.kind.distance(options.distance), options.mirror

    def describe(self, rgb: np.ndarray) -> np.ndarray:
        small = fitted(rgb, PICTURE_SIDE) if max(rgb.shape) > PICTURE_SIDE else rgb
        hands = (small, np.ascontiguousarray(small[:, ::-1]))[: 1 + self._mirror]
        return np.array([self.kind.describe(hand) for hand in hands])

    def compare(self, first: np.ndarray, second: np.ndarray) -> float:
        return float(similarities(self._distance, first[0], second).max())


class ColourHistogram(_HistogramMeasure):
    kind = histograms.ColourHistograms

    def describe(self, rgb: np.ndarray) -> np.ndarray:
        return self.kind.describe(rgb)[None]  # of every pixel, and the same in a mirror


class Correlogram(_HistogramMeasure):
    kind = histograms.Correlograms


class BinaryPatterns(_HistogramMeasure):
    kind = histograms.BinaryPatterns


class OrientedGradients(_HistogramMeasure):
    kind = histograms.OrientedGradients


class SpatialPyramid(_HistogramMeasure):
    kind = histograms.SpatialPyramids


class TraceSignature(_HistogramMeasure):
    kind = histograms.TraceSignatures
