"""Dividing a small picture into regions."""

from abc import ABC, abstractmethod

import numpy as np

from cbir.registry import Registry

REGIONS = 10


class Segmenter(ABC):
    @abstractmethod
    def divide(self, rgb: np.ndarray) -> np.ndarray:
        """A label for each pixel."""

    def segment(self, rgb: np.ndarray) -> np.ndarray:
        """The largest regions, numbered from 0 by size. What is left over is `REGIONS`."""
        labels = self.divide(rgb)
        ranks = np.argsort(np.argsort(-np.bincount(labels.ravel()), kind="stable"))
        return np.minimum(ranks, REGIONS).astype(np.uint8)[labels]


SEGMENTERS: Registry[Segmenter] = Registry(
    "segmenter",
    mean_shift="cbir.keywords.segmenters.mean_shift:MeanShift",
    ncuts="cbir.keywords.segmenters.normalized_cuts:NormalizedCuts",
    iterated_ncuts="cbir.keywords.segmenters.normalized_cuts:IteratedCuts",
    grid="cbir.keywords.segmenters.grid:Grid",
)
DEFAULT_SEGMENTER = "mean-shift"
