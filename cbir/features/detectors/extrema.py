"""Peaks of a response over position and scale, refined by a quadratic fit (Lowe 2004)."""

import numpy as np

from cbir.features.protocols import keypoints_of
from cbir.features.pyramid import Octave
from cbir.kernels import kernel

_BORDER = 3
_EDGE_RATIO = 10.0  # of the principal curvatures
_MOST_OFFSET = 1.0


def peaks(responses: np.ndarray, octave: Octave, scales: np.ndarray, least: float, signed: bool = True) -> np.ndarray:
    """Keypoints at the maxima of (levels, height, width) `responses`, and at their minima if `signed`."""
    x, y, level, strength = _refine(responses, _candidates(responses, responses.dtype.type(least), signed)).T
    sigma = octave.step * np.exp(np.interp(level, np.arange(len(scales)), np.log(scales)))
    return keypoints_of(octave.origin[0] + octave.step * x, octave.origin[1] + octave.step * y, 2 * sigma, strength)


@kernel
def _candidates(responses: np.ndarray, least: float, signed: bool) -> np.ndarray:
    """The level, row and column of samples that no neighbour exceeds."""
    levels, height, width = responses.shape
    found, count = np.empty((responses.size // 8 + 1, 3), np.int32), 0
    flags = np.zeros(width, np.bool_)
    for level in range(1, levels - 1):
        for y in range(_BORDER, height - _BORDER):
            above, row, below = responses[level, y - 1], responses[level, y], responses[level, y + 1]
            for x in range(width - 2):  # without branches, so that it vectorises
                value, near = row[x + 1], (row[x], row[x + 2], above[x + 1], below[x + 1])
                high = (value > least) & (value >= near[0]) & (value >= near[1]) & (value >= near[2])
                low = (value < -least) & (value <= near[0]) & (value <= near[1]) & (value <= near[2])
                flags[x + 1] = (high & (value >= near[3])) | (low & (value <= near[3]) & signed)
            for x in range(_BORDER, width - _BORDER):
                if flags[x] and count < len(found):
                    value, beaten = row[x], False
                    for other in range(level - 1, level + 2):
                        for down in range(y - 1, y + 2):
                            for across in range(x - 1, x + 2):
                                beaten |= (responses[other, down, across] - value) * value > 0
                    if not beaten:
                        found[count, 0], found[count, 1], found[count, 2] = level, y, x
                        count += 1
    return found[:count]


@kernel
def _refine(responses: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Rows of x, y, level and strength, without peaks that lie along an edge."""
    refined, count = np.empty((len(candidates), 4)), 0
    for at in range(len(candidates)):
        level, y, x = candidates[at, 0], candidates[at, 1], candidates[at, 2]
        near = responses[level - 1 : level + 2, y - 1 : y + 2, x - 1 : x + 2]
        value = np.float64(near[1, 1, 1])
        gx, gy = (near[1, 1, 2] - near[1, 1, 0]) / 2, (near[1, 2, 1] - near[1, 0, 1]) / 2
        gs, ss = (near[2, 1, 1] - near[0, 1, 1]) / 2, near[2, 1, 1] + near[0, 1, 1] - 2 * value
        xx, yy = near[1, 1, 2] + near[1, 1, 0] - 2 * value, near[1, 2, 1] + near[1, 0, 1] - 2 * value
        xy = ((near[1, 2, 2] - near[1, 2, 0]) - (near[1, 0, 2] - near[1, 0, 0])) / 4
        xs = ((near[2, 1, 2] - near[2, 1, 0]) - (near[0, 1, 2] - near[0, 1, 0])) / 4
        ys = ((near[2, 2, 1] - near[2, 0, 1]) - (near[0, 2, 1] - near[0, 0, 1])) / 4
        flat = xx * yy - xy * xy
        if not (xx + yy) ** 2 * _EDGE_RATIO < (_EDGE_RATIO + 1) ** 2 * flat:
            continue
        a, b, c = yy * ss - ys * ys, xs * ys - xy * ss, xy * ys - xs * yy  # cofactors
        d, e = xx * ss - xs * xs, xy * xs - xx * ys
        whole = xx * a + xy * b + xs * c
        dx, dy = -(a * gx + b * gy + c * gs) / whole, -(b * gx + d * gy + e * gs) / whole
        ds = -(c * gx + e * gy + flat * gs) / whole
        if abs(dx) <= _MOST_OFFSET and abs(dy) <= _MOST_OFFSET and abs(ds) <= _MOST_OFFSET:
            refined[count, 0], refined[count, 1], refined[count, 2] = x + dx, y + dy, level + ds
            refined[count, 3] = abs(value + (gx * dx + gy * dy + gs * ds) / 2)
            count += 1
    return refined[:count]
