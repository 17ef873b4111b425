"""The regions of each image as a part of the index, one part for each segmenter."""

from typing import ClassVar

import numpy as np

from cbir.keywords.regions import FEATURES, describe_regions, small
from cbir.keywords.segmenters import REGIONS, SEGMENTERS
from cbir.ranking.pictures import PictureEncoder


class _Regions(PictureEncoder):
    dimension, by_colour = REGIONS * FEATURES, True
    segmenter: ClassVar[str]

    @classmethod
    def describe(cls, rgb: np.ndarray) -> np.ndarray:
        return cls.divide(rgb)[1].ravel()

    @classmethod
    def divide(cls, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels of the reduced picture, and the features of its regions."""
        labels = SEGMENTERS[cls.segmenter]().segment(rgb := small(rgb))
        return labels, describe_regions(rgb, labels)


class MeanShiftRegions(_Regions):
    segmenter = "mean-shift"


class CutRegions(_Regions):
    segmenter = "ncuts"


class IteratedCutRegions(_Regions):
    segmenter = "iterated-ncuts"


class GridRegions(_Regions):
    segmenter = "grid"
