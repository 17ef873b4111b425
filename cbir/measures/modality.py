"""Pavlidis's local histogram modality: the shares of flat, sharp and full blocks."""

import numpy as np

from cbir.images import load
from cbir.measures.protocols import MeasureOptions

_FLAT_RANGE = 16  # grey levels between a block's 5th and 95th percentile
_BIMODAL = 0.85  # of the variance explained by the best threshold; an even spread gives 0.75
_PIXELS_AT_ONCE = 1_000_000


def classify(blocks: np.ndarray) -> np.ndarray:
    """For each row of pixels: 0 if its histogram is one narrow peak, 1 if it is two distinct peaks, else 2."""
    values, count = np.sort(blocks, axis=1).astype(float), blocks.shape[1]
    flat = values[:, -1 - count // 20] - values[:, count // 20] <= _FLAT_RANGE
    centred, below = values - values.mean(axis=1, keepdims=True), np.arange(1, count)
    between = (np.cumsum(centred, axis=1)[:, :-1] ** 2 / (below * (count - below))).max(axis=1, initial=0)
    return np.where(flat, 0, np.where(between >= _BIMODAL * centred.var(axis=1), 1, 2))


class Modality:
    def __init__(self, options: MeasureOptions) -> None:
        self._block, self._norm = options.block, options.norm

    def describe(self, rgb: np.ndarray) -> np.ndarray:
        grey = load(rgb).pixels
        height, width = (min(self._block, side) for side in grey.shape)
        rows, columns = len(grey) // height, grey.shape[1] // width
        tiles = grey[: rows * height, : columns * width].reshape(rows, height, columns, width)
        blocks = tiles.swapaxes(1, 2).reshape(rows * columns, -1)
        pieces = np.array_split(blocks, 1 + blocks.size // _PIXELS_AT_ONCE)
        return np.bincount(np.concatenate([classify(piece) for piece in pieces]), minlength=3) / len(blocks)

    def compare(self, first: np.ndarray, second: np.ndarray) -> float:
        return 1 - float(np.linalg.norm(first - second, self._norm) / np.linalg.norm([1, 1], self._norm))
