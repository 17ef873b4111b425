"""Keypoint selection: keeping a limited number from all over the picture, by grid bucketing."""

import numpy as np

from cbir.features.parameters import EXTRACTION, ExtractionParameters
from cbir.kernels import kernel


def select_keypoints(
    keypoints: np.ndarray,
    shape: tuple[int, ...],
    count: int,
    size_power: float = 1,
    zoom: float = 1,
    parameters: ExtractionParameters = EXTRACTION,
) -> np.ndarray:
    """Keep at most `count` keypoints: the strongest few in each cell of a grid, then the strongest anywhere.

    By strength alone, high-contrast text or foliage takes the whole budget. Strength is response times a power of size,
    as large keypoints survive in a smaller copy. A zoomed frame is of a page, where text is nearly all that is strong,
    so each cell gets more. The keypoints keep their order, which suits the cache.
    """
    if len(keypoints) <= count:
        return keypoints
    strongest = _argsort_descending(keypoints["response"] * keypoints["size"] ** np.float32(size_power))
    side = parameters.grid_cell
    rows, columns = (
        keypoints[name].astype(np.int64).clip(0, end) // side for name, end in zip("yx", shape, strict=False)
    )
    ranks = _ranks_in_cells((rows * (shape[1] // side + 1) + columns)[strongest])
    chosen = np.zeros(len(keypoints), bool)
    by_cell = np.concatenate(
        [np.flatnonzero(ranks == rank) for rank in range(round(parameters.keypoints_per_cell * zoom))]
    )
    chosen[by_cell[: int(count * parameters.max_grid_share)]] = True
    chosen[np.flatnonzero(~chosen)[: count - chosen.sum()]] = True
    return keypoints.take(np.sort(strongest[chosen]))


def _argsort_descending(values: np.ndarray) -> np.ndarray:
    """Order float32 values that are not negative, stably and descending. Their bits sort as they do, and faster."""
    return np.sort(-values.view(np.int32).astype(np.int64) << 32 | np.arange(len(values))) & 0xFFFFFFFF


@kernel
def _ranks_in_cells(cells: np.ndarray) -> np.ndarray:
    """Count, for each item, the earlier items in the same cell."""
    last = 0
    for cell in cells:
        last = max(last, cell)
    counts, ranks = np.zeros(last + 1, np.int64), np.zeros(len(cells), np.int64)
    for at in range(len(cells)):
        ranks[at] = counts[cells[at]]
        counts[cells[at]] += 1
    return ranks
