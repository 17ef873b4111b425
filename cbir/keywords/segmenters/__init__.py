"""Image segmentation: dividing a small picture into regions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from cbir.registry import Registry

REGIONS = 10  # that describe an image, the largest first


@dataclass(frozen=True)
class SegmentationParameters:
    """Lengths are in pixels of the reduced picture, and colours in levels of 8-bit L*a*b*."""

    side: int = 128  # the long side to which a picture is reduced
    spatial_bandwidth: int = 4  # of mean shift
    colour_bandwidth: int = 14  # of mean shift
    same_mode: int = 3  # neighbouring pixels whose modes are this near in colour are one region
    # Round by round, a region under this share of the picture joins its most similar neighbour.
    min_region_shares: tuple[float, ...] = (0.001, 0.003, 0.006, 0.012, 0.02, 0.02)
    superpixel_side: int = 9  # of the SLIC superpixels that normalized cuts start from
    lab_weights: tuple[float, ...] = (0.6, 1.5, 1.5)  # in their affinity, where shading should count for little
    texture_weight: float = 1.5  # of the gradient's size in that affinity
    affinity_sigma: float = 18.0  # the difference in colour and texture at which the affinity falls off
    contour_scale: float = 25.0  # the contrast along a border at which it falls off
    distant_affinity: float = 0.02  # in iterated cuts, of two regions that do not touch
    min_keyword_overlap: float = 0.8  # the Bhattacharyya coefficient at which neighbours are shown as one region


PARAMETERS = SegmentationParameters()


class Segmenter(ABC):
    @abstractmethod
    def divide(self, rgb: np.ndarray) -> np.ndarray:
        """Return a label for each pixel."""

    def segment(self, rgb: np.ndarray) -> np.ndarray:
        """Label the largest regions from 0 by size, and all that is left over as `REGIONS`."""
        labels = self.divide(rgb)
        ranks = np.argsort(np.argsort(-np.bincount(labels.ravel()), kind="stable"))
        return np.minimum(ranks, REGIONS).astype(np.uint8)[labels]


class Grid(Segmenter):
    """Three by three cells."""

    def divide(self, rgb: np.ndarray) -> np.ndarray:
        y, x = np.indices(rgb.shape[:2])
        return 3 * y // len(rgb) * 3 + 3 * x // rgb.shape[1]


SEGMENTERS: Registry[Segmenter] = Registry(
    "segmenter",
    mean_shift="cbir.keywords.segmenters.mean_shift:MeanShift",
    ncuts="cbir.keywords.segmenters.normalized_cuts:NormalizedCuts",
    iterated_ncuts="cbir.keywords.segmenters.normalized_cuts:IteratedCuts",
    grid="cbir.keywords.segmenters:Grid",
)
DEFAULT_SEGMENTER = "mean-shift"
