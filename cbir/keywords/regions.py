"""The shape, colour, texture and context of each region (Barnard et al. 2003). No feature tells left from right."""

from collections.abc import Iterable
from functools import cache
from typing import Any, ClassVar

import cv2
import numpy as np

from cbir.errors import InputError
from cbir.features.global_descriptors import fitted
from cbir.keywords.segmenters import PARAMETERS, REGIONS, SEGMENTERS
from cbir.keywords.segmenters.graphs import region_means
from cbir.ranking.vectors import PictureEncoder

_BOUNDARY_POINTS, _HARMONICS = 32, 4  # of the Fourier descriptor of an outline
_CONTEXT_DISTANCE = 8  # pixels from a region to where the colour around it is taken
# The number of columns of each feature, in their order.
WIDTHS = {
    **{"size": 1, "location": 2, "moment": 1, "compactness": 1, "convexity": 1, "boundary": _HARMONICS},
    **{"rgb": 6, "lab": 6, "rgs": 6, "even": 6, "odd": 6, "dog": 4, "context": 9},
}
GROUPS = {
    "shape": ("moment", "compactness", "convexity", "boundary"),
    "colour": ("rgb", "lab", "rgs"),
    "texture": ("even", "odd", "dog"),
    "base": ("size", "location", "moment", "compactness"),
}
FEATURES = sum(WIDTHS.values())
DEFAULT_GROUPS = ("base", "lab", "rgs", "texture", "context")


def columns_of(groups: Iterable[str]) -> np.ndarray:
    """Return the columns of the features in these groups."""
    chosen = {part for group in groups for part in GROUPS.get(group, [group])}
    if not chosen or not chosen <= set(WIDTHS):
        raise InputError(f"choose feature groups from {', '.join([*GROUPS, *WIDTHS])}")
    return np.flatnonzero(np.repeat([name in chosen for name in WIDTHS], list(WIDTHS.values())))


def describe_regions(rgb: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return (REGIONS, FEATURES) values, with zero rows where there are fewer regions."""
    count = min(REGIONS, int(labels.max()) + 1)
    colours = _colours(rgb)
    mean, squares, texture = (
        region_means(labels, maps)[:count] for maps in (colours, colours**2, _texture(colours[..., 3]))
    )
    spread = np.sqrt(np.maximum(squares - mean**2, 0))
    moments = np.concatenate([mean.reshape(count, 3, 3), spread.reshape(count, 3, 3)], axis=2).reshape(count, -1)
    shapes = [_shape(labels == region) for region in range(count)]
    described = np.hstack([shapes, moments, np.log(texture + 1e-3), _context(labels, colours[..., 3:6], mean[:, 3:6])])
    return np.pad(described, ((0, REGIONS - count), (0, 0))).astype(np.float32)


def _colours(rgb: np.ndarray) -> np.ndarray:
    """Return nine channels: RGB, L*a*b*, and the chromaticities r and g with the brightness S."""
    values = rgb / np.float32(255)
    total = values @ np.ones((3, 1), np.float32)
    return np.dstack(
        [values, cv2.cvtColor(values, cv2.COLOR_RGB2Lab) / 100, (values[..., :2] + 0.01) / (total + 0.03), total / 3]
    )


@cache
def _gabor_bank() -> list[np.ndarray]:
    """Return the Gabor filters: even, then odd, at two scales in four directions."""
    bank = [
        cv2.getGaborKernel((4 * scale + 3,) * 2, scale, np.pi * turn / 4, 4 * scale, 0.7, phase, cv2.CV_32F)
        for phase in (0, np.pi / 2)
        for scale in (1, 2)
        for turn in range(4)
    ]
    return [(kernel - kernel.mean()) / np.abs(kernel).sum() for kernel in bank]


def _texture(light: np.ndarray) -> np.ndarray:
    """Return the Gabor energies, with the two diagonals averaged, and four differences of Gaussians."""
    energies = np.abs([cv2.filter2D(light, -1, kernel) for kernel in _gabor_bank()]).reshape(4, 4, *light.shape)
    folded = np.stack([energies[:, 0], energies[:, 2], (energies[:, 1] + energies[:, 3]) / 2], axis=1)
    blurred = [light, *(cv2.GaussianBlur(light, (0, 0), blur) for blur in (0.8, 1.6, 3.2, 6.4))]
    return np.dstack([*folded.reshape(-1, *light.shape), *np.abs(np.diff(blurred, axis=0))])


def _shape(mask: np.ndarray) -> list[float]:
    """Return the size, location, moment, compactness, convexity and boundary of one region."""
    (height, width), moments = mask.shape, cv2.moments(mask.view(np.uint8), True)
    area, contours = moments["m00"], cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    x, y, outline = moments["m10"] / area, moments["m01"] / area, max(contours, key=len)[:, 0]
    perimeter = sum(cv2.arcLength(contour, True) for contour in contours) + 4
    hull = cv2.convexHull(np.concatenate(contours))
    radii = np.hypot(*(outline[np.arange(_BOUNDARY_POINTS) * len(outline) // _BOUNDARY_POINTS] - (x, y)).T) + 0.5
    harmonics = np.abs(np.fft.rfft(radii))
    return [
        (area / mask.size) ** 0.5,
        abs((x + 0.5) / width - 0.5),
        (y + 0.5) / height,
        np.log(moments["nu20"] + moments["nu02"] + 1 / (6 * area)),
        4 * np.pi * area / perimeter**2,
        area / (cv2.contourArea(hull) + cv2.arcLength(hull, True) / 2 + 1),
        *harmonics[1 : _HARMONICS + 1] / harmonics[0],
    ]


def _context(labels: np.ndarray, lab: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Return the mean colour just above, below and beside each region; its own, where it reaches the picture's edge."""
    before, after = slice(None, -_CONTEXT_DISTANCE), slice(_CONTEXT_DISTANCE, None)
    sides: list[Any] = [
        [((after,), (before,))],
        [((before,), (after,))],
        [((..., after), (..., before)), ((..., before), (..., after))],
    ]
    colours = []
    for side in sides:
        sums = np.column_stack([own, np.ones(len(own))])
        for inside, outside in side:
            apart = labels[inside] != labels[outside]
            for channel, values in enumerate((*(lab[..., at][outside][apart] for at in range(3)), None)):
                sums[:, channel] += np.bincount(labels[inside][apart], values, REGIONS + 1)[: len(own)]
        colours.append(sums[:, :3] / sums[:, 3:])
    return np.hstack(colours)


class _Regions(PictureEncoder):
    """Stores each image's region features in the index. Each segmenter has its own part."""

    dimension, by_colour = REGIONS * FEATURES, True
    segmenter: ClassVar[str]

    @classmethod
    def describe(cls, rgb: np.ndarray) -> np.ndarray:
        return cls.divide(rgb)[1].ravel()

    @classmethod
    def divide(cls, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels of the reduced picture, and the features of its regions."""
        labels = SEGMENTERS[cls.segmenter]().segment(rgb := fitted(rgb, PARAMETERS.side))
        return labels, describe_regions(rgb, labels)


class MeanShiftRegions(_Regions):
    segmenter = "mean-shift"


class CutRegions(_Regions):
    segmenter = "ncuts"


class IteratedCutRegions(_Regions):
    segmenter = "iterated-ncuts"


class GridRegions(_Regions):
    segmenter = "grid"
