"""Each keypoint's dominant gradient direction (Lowe 2004)."""

from functools import cache

import numpy as np

from cbir.features.lanes import LANES, load, repeated, root, store
from cbir.features.patches import cut_in_lanes, grid
from cbir.features.pyramid import Pyramid
from cbir.kernels import kernel

UP = 270  # the one direction, with down, that a mirror keeps
_BINS = 36
_SIDE = 11
_HARMONICS = 8
_SMOOTHING = np.radians(14)


@cache
def _tables(bins: int, radius: float, window: float) -> tuple[np.ndarray, ...]:
    """The pixels of a patch that vote, their weights, and each harmonic's share in each bin."""
    far = np.square(grid(_SIDE)).sum(axis=0)
    rows, columns = np.nonzero(far <= 1)
    weights = np.exp(-far[rows, columns] * (radius / window) ** 2 / 2)
    orders = np.arange(1, _HARMONICS + 1)
    waves = 2 * np.exp(2j * np.pi * np.arange(bins)[:, None] * orders / bins - (orders * _SMOOTHING) ** 2 / 2)
    shares = np.column_stack([np.ones(bins), waves.view(float)]) / bins
    return (rows + 1) * (_SIDE + 2) + columns + 1, weights.astype(np.float32), shares.astype(np.float32)


def direction_votes(pyramid: Pyramid, keypoints: np.ndarray, bins: int, radius: float, window: float) -> np.ndarray:
    """Smooth histograms of the gradients in the normalised patches, under a Gaussian window."""
    unturned = keypoints.copy()
    unturned["angle"] = 0
    patches = cut_in_lanes(pyramid, unturned, _SIDE + 2, radius * (_SIDE + 2) / _SIDE, blur=0.9)
    return _votes(patches, *_tables(bins, radius, window)).transpose(0, 2, 1).reshape(-1, bins)[: len(keypoints)]


@kernel
def _votes(patches: np.ndarray, pixels: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The histograms are summed as Fourier series, which takes no arctangent and no scattered write."""
    side, terms = patches.shape[1], shares.shape[1]
    votes, series = np.empty((len(patches), len(shares), LANES), np.float32), np.empty((terms, LANES), np.float32)
    for block in range(len(patches)):
        for term in range(terms):
            store(series, term * LANES, repeated(0))
        for pixel in range(len(pixels)):
            at = (block * side * side + pixels[pixel]) * LANES
            across = load(patches, at + LANES) - load(patches, at - LANES)
            down = load(patches, at + side * LANES) - load(patches, at - side * LANES)
            length = root(across * across + down * down + 1e-18)
            inverse, real, imaginary = 1 / length, weights[pixel] * across, weights[pixel] * down
            cosine, sine = across * inverse, down * inverse
            store(series, 0, load(series, 0) + weights[pixel] * length)
            for order in range(_HARMONICS):
                to = (2 * order + 1) * LANES
                store(series, to, load(series, to) + real)
                store(series, to + LANES, load(series, to + LANES) + imaginary)
                real, imaginary = real * cosine - imaginary * sine, real * sine + imaginary * cosine
        for direction in range(len(shares)):
            total = repeated(0)
            for term in range(2 * _HARMONICS + 1):
                total += shares[direction, term] * load(series, term * LANES)
            store(votes, (block * len(shares) + direction) * LANES, total)
    return votes


def dominant_directions(pyramid: Pyramid, keypoints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The peaks of the histograms in degrees, and how clear each is: 0 if another peak is as high, and at most 1."""
    return _peaks(np.ascontiguousarray(direction_votes(pyramid, keypoints, _BINS, 4, 1.5)))


@kernel
def _peaks(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    angles, clarities = np.empty(len(votes), np.float32), np.empty(len(votes), np.float32)
    for row in range(len(votes)):
        best, peak = 0, votes[row, 0]
        for at in range(_BINS):
            best, peak = (at, votes[row, at]) if votes[row, at] > peak else (best, peak)
        rival = np.float32(0)
        for at in range(best + _BINS // 8, best + _BINS - _BINS // 8 + 1):
            rival = max(rival, votes[row, at - _BINS if at >= _BINS else at])
        before, after = votes[row, best - 1], votes[row, best + 1 - _BINS]
        angle = (best + (before - after) / min(2 * (before + after - 2 * peak), -1e-12)) * 360 / _BINS
        angles[row], clarities[row] = angle + 360 * (angle < 0), 1 - rival / peak
    return angles, clarities
