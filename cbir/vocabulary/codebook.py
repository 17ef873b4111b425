"""The codebook, searched in two levels: first the nearest coarse cells, then the words inside them."""

from collections.abc import Mapping

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import kernel, popcount, prefetch
from cbir.vocabulary.dot_products import (
    LANES,
    ROWS,
    multiply_block,
    score_floor,
    slots_reaching,
    to_blocks,
    to_mirror_basis,
)

_WORD_BITS = 24  # a search key is a score followed by a word, so that one maximum finds both
_NO_KEY = -(2**62)
_PADDING_NORM = 2**29  # more than any score, so that padding comes last


class _Cells:
    """Centroids laid out for `multiply_block`, each cell padded to whole blocks."""

    def __init__(self, basis_centroids: np.ndarray, cells: np.ndarray, count: int) -> None:
        sizes = np.bincount(cells, minlength=count)
        self.first_blocks = starts_of(-(-sizes // LANES))
        pairs = np.argsort(cells, kind="stable")
        slots = np.arange(len(pairs)) + (self.first_blocks * LANES - starts_of(sizes))[cells[pairs]]
        padded = np.zeros((self.first_blocks[-1] * LANES, basis_centroids.shape[1]), np.int16)
        padded[slots] = basis_centroids[pairs]
        self.blocks = to_blocks(padded)
        self.pairs, self.norms = np.zeros(len(padded), np.int64), np.full(len(padded), _PADDING_NORM, np.int32)
        self.pairs[slots] = pairs
        self.norms[slots] = np.einsum("ij,ij->i", basis_centroids, basis_centroids, dtype=np.int32)[pairs] // 2

    def nearest(self, points: np.ndarray, probed: np.ndarray, count: int) -> np.ndarray:
        """Return each point's `count` nearest words in the cells that its row of `probed` names."""
        keys = np.full((len(points), count), _NO_KEY, np.int64)
        _search_cells(
            points,
            *_group_by_cell(probed, len(self.first_blocks) - 1),
            self.blocks,
            self.first_blocks,
            self.pairs,
            self.norms,
            keys,
        )
        if count > 1:  # with too few words, repeat the best
            keys = np.where(keys >> _WORD_BITS <= -_PADDING_NORM, keys[:, :1], keys)
        return keys & (2**_WORD_BITS - 1)


class Codebook:
    """Pairs of visual words, grouped in cells. `arrays` holds `centroids` (the even words), `cell_centres`, `cells`."""

    def __init__(self, arrays: Mapping[str, np.ndarray], permutation: np.ndarray) -> None:
        self.permutation = permutation
        self.centroids = arrays["centroids"]
        self.basis_centroids = to_mirror_basis(self.centroids, permutation)
        self.pairs = len(self.centroids)
        self._cell_count = len(arrays["cell_centres"])
        self._coarse = _Cells(
            to_mirror_basis(arrays["cell_centres"], permutation), np.zeros(self._cell_count, np.int64), 1
        )
        self._fine = _Cells(self.basis_centroids, arrays["cells"], self._cell_count)

    def nearest(self, points: np.ndarray, count: int, probes: int) -> np.ndarray:
        """Return the (n, count) nearest words, of different pairs, in `probes` cells. It takes the mirror basis."""
        cells = np.zeros((len(points), 1), np.int64)
        if self._cell_count > 1:
            cells = self._coarse.nearest(points, cells, min(probes, self._cell_count)) >> 1
        return self._fine.nearest(points, cells, count)

    def assign(self, descriptors: np.ndarray, probes: int) -> np.ndarray:
        """Return the nearest word of each descriptor."""
        return self.nearest(to_mirror_basis(descriptors, self.permutation), 1, probes).ravel()


@kernel
def _search_cells(
    points: np.ndarray,
    probing: np.ndarray,
    starts: np.ndarray,
    blocks: np.ndarray,
    first_blocks: np.ndarray,
    pairs: np.ndarray,
    norms: np.ndarray,
    best: np.ndarray,
) -> None:
    """Keep each point's best search keys in `best`, in descending order.

    It goes cell by cell, so that a cell's centroids stay in the cache for all the points that probe it.
    """
    last_rank, rows = best.shape[1] - 1, np.empty(ROWS, np.int64)
    for cell in range(len(first_blocks) - 1):
        first, last = first_blocks[cell], first_blocks[cell + 1]
        halves = np.empty((2, ROWS, (last - first) * LANES), np.int32)
        for at in range(starts[cell], starts[cell + 1], ROWS):
            for row in range(ROWS):
                rows[row] = probing[min(at + row, starts[cell + 1] - 1)]
                prefetch(points, probing[min(at + ROWS + row, len(probing) - 1)] * points.strides[0])
            for block in range(first, last):
                multiply_block(points, rows, blocks, block, halves, (block - first) * LANES)
            for row in range(min(ROWS, starts[cell + 1] - at)):
                point, start = rows[row], first * LANES
                floor = max(score_floor(halves, row, norms, start, last_rank + 1), best[point, last_rank] >> _WORD_BITS)
                for run in range(0, halves.shape[2], 64):  # few slots reach the floor, so four blocks share a loop
                    bits = 0
                    for slot in range(run, min(run + 64, halves.shape[2]), LANES):
                        bits |= slots_reaching(halves, row, norms, start, slot, floor) << (slot - run)
                    while bits:
                        slot, bits = run + popcount((bits & -bits) - 1), bits & (bits - 1)
                        score = halves[0, row, slot] + abs(halves[1, row, slot]) - norms[start + slot]
                        key = (score << _WORD_BITS) + 2 * pairs[start + slot] + (halves[1, row, slot] < 0)
                        for rank in range(last_rank + 1):  # an insertion without branches
                            best[point, rank], key = max(key, best[point, rank]), min(key, best[point, rank])


@kernel
def _group_by_cell(probed: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that probe each cell, cell after cell, and where each cell's rows start."""
    ends = np.zeros(cells + 2, np.int64)
    for cell in probed.ravel():
        ends[cell + 2] += 1
    for cell in range(cells):
        ends[cell + 2] += ends[cell + 1]
    rows = np.empty(probed.size, np.int64)
    for row in range(len(probed)):
        for probe in range(probed.shape[1]):
            rows[ends[probed[row, probe] + 1]] = row
            ends[probed[row, probe] + 1] += 1
    return rows, ends
