"""Choosing which keypoints to keep."""

import numpy as np

from cbir.kernels import kernel

_CELL = 32  # pixels
_PER_CELL = 3
_MOST_DEALT = 0.8  # of the budget


def spread(
    keypoints: np.ndarray, shape: tuple[int, ...], count: int, size_power: float = 1, zoom: float = 1
) -> np.ndarray:
    """At most `count` keypoints: the strongest few in each cell of a grid, then the strongest anywhere.

    By strength alone, high-contrast text or foliage takes the whole budget. Strength is response times a power of
    size, as large keypoints are the ones that survive in a smaller copy. They keep their order, which suits the cache.
    A frame with more `zoom` is of a page, where text is nearly all that is strong, so each cell gets more.
    """
    if len(keypoints) <= count:
        return keypoints
    strongest = _descending(keypoints["response"] * keypoints["size"] ** np.float32(size_power))
    rows, columns = (
        keypoints[name].astype(np.int64).clip(0, side) // _CELL for name, side in zip("yx", shape, strict=False)
    )
    places = _places_in_cells((rows * (shape[1] // _CELL + 1) + columns)[strongest])
    chosen = np.zeros(len(keypoints), bool)
    dealt = np.concatenate([np.flatnonzero(places == place) for place in range(round(_PER_CELL * zoom))])
    chosen[dealt[: int(count * _MOST_DEALT)]] = True
    chosen[np.flatnonzero(~chosen)[: count - chosen.sum()]] = True
    return keypoints.take(np.sort(strongest[chosen]))


def _descending(values: np.ndarray) -> np.ndarray:
    """A stable descending order of float32 values that are not negative. Their bits sort as they do, and far faster."""
    return np.sort(-values.view(np.int32).astype(np.int64) << 32 | np.arange(len(values))) & 0xFFFFFFFF


@kernel
def _places_in_cells(cells: np.ndarray) -> np.ndarray:
    """How many earlier items have the same cell."""
    last = 0
    for cell in cells:
        last = max(last, cell)
    counts, places = np.zeros(last + 1, np.int64), np.zeros(len(cells), np.int64)
    for at in range(len(cells)):
        places[at] = counts[cells[at]]
        counts[cells[at]] += 1
    return places
