"""Orientation assignment: each keypoint's dominant gradient direction (Lowe 2004)."""

from functools import cache

import numpy as np

from cbir.features.parameters import EXTRACTION, ExtractionParameters
from cbir.features.patches import PatchSource, grid, patch_source, sample_blocks
from cbir.features.pyramid import Pyramid
from cbir.features.simd import LANES, broadcast, load, sqrt, store
from cbir.kernels import kernel

UPRIGHT = 270  # the angle of an upright keypoint: up and down are the only directions that a mirror keeps
_BINS = 36
_SIDE = 11  # of the patch, in samples
_HARMONICS = 8  # of the Fourier series that stands for a histogram
_SMOOTHING = np.radians(14)  # the deviation of the Gaussian that smooths a histogram


@cache
def _fourier_tables(bins: int, radius: float, window: float) -> tuple[np.ndarray, ...]:
    """Return the pixels of a patch that vote, their weights, and each harmonic's share in each bin."""
    far = np.square(grid(_SIDE)).sum(axis=0)
    rows, columns = np.nonzero(far <= 1)
    weights = np.exp(-far[rows, columns] * (radius / window) ** 2 / 2)
    orders = np.arange(1, _HARMONICS + 1)
    waves = 2 * np.exp(2j * np.pi * np.arange(bins)[:, None] * orders / bins - (orders * _SMOOTHING) ** 2 / 2)
    shares = np.column_stack([np.ones(bins), waves.view(float)]) / bins
    return (rows + 1) * (_SIDE + 2) + columns + 1, weights.astype(np.float32), shares.astype(np.float32)


def orientation_histograms(
    pyramid: Pyramid, keypoints: np.ndarray, bins: int, radius: float, window: float
) -> np.ndarray:
    """Return a smooth histogram of gradient directions for each keypoint, under a Gaussian window."""
    unturned = keypoints.copy()
    unturned["angle"] = 0
    source = patch_source(pyramid, unturned, _SIDE + 2, radius * (_SIDE + 2) / _SIDE, blur=0.9)
    pixels, weights, shares = _fourier_tables(bins, radius, window)
    _histograms(source, pixels, weights, shares, votes := np.empty((len(keypoints), bins), np.float32))
    return votes


@kernel
def _histograms(
    source: PatchSource, pixels: np.ndarray, weights: np.ndarray, shares: np.ndarray, votes: np.ndarray
) -> None:
    """Fill `votes`, summing the histograms as Fourier series, which takes no arctangent and no scattered write."""
    side, terms = _SIDE + 2, shares.shape[1]
    patches, series = np.empty((1, side, side, LANES), np.float32), np.empty((terms, LANES), np.float32)
    totals = np.empty((len(shares), LANES), np.float32)
    for first in range(0, len(votes), LANES):
        sample_blocks(source, first, patches)
        for term in range(terms):
            store(series, term * LANES, broadcast(0))
        for pixel in range(len(pixels)):
            at = pixels[pixel] * LANES
            across = load(patches, at + LANES) - load(patches, at - LANES)
            down = load(patches, at + side * LANES) - load(patches, at - side * LANES)
            length = sqrt(across * across + down * down + 1e-18)
            inverse, real, imaginary = 1 / length, weights[pixel] * across, weights[pixel] * down
            cosine, sine = across * inverse, down * inverse
            store(series, 0, load(series, 0) + weights[pixel] * length)
            for order in range(_HARMONICS):
                to = (2 * order + 1) * LANES
                store(series, to, load(series, to) + real)
                store(series, to + LANES, load(series, to + LANES) + imaginary)
                real, imaginary = real * cosine - imaginary * sine, real * sine + imaginary * cosine
        for direction in range(len(shares)):
            total = broadcast(0)
            for term in range(2 * _HARMONICS + 1):
                total += shares[direction, term] * load(series, term * LANES)
            store(totals, direction * LANES, total)
        for lane in range(min(LANES, len(votes) - first)):
            for direction in range(len(shares)):
                votes[np.uint64(first + lane), direction] = totals[direction, lane]


def dominant_orientations(
    pyramid: Pyramid, keypoints: np.ndarray, parameters: ExtractionParameters = EXTRACTION
) -> tuple[np.ndarray, np.ndarray]:
    """Return each keypoint's angle in degrees, and its clarity: from 0, if another peak is as high, to 1."""
    radius, window = parameters.orientation_radius, parameters.orientation_window
    return _highest_peaks(orientation_histograms(pyramid, keypoints, _BINS, radius, window))


@kernel
def _highest_peaks(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate each histogram's highest peak, and compare it with the highest bin 40 degrees or more away."""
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
