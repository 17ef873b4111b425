"""Whether each of two aligned pictures has noise of its own, as two exposures have.

A copy has lost some of its source's fine detail, or has gained some. Either way, one of the two holds little that the
other lacks. And compression errs most where there is detail, while a sensor's noise is the same on plain ground.
"""

import math
from typing import Any

import numpy as np

from cbir.duplicates.alignment import grey_of
from cbir.kernels import kernel

_wide: Any = np.int64  # bytes would overflow

_CELL = 8
_MAX_CELLS = 800
_NOISE_FLOOR = 0.15  # grey levels: less than rounding


def noise_of(own: np.ndarray, other: np.ndarray, covered: np.ndarray) -> dict[str, float]:
    """Measure the noise of two RGB pictures on one grid, in the plainest and the busiest third of their cells."""
    cells = _cells(grey_of(own), grey_of(other), covered)
    ours, theirs, shared, *finest = cells[np.argsort(cells[:, 0] + cells[:, 1])].T
    third, apart = -(-len(cells) // 3), np.sqrt(ours * theirs) - shared
    gain = math.sqrt((ours[-third:].sum() + 1) / (theirs[-third:].sum() + 1))
    variances = np.sort(
        [
            (np.minimum(ours / gain, theirs * gain) - shared)[:third],
            apart[:third],
            apart[-third:],
            np.maximum(shared[:third], 1),
        ]
    )
    levels = (math.log(math.sqrt(max(value, 0)) + _NOISE_FLOOR) for value in variances[:, third // 2].tolist())
    return dict(zip(("own noise", "plain noise", "busy noise", "texture"), levels, strict=True)) | {
        "lopsided": math.log(abs(math.log((finest[0].sum() + 1) / (finest[1].sum() + 1) / gain**0.5)) + 0.05)
    }


@kernel
def _cells(own: np.ndarray, other: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Return, for each unclipped cell, both variances about a plane, their covariance, and both finest details."""
    rows, columns = own.shape[0] // _CELL, own.shape[1] // _CELL
    found, count, last = np.zeros((_MAX_CELLS, 5)), 0, _CELL - 1
    taken, area, spread = min(rows * columns, _MAX_CELLS), _CELL**2, _CELL**2 * (_CELL**2 - 1) / 3
    for at in range(taken):
        cell = at * rows * columns // taken
        top, left = cell // columns * _CELL, cell % columns * _CELL
        a = b = ax = bx = ay = by = aa = bb = ab = inside = 0
        for y in range(_CELL):
            for x in range(_CELL):
                row, column = np.uint32(top + y), np.uint32(left + x)
                ours, theirs, across, down = (
                    _wide(own[row, column]),
                    _wide(other[row, column]),
                    2 * x - last,
                    2 * y - last,
                )
                a, ax, ay, aa = a + ours, ax + ours * across, ay + ours * down, aa + ours * ours
                b, bx, by, bb = b + theirs, bx + theirs * across, by + theirs * down, bb + theirs * theirs
                ab, inside = ab + ours * theirs, inside + covered[row, column]
        if inside == area and min(a, b) > 8 * area and max(a, b) < 247 * area:
            found[count, 0] = max(aa - a * a / area - (ax * ax + ay * ay) / spread, 0) / area
            found[count, 1] = max(bb - b * b / area - (bx * bx + by * by) / spread, 0) / area
            found[count, 2] = (ab - a * b / area - (ax * bx + ay * by) / spread) / area
            found[count, 3], found[count, 4] = _finest(own, top, left), _finest(other, top, left)
            count += 1
    return found[: max(count, 1)]


@kernel
def _finest(grey: np.ndarray, top: int, left: int) -> float:
    total = 0
    for y in range(top, top + _CELL - 1, 2):
        for x in range(left, left + _CELL - 1):
            total += abs(_wide(grey[y, x]) - _wide(grey[y, x + 1]) - _wide(grey[y + 1, x]) + _wide(grey[y + 1, x + 1]))
    return math.sqrt(total)
