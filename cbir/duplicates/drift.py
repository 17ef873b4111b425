"""What is left of the motion between two aligned pictures. A lens or a turned camera leaves some; an editor none."""

from typing import NamedTuple

import cv2
import numpy as np

_CELLS = 6  # along each side
_FEWEST_PIXELS = 200


class Drift(NamedTuple):
    correction: np.ndarray  # 3x3, in shares: apply it before the transform that aligned them
    pixels: float  # the typical motion that no affine map explains


def drift_of(own: np.ndarray, other: np.ndarray, trusted: np.ndarray) -> Drift:
    """One Lucas-Kanade step in each cell of a grid, on band-passed pictures of equal contrast."""
    if trusted.sum() < _FEWEST_PIXELS:
        return Drift(np.eye(3), 0.0)
    mean = (own + other) / 2
    across, down = (cv2.Scharr(mean, -1, *order, scale=1 / 32) * trusted for order in ((1, 0), (0, 1)))
    change, cells = own - other, (min(_CELLS, own.shape[1] // 8 + 1), min(_CELLS, own.shape[0] // 8 + 1))
    xx, xy, yy, xt, yt = (
        cv2.resize(first * second, cells, interpolation=cv2.INTER_AREA).ravel().astype(float)
        for first, second in ((across, across), (across, down), (down, down), (across, change), (down, change))
    )
    normal, pull = np.stack([xx, xy, xy, yy], axis=1).reshape(-1, 2, 2), np.stack([xt, yt], axis=1)[..., None]
    y, x = (np.indices(cells[::-1]).reshape(2, -1) + 0.5) / np.array(cells[::-1])[:, None]
    basis = np.einsum("ij,nk->nijk", np.eye(2), np.stack([x, y, np.ones_like(x)], axis=1)).reshape(-1, 2, 6)
    turned, level = basis.transpose(0, 2, 1), float((xx + yy).mean()) + 1e-9
    affine = np.linalg.solve(
        (turned @ normal @ basis).sum(axis=0) + 1e-3 * level * np.eye(6), (turned @ pull).sum(axis=0)
    )
    # Cells with little detail are drawn towards no motion, so that their noise does not count.
    left = np.linalg.solve(normal + 0.15 * level * np.eye(2), pull - normal @ basis @ affine)
    weights = np.minimum(xx + yy, level)
    correction = np.eye(3)
    correction[:2] += affine.reshape(2, 3) / np.array(own.shape[::-1])[:, None]
    return Drift(correction, float(np.sqrt(weights @ (left**2).sum(axis=(1, 2)) / (weights.sum() + 1e-9))))
