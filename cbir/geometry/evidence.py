"""How strongly a set of inliers says that two pictures show the same thing.

Counting them is not enough. Unrelated photos share borders, timestamps and watermarks, which match perfectly, and
text or brickwork offers so many matches that some always line up.
"""

import cmath
import math

import numpy as np

from cbir.features.table import POSITION_STEPS
from cbir.geometry.consensus import mark_inliers, scale_of, tolerance
from cbir.geometry.matching import HIT_X, QUERY_X, WEIGHT
from cbir.kernels import kernel

FEWEST_INLIERS = 6
LEAST_EVIDENCE = 3.5

_SAME_PLACE = 3.0  # pixels
_EXACT = 0.6  # pixels
_GRID = 8
_MOST_PER_CELL = 1.5  # one shared word or logo, however clear, fills few cells
_STRAY_COST = 1.25

_SQUARE_DEGREES = 3.5
_WHOLE = 0.6  # of the features: when this many agree, it is the same picture, wherever they lie
_MARGIN = 0.2  # of each side
_SAME_SPOT = 0.06  # of each side
_STRIP = 0.14  # of the content's breadth


@kernel
def one_per_location(columns: np.ndarray, inliers: np.ndarray, sizes: np.ndarray) -> int:
    """Unmark inliers that repeat a location in either picture, and count the rest."""
    shape = (2, int(max(sizes[1], sizes[3]) / _SAME_PLACE) + 2, int(max(sizes[0], sizes[2]) / _SAME_PLACE) + 2)
    taken = np.zeros(shape, np.bool_)
    count = 0
    for at in range(len(inliers)):
        if inliers[at]:
            for side, x in enumerate((QUERY_X, HIT_X)):
                row, column = int(columns[x + 1, at] / _SAME_PLACE), int(columns[x, at] / _SAME_PLACE)
                inliers[at] &= not taken[side, row, column]
                taken[side, row, column] = True
            count += inliers[at]
    return count


@kernel
def evidence_of(columns: np.ndarray, inliers: np.ndarray, affine: np.ndarray, sizes: np.ndarray) -> float:
    """The inliers' weight, capped in each cell of a grid, less what chance would give.

    Strays measure chance: matches of the right scale and angle that lie far from where the map puts them.
    """
    cells, totals = np.zeros((2, _GRID + 1, _GRID + 1)), np.zeros(2)
    alike, near = np.empty(len(inliers), np.bool_), np.empty(len(inliers), np.bool_)
    mark_inliers(columns, affine, np.inf, 0, 0.0, alike)
    mark_inliers(columns, affine, 4 * tolerance(scale_of(affine), sizes), 0, 0.0, near)
    strays = 0.0
    for at in range(len(inliers)):
        if inliers[at]:
            for side, x in enumerate((QUERY_X, HIT_X)):
                column = int(_GRID * columns[x, at] / sizes[2 * side])
                row = int(_GRID * columns[x + 1, at] / sizes[2 * side + 1])
                gain = min(columns[WEIGHT, at], _MOST_PER_CELL - cells[side, row, column])
                cells[side, row, column] += gain
                totals[side] += gain
        elif alike[at] and not near[at]:
            strays += columns[WEIGHT, at]
    return max(totals[0], totals[1]) - _STRAY_COST * math.sqrt(strays)


@kernel
def exactness_of(columns: np.ndarray, affine: np.ndarray, inliers: int) -> float:
    """The share of inliers that fit to a fraction of a pixel: near 1 for a copy, and far less for another view."""
    exact = np.empty(columns.shape[1], np.bool_)
    mark_inliers(columns, affine, _EXACT * max(1.0, scale_of(affine)), 0, 0.0, exact)
    return min(1.0, exact.sum() / (1.2 * inliers + 10))


def without_overlays(
    columns: np.ndarray,
    inliers: np.ndarray,
    affine: np.ndarray,
    sizes: np.ndarray,
    keypoints: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """The inliers that are not on something added to both pictures. `keypoints` is both pictures', packed."""
    chosen = np.flatnonzero(inliers)
    if len(chosen) >= _WHOLE * max(map(len, keypoints)):
        return inliers
    ours, theirs = (columns[x, chosen] + 1j * columns[x + 1, chosen] for x in (QUERY_X, HIT_X))
    if (quarters := _quarter_turns(ours, theirs, affine)) is None:  # an overlay is laid square to its picture
        return inliers
    ours, theirs = _from_centre(ours, *sizes[:2]) * 1j**quarters, _from_centre(theirs, *sizes[2:])

    # Borders and timestamps lie along the same edge of both. The overlap of a panorama's frames does not.
    inside = np.ones(len(chosen), bool)
    for first, second in ((ours.real, theirs.real), (ours.imag, theirs.imag)):
        inside &= (np.minimum(np.abs(first), np.abs(second)) < 0.5 - _MARGIN) | (first * second < 0)
    # A watermark has the same place in both. Two pictures that lined up so would agree in more than a strip.
    if inside.any() and np.median(np.abs(ours - theirs)[inside]) < _SAME_SPOT:
        everything = (_from_centre(own[:, 0] + 1j * own[:, 1], POSITION_STEPS, POSITION_STEPS) for own in keypoints)
        inside &= _breadth(ours[inside], 0.15) >= _STRIP * max(_breadth(points, 0.01) for points in everything)
    kept = np.zeros_like(inliers)
    kept[chosen[inside]] = True
    return kept


def _quarter_turns(ours: np.ndarray, theirs: np.ndarray, affine: np.ndarray) -> int | None:
    """The turn between two sets of complex points, if it is a whole number of right angles.

    A strip leaves the map free across itself, and a stretch turns the points, so either may show it.
    """
    (a, b, _), (d, e, _) = affine
    along_longer_axis = complex(a, d) if ours.real.std() >= ours.imag.std() else complex(e, -b)
    for direction in (along_longer_axis, np.vdot(ours - ours.mean(), theirs)):
        quarters = cmath.phase(direction) / (math.pi / 2)
        if abs(quarters - round(quarters)) <= _SQUARE_DEGREES / 90:
            return round(quarters)
    return None


def _from_centre(points: np.ndarray, width: float, height: float) -> np.ndarray:
    return points.real / width - 0.5 + 1j * (points.imag / height - 0.5)


def _breadth(points: np.ndarray, trimmed: float) -> float:
    """The width of complex points across their long axis, leaving out a share of them on each side."""
    centred = points - points.mean()
    across = np.sort((centred * cmath.rect(1, -cmath.phase((centred * centred).sum()) / 2)).imag)
    cut = int(len(points) * trimmed)
    return float(across[-1 - cut] - across[cut])
