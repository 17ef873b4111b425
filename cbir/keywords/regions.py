"""The shape, colour, texture and context of each region (Barnard et al. 2003). No feature tells left from right."""

from collections.abc import Iterable
from functools import cache
from typing import ClassVar

import cv2
import numpy as np

from cbir.errors import InputError
from cbir.features.global_descriptors import fitted
from cbir.keywords.segmenters import PARAMETERS, REGIONS, SEGMENTERS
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
    masks, colours = labels == np.arange(count, dtype=labels.dtype)[:, None, None], _colours(rgb)
    members = masks.reshape(count, -1).astype(np.float32)

    def sums(planes: np.ndarray) -> np.ndarray:
        return (planes.reshape(len(planes), -1) @ members.T).T.astype(float)

    areas = np.maximum(members.sum(axis=1, keepdims=True), 1)
    mean, squares, texture = (sums(planes) / areas for planes in (colours, colours**2, _texture(colours[3])))
    spread = np.sqrt(np.maximum(squares - mean**2, 0))
    moments = np.concatenate([mean.reshape(count, 3, 3), spread.reshape(count, 3, 3)], axis=2).reshape(count, -1)
    # A region's own colour counts once beside it, and so stands in where it reaches the picture's edge.
    around = sums(_surroundings(labels, colours[3:6])).reshape(count, 3, 4)
    context = ((around[..., :3] + mean[:, None, 3:6]) / (around[..., 3:] + 1)).reshape(count, -1)
    described = np.zeros((REGIONS, FEATURES), np.float32)
    described[:count] = np.hstack([_shapes(masks), moments, np.log(texture + 1e-3), context])
    return described


def _colours(rgb: np.ndarray) -> np.ndarray:
    """Return nine planes: RGB, L*a*b*, and the chromaticities r and g with the brightness S."""
    planes, values = np.empty((9, *rgb.shape[:2]), np.float32), rgb / np.float32(255)
    planes[:3], planes[3:6] = values.transpose(2, 0, 1), cv2.cvtColor(values, cv2.COLOR_RGB2Lab).transpose(2, 0, 1)
    total = planes[:3].sum(axis=0)
    planes[3:6] /= 100
    planes[6:8], planes[8] = (planes[:2] + 0.01) / (total + 0.03), total / 3
    return planes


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
    planes, bank = np.empty((16, *light.shape), np.float32), _gabor_bank()
    for at in range(4):
        level, rising, upright, falling = (np.abs(cv2.filter2D(light, -1, taps)) for taps in bank[4 * at : 4 * at + 4])
        planes[3 * at], planes[3 * at + 1], planes[3 * at + 2] = level, upright, (rising + falling) / 2
    blurred = [light, *(cv2.GaussianBlur(light, (0, 0), blur) for blur in (0.8, 1.6, 3.2, 6.4))]
    for at in range(4):
        cv2.absdiff(blurred[at], blurred[at + 1], planes[12 + at])
    return planes


def _shapes(masks: np.ndarray) -> np.ndarray:
    """Return the size, location, moment, compactness, convexity and boundary of each region."""
    (height, width), measures, points = masks.shape[1:], [], []
    for mask in masks.view(np.uint8):
        moments, contours = cv2.moments(mask), cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        outline, hull = max(contours, key=len)[:, 0], cv2.convexHull(np.concatenate(contours))
        perimeter = sum(cv2.arcLength(contour, True) for contour in contours) + 4
        hull_area = cv2.contourArea(hull) + cv2.arcLength(hull, True) / 2 + 1
        measures.append([*(moments[name] for name in ("m00", "m10", "m01", "nu20", "nu02")), perimeter, hull_area])
        points.append(outline[np.arange(_BOUNDARY_POINTS) * len(outline) // _BOUNDARY_POINTS])
    area, x, y, across, down, perimeter, hull_area = np.transpose(measures)
    x, y = x / area, y / area
    harmonics = np.abs(np.fft.rfft(np.linalg.norm(points - np.column_stack([x, y])[:, None], axis=2) + 0.5))
    return np.column_stack(
        [
            (area / (height * width)) ** 0.5,
            abs((x + 0.5) / width - 0.5),
            (y + 0.5) / height,
            np.log(across + down + 1 / (6 * area)),
            4 * np.pi * area / perimeter**2,
            area / hull_area,
            harmonics[:, 1 : _HARMONICS + 1] / harmonics[:, :1],
        ]
    )


def _surroundings(labels: np.ndarray, lab: np.ndarray) -> np.ndarray:
    """Return twelve planes: the colours of other regions just above, below and beside each pixel, and their number."""
    before, after, whole = slice(None, -_CONTEXT_DISTANCE), slice(_CONTEXT_DISTANCE, None), slice(None)
    planes = np.zeros((3, 4, *labels.shape), np.float32)
    for side, inside, outside in (
        (0, (after, whole), (before, whole)),
        (1, (before, whole), (after, whole)),
        (2, (whole, after), (whole, before)),
        (2, (whole, before), (whole, after)),
    ):
        apart = (labels[inside] != labels[outside]).astype(np.float32)
        planes[side, :3, inside[0], inside[1]] += lab[:, outside[0], outside[1]] * apart
        planes[side, 3][inside] += apart
    return planes.reshape(12, *labels.shape)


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
