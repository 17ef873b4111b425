"""Each keypoint's dominant gradient direction (Lowe 2004)."""

import cv2
import numpy as np

from cbir.features.patches import Sampler, gradients, grid

_BINS = 36
_SIDE = 13


def direction_votes(sampler: Sampler, keypoints: np.ndarray, bins: int, radius: float, window: float) -> np.ndarray:
    """Histograms of the gradients in the normalised patches, under a Gaussian window."""
    unturned, count = keypoints.copy(), len(keypoints)
    unturned["angle"] = 0
    across, down = gradients(sampler.cut(unturned, _SIDE + 2, radius * (_SIDE + 2) / _SIDE, blur=0.9))
    lengths, angles = cv2.cartToPolar(across.reshape(count, -1), down.reshape(count, -1))
    chosen = (angles * np.float32(bins / (2 * np.pi)) + 0.5).astype(np.int32) % bins + bins * np.arange(count)[:, None]
    weights = lengths * np.exp(-np.square(grid(_SIDE)).sum(axis=0) * (radius / window) ** 2 / 2).ravel()
    return np.bincount(chosen.ravel(), weights.ravel(), bins * count).reshape(count, bins)


def dominant_directions(sampler: Sampler, keypoints: np.ndarray) -> np.ndarray:
    """The peaks of the smoothed histograms, in degrees."""
    votes = direction_votes(sampler, keypoints, _BINS, 4, 1.5)
    for _ in range(4):
        votes = 2 * votes + np.roll(votes, 1, axis=1) + np.roll(votes, -1, axis=1)
    best = votes.argmax(axis=1)
    before, peak, after = (votes[np.arange(len(votes)), (best + step) % _BINS] for step in (-1, 0, 1))
    return (best + (before - after) / np.minimum(2 * (before + after - 2 * peak), -1e-12)) * 360 / _BINS % 360
