"""Finding the nearest words: first the nearest cells, then the words inside them."""

from collections.abc import Mapping

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import kernel
from cbir.vocabulary.products import LANES, ROWS, multiply_block, split, to_blocks

_WORD_BITS = 24  # a search key is a score followed by a word, so that one maximum finds both
_NO_KEY = -(2**62)
_PADDING_NORM = 2**29


class _Cells:
    """Centroids laid out for `multiply_block`, each cell padded to whole blocks."""

    def __init__(self, split_centroids: np.ndarray, cells: np.ndarray, count: int) -> None:
        sizes = np.bincount(cells, minlength=count)
        self.first_blocks = starts_of(-(-sizes // LANES))
        pairs = np.argsort(cells, kind="stable")
        slots = np.arange(len(pairs)) + (self.first_blocks * LANES - starts_of(sizes))[cells[pairs]]
        padded = np.zeros((self.first_blocks[-1] * LANES, split_centroids.shape[1]), np.int16)
        padded[slots] = split_centroids[pairs]
        self.blocks = to_blocks(padded)
        self.tags = np.full(len(padded), -(_PADDING_NORM << _WORD_BITS), np.int64)
        norms = np.einsum("ij,ij->i", split_centroids, split_centroids, dtype=np.int32).astype(np.int64) // 2
        self.tags[slots] = 2 * pairs - (norms[pairs] << _WORD_BITS)

    def nearest(self, points: np.ndarray, probed: np.ndarray, count: int) -> np.ndarray:
        keys = _search(points, probed, self.blocks, self.first_blocks, self.tags, count)
        keys = np.where(keys >> _WORD_BITS <= -_PADDING_NORM, keys[:, :1], keys)  # too few words: repeat the best
        return keys & (2**_WORD_BITS - 1)


class Codebook:
    """Word pairs, grouped in cells. `arrays` holds `centroids` (the even words), `cell_centres` and `cells`."""

    def __init__(self, arrays: Mapping[str, np.ndarray], permutation: np.ndarray) -> None:
        self.permutation = permutation
        self.centroids = arrays["centroids"]
        self.split_centroids = split(self.centroids, permutation)
        self.pairs = len(self.centroids)
        self._cell_count = len(arrays["cell_centres"])
        self._coarse = _Cells(split(arrays["cell_centres"], permutation), np.zeros(self._cell_count, np.int64), 1)
        self._fine = _Cells(self.split_centroids, arrays["cells"], self._cell_count)

    def nearest(self, points: np.ndarray, count: int, probes: int) -> np.ndarray:
        """The (n, count) nearest words of split descriptors, from different pairs, looking in `probes` cells."""
        cells = np.zeros((len(points), 1), np.int64)
        if self._cell_count > 1:
            cells = self._coarse.nearest(points, cells, min(probes, self._cell_count)) >> 1
        return self._fine.nearest(points, cells, count)


@kernel
def _search(
    points: np.ndarray, probed: np.ndarray, blocks: np.ndarray, first_blocks: np.ndarray, tags: np.ndarray, count: int
) -> np.ndarray:
    # Cell by cell, so that a cell's centroids stay in the cache for all the points that probe it.
    visitors, starts = _group(probed, len(first_blocks) - 1)
    best = np.full((len(points), count), _NO_KEY, np.int64)
    rows = np.empty(ROWS, np.int64)
    for cell in range(len(first_blocks) - 1):
        first, last = first_blocks[cell], first_blocks[cell + 1]
        cell_tags = tags[first * LANES : last * LANES]
        halves = np.empty((2, ROWS, len(cell_tags)), np.int32)
        keys = np.empty(len(cell_tags), np.int64)
        for at in range(starts[cell], starts[cell + 1], ROWS):
            for row in range(ROWS):
                rows[row] = visitors[min(at + row, starts[cell + 1] - 1)]
            for block in range(first, last):
                multiply_block(points, rows, blocks, block, halves, (block - first) * LANES)
            for row in range(min(ROWS, starts[cell + 1] - at)):
                key = _NO_KEY
                for slot in range(len(keys)):
                    odd = np.int64(halves[1, row, slot])
                    keys[slot] = ((halves[0, row, slot] + abs(odd)) << _WORD_BITS) + cell_tags[slot] + (odd < 0)
                    key = max(key, keys[slot])
                point = rows[row]
                while key > best[point, count - 1]:
                    place = count - 1
                    while place and best[point, place - 1] < key:
                        best[point, place] = best[point, place - 1]
                        place -= 1
                    best[point, place] = key
                    if place == count - 1:
                        break
                    taken, key = key, _NO_KEY
                    for slot in range(len(keys)):
                        key = max(key, keys[slot] if keys[slot] < taken else _NO_KEY)
    return best


@kernel
def _group(probed: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that name each cell, and where each cell's rows start."""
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
