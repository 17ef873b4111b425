"""Choosing which keypoints to keep."""

import numpy as np

_CELL = 32  # pixels
_PER_CELL = 3
_MOST_DEALT = 0.8  # of the budget


def spread(keypoints: np.ndarray, shape: tuple[int, ...], count: int) -> np.ndarray:
    """At most `count` keypoints: the strongest few in each cell of a grid, then the strongest anywhere.

    By strength alone, high-contrast text or foliage takes the whole budget. Strength is response times size, as
    large keypoints are the ones that survive in a smaller copy.
    """
    strength = keypoints["response"] * keypoints["size"]
    keypoints = keypoints[np.argsort(-strength, kind="stable")]
    cells = (keypoints["y"] // _CELL * (shape[1] // _CELL + 1) + keypoints["x"] // _CELL).astype(np.int64)
    by_cell = np.argsort(cells, kind="stable")
    place_in_cell = np.empty_like(cells)
    place_in_cell[by_cell] = np.arange(len(cells)) - np.searchsorted(cells[by_cell], cells[by_cell])
    chosen = np.zeros(len(keypoints), bool)
    dealt = min(int(count * _MOST_DEALT), np.count_nonzero(place_in_cell < _PER_CELL))
    chosen[np.argsort(place_in_cell, kind="stable")[:dealt]] = True
    chosen[np.flatnonzero(~chosen)[: count - chosen.sum()]] = True
    return keypoints[chosen]
