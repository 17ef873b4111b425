"""Global descriptors of a whole picture. Each is a histogram that sums to 1, so any distance serves for any."""

from functools import cache

import cv2
import numpy as np

PICTURE_SIDE = 256  # the long side at which they see a picture
_CORRELOGRAM_DISTANCES = (1, 3, 5, 7)  # in pixels
_LBP_PATTERNS = 59  # the uniform ones of 8 neighbours, and one for all the others
_PYRAMID_SIDE, _PYRAMID_LEVELS = 128, 3
_EDGE_BLURS, _EDGE_DIRECTIONS = (1.0, 3.0), 8  # the kinds of edge point that the spatial pyramid counts
_MIN_EDGE = 4.0  # grey levels across one blur's width
_TRACE_SIDE, _TRACE_ANGLES, _TRACE_BITS = 64, 96, 32  # the bits are of each circus function


def fitted(pixels: np.ndarray, side: int) -> np.ndarray:
    """Resize a picture to this long side."""
    scale = side / max(pixels.shape[:2])
    size = [max(8, round(length * scale)) for length in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _grey_square(rgb: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (side, side), interpolation=cv2.INTER_AREA)


def _l1_normalised(counts: np.ndarray) -> np.ndarray:
    """Flatten counts and divide them by their sum. If there are none, all bins are equal."""
    flat = counts.ravel().astype(float)
    return flat / flat.sum() if flat.any() else np.full(len(flat), 1 / len(flat))


def colour_histogram(rgb: np.ndarray) -> np.ndarray:
    """Return the colour histogram (Swain and Ballard 1991), with eight levels to a channel."""
    return _l1_normalised(cv2.calcHist([rgb], [0, 1, 2], None, [8] * 3, [0, 256] * 3))


def correlogram(rgb: np.ndarray) -> np.ndarray:
    """Return the colour auto-correlogram (Huang et al. 1997)."""
    return _l1_normalised(same_colour_odds(fitted(rgb, 128)))


def same_colour_odds(rgb: np.ndarray) -> np.ndarray:
    """Return, for each distance and each of 64 colours, how often a pixel so far away has that colour too."""
    colours = (rgb >> 6) @ np.array([16, 4, 1], np.uint8)
    height, width = colours.shape
    odds = []
    for distance in _CORRELOGRAM_DISTANCES:
        padded = np.pad(colours, distance, constant_values=255)
        steps = [(down, across) for down in (0, 1, 2) for across in (0, 1, 2) if (down, across) != (1, 1)]
        around = np.stack([padded[distance * down :, distance * across :][:height, :width] for down, across in steps])
        alike, inside = (
            np.bincount(colours.ravel(), mask.sum(axis=0, dtype=np.uint8).ravel(), 64)
            for mask in (around == colours, around != 255)
        )
        odds.append(alike / np.maximum(inside, 1))
    return np.array(odds)


def binary_patterns(rgb: np.ndarray) -> np.ndarray:
    """Return the histogram of local binary patterns (Ojala et al. 2002) at two radii."""
    from skimage.feature import local_binary_pattern  # slow to import

    grey = fitted(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 160)
    codes = (local_binary_pattern(grey, 8, radius, "nri_uniform").astype(int).ravel() for radius in (1, 3))
    return _l1_normalised(np.array([np.bincount(found, minlength=_LBP_PATTERNS) for found in codes]))


def oriented_gradients(rgb: np.ndarray) -> np.ndarray:
    """Return HOG (Dalal and Triggs 2005): nine directions in 6x6 cells, normalised in blocks of 2x2."""
    from skimage.feature import hog

    return _l1_normalised(hog(_grey_square(rgb, 96), 9, (16, 16), (2, 2)))


def spatial_pyramid(rgb: np.ndarray) -> np.ndarray:
    """Return the spatial pyramid (Lazebnik et al. 2006) of oriented edge points, which need no vocabulary."""
    grey, kinds = _grey_square(rgb, _PYRAMID_SIDE).astype(np.float32), len(_EDGE_BLURS) * _EDGE_DIRECTIONS
    y, x = np.indices(grey.shape) * 2**_PYRAMID_LEVELS // _PYRAMID_SIDE
    counts = np.zeros(4**_PYRAMID_LEVELS * kinds)
    for scale, blur in enumerate(_EDGE_BLURS):
        down, across = np.gradient(cv2.GaussianBlur(grey, (0, 0), blur))
        kind = np.rint(np.arctan2(down, across) * _EDGE_DIRECTIONS / (2 * np.pi)).astype(int) % _EDGE_DIRECTIONS
        bins = (y * 2**_PYRAMID_LEVELS + x) * kinds + scale * _EDGE_DIRECTIONS + kind
        counts += np.bincount(bins[np.hypot(down, across) * blur > _MIN_EDGE], minlength=len(counts))
    return weighted_levels(counts.reshape(2**_PYRAMID_LEVELS, 2**_PYRAMID_LEVELS, kinds))


def weighted_levels(finest: np.ndarray) -> np.ndarray:
    """Turn the finest grid's counts into a histogram whose intersection with another is the pyramid match kernel."""
    levels, grid = [], finest
    while len(grid) > 1:
        levels.append(grid.ravel() * len(grid) / len(finest) / 2)
        grid = grid.reshape(len(grid) // 2, 2, len(grid) // 2, 2, -1).sum(axis=(1, 3))
    return _l1_normalised(np.concatenate([*levels, grid.ravel() / len(finest)]))


@cache
def _trace_lines() -> tuple[np.ndarray, np.ndarray]:
    """Return where each line through the disc is sampled, as (angle and distance, place along it)."""
    distance, along = np.indices((_TRACE_SIDE, _TRACE_SIDE)) - (_TRACE_SIDE - 1) / 2
    points = (distance + 1j * along) * np.exp(1j * np.pi * np.arange(_TRACE_ANGLES) / _TRACE_ANGLES)[:, None, None]
    points = np.where(np.abs(points) < _TRACE_SIDE / 2 - 1, points + (_TRACE_SIDE - 1) / 2 * (1 + 1j), -9).reshape(
        -1, _TRACE_SIDE
    )
    return points.real.astype(np.float32), points.imag.astype(np.float32)


def trace_signature(rgb: np.ndarray) -> np.ndarray:
    """Return a binary signature from the trace transform (Brasnett and Bober 2007), which no turn or mirror changes.

    It holds the bits and their complements, so that an intersection is the share of bits that agree.
    """
    side = min(rgb.shape[:2])
    top, left = ((length - side) // 2 for length in rgb.shape[:2])
    grey = cv2.GaussianBlur(
        _grey_square(rgb[top : top + side, left : left + side], _TRACE_SIDE).astype(np.float32), (0, 0), 1
    )
    across, down = _trace_lines()
    samples, inside = cv2.remap(grey, across, down, cv2.INTER_LINEAR), across >= 0
    trace = ((samples - samples[inside].mean()) * inside).sum(axis=1).reshape(_TRACE_ANGLES, _TRACE_SIDE)
    circuses = np.stack([np.abs(np.diff(trace)).sum(axis=1), trace.max(axis=1)])
    magnitudes = np.abs(np.fft.rfft(circuses))[:, 1 : _TRACE_BITS + 2] * np.arange(
        1, _TRACE_BITS + 2
    )  # levelled, for even odds
    bits = np.diff(magnitudes) > 0
    return _l1_normalised(np.array([bits, ~bits]))
