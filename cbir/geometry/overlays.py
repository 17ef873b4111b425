"""Finding the inliers that lie on something added to both pictures: a border, a timestamp or a watermark."""

import cmath
import math

import numpy as np

from cbir.features.table import POSITION_STEPS, STEPS_PER_OCTAVE
from cbir.geometry.consensus import scale_of
from cbir.geometry.evidence import exactness_of, strays_of
from cbir.geometry.matching import HIT_X, QUERY_X

_SQUARE_DEGREES = 3.5
_WHOLE = 0.6  # of the features: when this many agree, it is the same picture, wherever they lie
_MARGIN = 0.2  # of each side
_SAME_SPOT = 0.06  # of each side
_CENTRED = 0.04  # of each side
_STRIP = 0.14  # of the content's breadth
_LINE = 3  # times as long as broad
_DIRECTIONS = np.exp(1j * np.radians(np.arange(0, 180, 4)))

_PRINTED = 0.5  # the exactness of one stamp on two pictures
_MOST_ZOOM = 1.6  # a stamp is sized to its picture
_REPEATED = 0.15  # strays for each inlier
_COARSEST = 100  # keypoints
_SAME_KEYPOINT = (3.0, 0.4)  # pixels and octaves
_COARSE_SHARE = 0.3  # a copy repeats about half or more, and two photos under one pattern under a fifth


def without_overlays(
    columns: np.ndarray,
    inliers: np.ndarray,
    affine: np.ndarray,
    sizes: np.ndarray,
    keypoints: tuple[np.ndarray, np.ndarray],
    opposite: bool,
) -> np.ndarray:
    """The inliers that are on no overlay. `keypoints` is both pictures', packed and as stored."""
    chosen, kept = np.flatnonzero(inliers), np.zeros_like(inliers)
    if len(chosen) >= _WHOLE * max(map(len, keypoints)):
        return inliers
    ours, theirs = (columns[x, chosen] + 1j * columns[x + 1, chosen] for x in (QUERY_X, HIT_X))
    if _is_line_through_centres(ours, theirs, affine, sizes, keypoints):
        return kept
    if (quarters := _quarter_turns(ours, theirs, affine)) is None:  # other overlays are laid square to their picture
        return inliers
    stamped = _is_repeated_stamp(columns, len(chosen), affine, sizes)
    if stamped and _coarse_share(theirs, affine, sizes, keypoints, opposite) < _COARSE_SHARE:
        return kept
    ours, theirs = _from_centre(ours, *sizes[:2]) * 1j**quarters, _from_centre(theirs, *sizes[2:])

    # Borders and timestamps lie along the same edge of both. The overlap of a panorama's frames does not.
    inside = np.ones(len(chosen), bool)
    for first, second in ((ours.real, theirs.real), (ours.imag, theirs.imag)):
        inside &= (np.minimum(np.abs(first), np.abs(second)) < 0.5 - _MARGIN) | (first * second < 0)
    # A watermark has the same place in both. Two pictures that lined up so would agree in more than a strip.
    if inside.any() and np.median(np.abs(ours - theirs)[inside]) < _SAME_SPOT:
        inside &= _breadth(ours[inside], 0.15) >= _STRIP * _content_breadth(keypoints)
    kept[chosen[inside]] = True
    return kept


def _is_line_through_centres(
    ours: np.ndarray, theirs: np.ndarray, affine: np.ndarray, sizes: np.ndarray, keypoints: tuple[np.ndarray, ...]
) -> bool:
    """A slanted watermark takes its size and angle from each picture's shape, but keeps to the middle."""
    if np.abs(affine @ (sizes[0] / 2, sizes[1] / 2, 1) / sizes[2:] - 0.5).max() > _CENTRED:
        return False
    for points in (_from_centre(ours, *sizes[:2]), _from_centre(theirs, *sizes[2:])):
        # How far 70% of the points reach from each line through the centre.
        reaches = np.sort(np.abs((points * _DIRECTIONS[:, None]).imag))[:, int(0.7 * len(points))]
        if reaches.min() > reaches.max() / _LINE or 2 * reaches.min() > _STRIP * _content_breadth(keypoints):
            return False
    return True


def _is_repeated_stamp(columns: np.ndarray, inliers: int, affine: np.ndarray, sizes: np.ndarray) -> bool:
    """It fits to a fraction of a pixel, and also matches itself elsewhere. So does a copy of a page of text."""
    zoom = scale_of(affine) * math.hypot(*sizes[:2]) / math.hypot(*sizes[2:])
    return (
        1 / _MOST_ZOOM < zoom < _MOST_ZOOM
        and exactness_of(columns, affine, inliers) >= _PRINTED
        and strays_of(columns, affine, sizes).sum() >= _REPEATED * inliers
    )


def _coarse_share(
    inliers: np.ndarray, affine: np.ndarray, sizes: np.ndarray, keypoints: tuple[np.ndarray, ...], opposite: bool
) -> float:
    """The share of the largest keypoints that both have, where the hit's `inliers` lie. Those see past a fine mark.

    It is the lower of the two pictures' shares, as a plain sky has no keypoints but the mark's.
    """
    ours, theirs = (
        own[:, :2] * size / POSITION_STEPS for own, size in zip(keypoints, sizes.reshape(2, 2), strict=True)
    )
    if opposite:
        theirs[:, 0] = sizes[2] - theirs[:, 0]
    scale, places = scale_of(affine), (ours @ affine[:, :2].T + affine[:, 2], theirs)
    octaves = keypoints[0][:, 2] / STEPS_PER_OCTAVE + math.log2(scale), keypoints[1][:, 2] / STEPS_PER_OCTAVE
    low, high = np.quantile([inliers.real, inliers.imag], (0.05, 0.95), axis=1)
    shares = []
    for own, other in ((0, 1), (1, 0)):
        findable = octaves[own] >= octaves[other].min()  # a reduced copy has lost the finest ones
        rows = np.flatnonzero(((places[own] >= low) & (places[own] <= high)).all(axis=1) & findable)
        rows = rows[np.argsort(octaves[own][rows], kind="stable")[-_COARSEST:]]
        apart = np.abs(places[own][rows, None] @ (1, 1j) - places[other] @ (1, 1j))
        alike = np.abs(octaves[own][rows, None] - octaves[other]) < _SAME_KEYPOINT[1]
        shares.append((alike & (apart < _SAME_KEYPOINT[0] * max(1, scale))).any(axis=1).sum() / max(len(rows), 1))
    return min(shares)


def _quarter_turns(ours: np.ndarray, theirs: np.ndarray, affine: np.ndarray) -> int | None:
    """The turn between two sets of complex points, if it is a whole number of right angles.

    A strip leaves the map free across itself, and a stretch turns the points, so either axis or the points may show it.
    """
    (a, b, _), (d, e, _) = affine
    for direction in (complex(a, d), complex(e, -b), np.vdot(ours - ours.mean(), theirs)):
        quarters = cmath.phase(direction) / (math.pi / 2)
        if abs(quarters - round(quarters)) <= _SQUARE_DEGREES / 90:
            return round(quarters)
    return None


def _from_centre(points: np.ndarray, width: float, height: float) -> np.ndarray:
    return points.real / width - 0.5 + 1j * (points.imag / height - 0.5)


def _content_breadth(keypoints: tuple[np.ndarray, ...]) -> float:
    everything = (_from_centre(own[:, 0] + 1j * own[:, 1], POSITION_STEPS, POSITION_STEPS) for own in keypoints)
    # Content that fills the frame has no long axis, and would measure more across a diagonal.
    return min(1, max(_breadth(points, 0.01) for points in everything))


def _breadth(points: np.ndarray, trimmed: float) -> float:
    """The width of complex points across their long axis, leaving out a share of them on each side."""
    centred = points - points.mean()
    across = np.sort((centred * cmath.rect(1, -cmath.phase((centred * centred).sum()) / 2)).imag)
    cut = int(len(points) * trimmed)
    return float(across[-1 - cut] - across[cut])
