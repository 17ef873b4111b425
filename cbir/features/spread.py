"""Choosing which keypoints to keep."""

import numpy as np

_CELLS = 64
_SIZE_POWER = 1.0
_CROWDING_POWER = 0.5


def spread(keypoints: np.ndarray, shape: tuple[int, ...], count: int) -> np.ndarray:
    """The `count` best keypoints, best first, favouring large ones and those with few better neighbours.

    By response alone, high-contrast text or foliage takes the whole budget. Large keypoints are the ones that
    survive in a smaller copy.
    """
    height, width = shape
    side = np.sqrt(width * height / _CELLS)
    cells = (keypoints["y"] // side * np.ceil(width / side + 1) + keypoints["x"] // side).astype(np.int64)
    strength = keypoints["response"] * keypoints["size"] ** _SIZE_POWER
    by_cell = np.lexsort((-strength, cells))
    place_in_cell = np.arange(len(by_cell)) - np.searchsorted(cells[by_cell], cells[by_cell])
    priority = strength[by_cell] / (1 + place_in_cell) ** _CROWDING_POWER
    return keypoints[by_cell[np.argsort(-priority, kind="stable")[:count]]]
