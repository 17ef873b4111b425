"""Scale-space extrema: peaks of a response over position and scale, refined by a quadratic fit (Lowe 2004)."""

from enum import IntEnum

import numpy as np

from cbir.features.parameters import EXTRACTION, ExtractionParameters
from cbir.features.protocols import KEYPOINT
from cbir.features.pyramid import Octave
from cbir.features.simd import LANES, at_least_mask, load, maximum, store
from cbir.kernels import kernel, popcount

_BORDER = 3  # samples along each edge that hold no keypoint
_FIELDS = len(KEYPOINT.names or ())
_RING = 4  # rows of responses that are held at a time, so that they stay in the cache


class Response(IntEnum):
    """The function of an octave's levels whose peaks are sought. The last three are normalised for scale."""

    GIVEN = 0  # the levels are responses already
    DIFFERENCE = 1  # the absolute difference between each level and the next
    LAPLACIAN = 2  # its absolute value
    DETERMINANT = 3  # of the Hessian
    SADDLE = 4  # minus that determinant


_, _DIFFERENCE, _LAPLACIAN, _DETERMINANT, _ = map(int, Response)  # as plain numbers, for the kernels


def find_peaks(
    octave: Octave,
    response: Response,
    scales: np.ndarray,
    threshold: float,
    parameters: ExtractionParameters = EXTRACTION,
) -> np.ndarray:
    """Return keypoints at the maxima of a response that reach `threshold`. It has a level for each of `scales`."""
    levels = octave.levels
    if response == Response.GIVEN:  # a pyramid's own levels can be read past their end, but others cannot
        levels = np.append(levels.astype(np.float32), np.zeros(2 * LANES, np.float32))[: levels.size]
    limits = float(parameters.max_edge_ratio), float(parameters.max_peak_offset)
    levels, placing = levels.reshape(octave.levels.shape), map(float, (octave.step, *octave.origin))
    found = _local_maxima(levels, int(response), scales.astype(float), threshold, limits, *placing)
    return found.view(KEYPOINT).ravel()


@kernel
def _local_maxima(
    levels: np.ndarray,
    response: int,
    scales: np.ndarray,
    threshold: float,
    limits: tuple[float, float],
    spacing: float,
    origin_x: float,
    origin_y: float,
) -> np.ndarray:
    """Return the fields of `KEYPOINT` as rows, for the samples that none of their 26 neighbours exceeds."""
    height, width, depth = levels.shape[1], levels.shape[2], len(scales)
    pitch = width + 2 * LANES
    ring, highest = np.zeros((_RING, depth, pitch), np.float32), np.zeros((depth, pitch), np.float32)
    found, count = np.empty((height * width // 4 + 1, 4), np.float32), 0
    for y in range(_BORDER - 2, height - _BORDER):
        for level in range(depth):
            _response_row(
                levels, level, y + 1, response, scales[level], ring, ((y + 1) % _RING * depth + level) * pitch
            )
        if y < _BORDER:
            continue
        above, own, below = (y - 1) % _RING * depth * pitch, y % _RING * depth * pitch, (y + 1) % _RING * depth * pitch
        for at in range(0, depth * pitch - LANES, LANES):
            store(highest, at, maximum(maximum(load(ring, above + at), load(ring, below + at)), load(ring, own + at)))
        for level in range(1, depth - 1):
            for left in range(_BORDER, width - _BORDER, LANES):
                at = level * pitch + left
                neighbours = maximum(load(highest, at), threshold)
                for step in (-pitch - 1, -pitch, 1 - pitch, -1, 1, pitch - 1, pitch, pitch + 1):
                    neighbours = maximum(neighbours, load(highest, at + step))
                lanes = at_least_mask(load(ring, own + at), neighbours)
                while lanes:
                    x = left + popcount((lanes & -lanes) - 1)
                    lanes &= lanes - 1
                    if x < width - _BORDER and count < len(found):
                        count += _refine(ring, level, y, x, scales, limits, found, count)
    keypoints = np.zeros((count, _FIELDS), np.float32)
    for row in range(count):
        keypoints[row, 0], keypoints[row, 1] = origin_x + spacing * found[row, 0], origin_y + spacing * found[row, 1]
        keypoints[row, 2], keypoints[row, 3] = 2 * spacing * found[row, 2], found[row, 3]
    return keypoints


@kernel
def _response_row(
    levels: np.ndarray, level: int, y: int, response: int, scale: float, ring: np.ndarray, to: int
) -> None:
    """Compute one row of one level of the response, and write it at `to` in the ring buffer."""
    height, width = levels.shape[1], levels.shape[2]
    first = (level * height + y) * width
    if response <= _DIFFERENCE:
        for x in range(0, width, LANES):
            value = load(levels, first + x)
            if response == _DIFFERENCE:
                value = abs(load(levels, first + x + height * width) - value)
            store(ring, to + x, value)
        return
    gain = np.float32(scale**2 if response == _LAPLACIAN else scale**4 if response == _DETERMINANT else -(scale**4))
    for x in range(1, width - 1, LANES):
        up, at, down = first + x - width, first + x, first + x + width
        twice = 2 * load(levels, at)
        xx, yy = load(levels, at - 1) + load(levels, at + 1) - twice, load(levels, up) + load(levels, down) - twice
        if response == _LAPLACIAN:
            store(ring, to + x, gain * abs(xx + yy))
            continue
        up_left, up_right = load(levels, up - 1), load(levels, up + 1)
        down_left, down_right = load(levels, down - 1), load(levels, down + 1)
        xy = 0.25 * ((down_right - down_left) - (up_right - up_left))
        if response == _DETERMINANT:  # Sobel's masks, which smooth each derivative across its direction
            corners = 0.25 * ((up_left + up_right) + (down_left + down_right))
            smoothing = corners - 0.5 * (xx + yy + twice)
            xx, yy = xx + smoothing, yy + smoothing
        store(ring, to + x, gain * (xx * yy - xy * xy))


@kernel
def _refine(
    ring: np.ndarray,
    level: int,
    y: int,
    x: int,
    scales: np.ndarray,
    limits: tuple[float, float],
    found: np.ndarray,
    row: int,
) -> bool:
    """Fit a quadratic to a peak, set `found[row]`, and say whether to keep it: not on an edge, nor if far off."""
    up, own, down, finer, coarser = (y - 1) % _RING, y % _RING, (y + 1) % _RING, level - 1, level + 1
    value = np.float64(ring[own, level, x])
    left, right = ring[own, level, x - 1], ring[own, level, x + 1]
    above, below = ring[up, level, x], ring[down, level, x]
    before, after = ring[own, finer, x], ring[own, coarser, x]
    gx, gy, gs = (right - left) / 2, (below - above) / 2, (after - before) / 2
    xx, yy, ss = left + right - 2 * value, above + below - 2 * value, before + after - 2 * value
    xy = ((ring[down, level, x + 1] - ring[down, level, x - 1]) - (ring[up, level, x + 1] - ring[up, level, x - 1])) / 4
    xs = (
        (ring[own, coarser, x + 1] - ring[own, coarser, x - 1]) - (ring[own, finer, x + 1] - ring[own, finer, x - 1])
    ) / 4
    ys = ((ring[down, coarser, x] - ring[up, coarser, x]) - (ring[down, finer, x] - ring[up, finer, x])) / 4
    minor = xx * yy - xy * xy
    a, b, c = yy * ss - ys * ys, xs * ys - xy * ss, xy * ys - xs * yy  # cofactors
    d, e = xx * ss - xs * xs, xy * xs - xx * ys
    inverse = -1 / (xx * a + xy * b + xs * c)
    dx, dy = (a * gx + b * gy + c * gs) * inverse, (b * gx + d * gy + e * gs) * inverse
    ds = (c * gx + e * gy + minor * gs) * inverse
    found[row, 0], found[row, 1] = x + dx, y + dy
    found[row, 2] = scales[level] * (scales[coarser if ds > 0 else finer] / scales[level]) ** abs(ds)
    found[row, 3] = abs(value + (gx * dx + gy * dy + gs * ds) / 2)
    edge_ratio, offset = limits
    is_round = (xx + yy) ** 2 * edge_ratio < (edge_ratio + 1) ** 2 * minor
    return is_round & (abs(dx) <= offset) & (abs(dy) <= offset) & (abs(ds) <= offset)
