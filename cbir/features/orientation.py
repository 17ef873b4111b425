"""Each keypoint's dominant gradient direction (Lowe 2004)."""

import cv2
import numpy as np

from cbir.features.patches import Sampler, gradients, grid

_BINS = 36
_SIDE = 13
_RADIUS = 4.0
_WINDOW = np.exp(-np.square(grid(_SIDE)).sum(axis=0) * (_RADIUS / 1.5) ** 2 / 2).ravel()


def orient(sampler: Sampler, keypoints: np.ndarray) -> np.ndarray:
    """The keypoints, turned to the peak of the smoothed histogram of their normalised patch's gradients."""
    turned = keypoints.copy()
    if not len(turned):
        return turned
    turned["angle"] = 0
    across, down = gradients(sampler.cut(turned, _SIDE + 2, _RADIUS * (_SIDE + 2) / _SIDE, blur=0.9))
    lengths, angles = cv2.cartToPolar(across.reshape(len(turned), -1), down.reshape(len(turned), -1))
    bins = (angles * np.float32(_BINS / (2 * np.pi)) + 0.5).astype(np.int32) % _BINS
    rows = np.arange(len(turned))
    votes = np.bincount((bins + _BINS * rows[:, None]).ravel(), (lengths * _WINDOW).ravel(), _BINS * len(rows))
    votes = votes.reshape(-1, _BINS)
    for _ in range(4):
        votes = 2 * votes + np.roll(votes, 1, axis=1) + np.roll(votes, -1, axis=1)
    best = votes.argmax(axis=1)
    before, peak, after = (votes[rows, (best + step) % _BINS] for step in (-1, 0, 1))
    turned["angle"] = (
        (best + (before - after) / np.minimum(2 * (before + after - 2 * peak), -1e-12)) * 360 / _BINS % 360
    )
    return turned
