"""Colour transfer: the one robust change of colours that best turns a picture into an aligned one."""

from typing import Any, NamedTuple

import numpy as np

from cbir.duplicates.lucas_kanade import solve
from cbir.kernels import kernel

_SAMPLES = 700
_TERMS = 11  # a constant, three powers of each channel, and a vignette
_ROUNDS = 4
_MAX_ERROR_SHARE = 0.75  # a change is ignored if it leaves more of the error than this


class ColourTransfer(NamedTuple):
    residual: np.ndarray  # (3, height, width): brightness and two chromas of the own picture, less the other's
    shift: float  # grey levels by which the change of colours typically moves a pixel
    own: float  # the mean saturation of the own picture, in grey levels
    other: float


def colour_transfer(own: np.ndarray, other: np.ndarray, covered: np.ndarray) -> ColourTransfer:
    """Fit the change between two float RGB pictures, in both directions, as a conversion to grey cannot be undone."""
    ours, theirs = _samples(own, other, covered)
    forward, error, plain, shift = _fit(theirs, ours)
    sign = 1.0
    if error > _MAX_ERROR_SHARE * plain and shift < 2:
        forward[:] = 0
    else:
        backward, other_error, _, other_shift = _fit(ours, theirs)
        if other_error / (theirs[:, :3].std() + 1) < error / (ours[:, :3].std() + 1):
            own, other, forward, shift, sign = other, own, backward, other_shift, -1.0
    return ColourTransfer(_residual(other, own, forward, covered, sign), shift, _saturation(ours), _saturation(theirs))


@kernel
def _samples(own: np.ndarray, other: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Return, for each picture, rows of red, green, blue and the squared distance from the centre."""
    height, width = covered.shape
    found, count = np.zeros((2, _SAMPLES, 4)), 0
    for at in range(_SAMPLES):
        across, down = at * 0.6180339887 % 1, (at + 0.5) / _SAMPLES
        x, y = int(across * width), int(down * height)
        if covered[y, x]:
            for channel in range(3):
                found[0, count, channel], found[1, count, channel] = own[y, x, channel], other[y, x, channel]
            found[0, count, 3] = found[1, count, 3] = (across - 0.5) ** 2 + (down - 0.5) ** 2
            count += 1
    return found[:, : max(count, 1)].copy()


@kernel
def _saturation(samples: np.ndarray) -> float:
    total = 0.0
    for red, green, blue, _ in samples:
        total += max(red, green, blue) - min(red, green, blue)
    return total / len(samples)


@kernel
def _basis(red: float, green: float, blue: float, distance: float) -> tuple[Any, ...]:
    one, step = np.float32(1), np.float32(1 / 128)
    r, g, b = np.float32(red) * step - one, np.float32(green) * step - one, np.float32(blue) * step - one
    return one, r, g, b, r * r, g * g, b * b, r * r * r, g * g * g, b * b * b, np.float32(distance) * (g + one)


@kernel
def _fit(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float, float, float]:
    """Return what to add to each channel; the typical error with and without that; and its typical size.

    It starts from no change and shuns what fits badly, so that it cannot learn to paint a subject out.
    """
    count = len(source)
    terms, change = np.empty((count, _TERMS + 3)), np.zeros((3, _TERMS), np.float32)
    for at in range(count):
        for term, value in enumerate(_basis(source[at, 0], source[at, 1], source[at, 2], source[at, 3])):
            terms[at, term] = value
        for channel in range(3):
            terms[at, _TERMS + channel] = target[at, channel] - source[at, channel]
    errors, plain, typical, shift = np.empty(count), 0.0, 0.0, 0.0
    for attempt in range(_ROUNDS + 1):
        total, shift = 0.0, 0.0
        for at in range(count):
            errors[at] = moved = 0.0
            for channel in range(3):
                added = 0.0
                for term in range(_TERMS):
                    added += change[channel, term] * terms[at, term]
                errors[at] += (min(max(source[at, channel] + added, 0), 255) - target[at, channel]) ** 2
                moved = max(moved, abs(added))
            total, shift = total + (errors[at] + 0.25) ** 0.5, shift + moved / count
        typical = total / count
        plain = plain or typical
        if attempt == _ROUNDS or (attempt == 1 and typical > _MAX_ERROR_SHARE * plain and shift < 2):
            break
        system = np.zeros((_TERMS, _TERMS + 3))
        for at in range(count):
            weight = 1 / (1 + errors[at] / (2 * typical) ** 2) ** 2
            for i in range(_TERMS):
                factor = weight * terms[at, i]
                for j in range(_TERMS + 3):
                    system[i, j] += factor * terms[at, j]
        for i in range(_TERMS):
            system[i, i] += 1e-5 * count
        solve(system)
        for channel in range(3):
            for term in range(_TERMS):
                change[channel, term] = system[term, _TERMS + channel]
    return change, typical, plain, shift


@kernel
def _residual(
    source: np.ndarray, target: np.ndarray, change: np.ndarray, covered: np.ndarray, sign: float
) -> np.ndarray:
    height, width = covered.shape
    result, left = np.empty((3, height, width), np.float32), np.empty((3, width), np.float32)
    changed, rows = change[0, 0] != 0, np.empty((4, width), np.float32)
    for y in range(height):
        for x in range(width):
            rows[0, x], rows[1, x], rows[2, x] = source[y, x, 0], source[y, x, 1], source[y, x, 2]
            rows[3, x] = (x / width - 0.5) ** 2 + (y / height - 0.5) ** 2
        for channel in range(3):
            c, line = change[channel], left[channel]
            for x in range(width):
                line[x] = rows[channel, x]
            for x in range(width if changed else 0):
                t = _basis(rows[0, x], rows[1, x], rows[2, x], rows[3, x])
                linear = c[0] + c[1] * t[1] + c[2] * t[2] + c[3] * t[3] + c[10] * t[10]
                curved = c[4] * t[4] + c[5] * t[5] + c[6] * t[6] + c[7] * t[7] + c[8] * t[8] + c[9] * t[9]
                line[x] = min(max(line[x] + linear + curved, np.float32(0)), np.float32(255))
        for x in range(width):
            used = sign * covered[y, x]
            red, green, blue = target[y, x, 0] - left[0, x], target[y, x, 1] - left[1, x], target[y, x, 2] - left[2, x]
            result[0, y, x] = light = used * (0.299 * red + 0.587 * green + 0.114 * blue)
            result[1, y, x], result[2, y, x] = 0.564 * (used * blue - light), 0.713 * (used * red - light)
    return result
