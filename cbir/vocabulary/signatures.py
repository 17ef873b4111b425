"""Binary signatures: the signs of rotated residuals, per feature and summed per word (Tolias et al. 2013)."""

from typing import NamedTuple

import numpy as np

from cbir.features import Features
from cbir.kernels import SIGNATURE_BITS, kernel
from cbir.vocabulary.codebook import Codebook
from cbir.vocabulary.products import LANES, ROWS, multiply_block, split, to_blocks

_PROBES = 8  # cells, for a query
_PROBES_FOR_NEAREST = 4
# In a word's sum, a feature that has it as its nearest counts this many times: an indexed image sums only those.
_NEAREST_VOTES = 4


class Bag(NamedTuple):
    """An image as its distinct words, ascending."""

    words: np.ndarray  # (m,) int64
    signatures: np.ndarray  # (m, 2) uint64, of the word's summed residuals
    counts: np.ndarray  # (m,) features in the word


class Words(NamedTuple):
    """Features as words. A query's feature has several, each with its own signature."""

    words: np.ndarray  # (n, assignments) int64
    signatures: np.ndarray  # (n, assignments, 2) uint64
    bag: Bag
    ways: int = 1  # 2 if the second half of the assignments is of its mirrored description

    def alone(self) -> np.ndarray:
        """Marks the features whose nearest word has no other, so that the bag has their own signature."""
        return np.bincount(self.words.ravel())[self.words[:, 0]] == 1


class View(NamedTuple):
    """One way of seeing a query, in its frame."""

    features: Features
    words: Words
    inverted: bool = False  # it is of the query's negative


def random_rotation(dimension: int) -> np.ndarray:
    """`SIGNATURE_BITS` orthogonal directions, scaled to small integers."""
    side = max(dimension, SIGNATURE_BITS)
    orthogonal = np.linalg.qr(np.random.default_rng(0).normal(size=(side, side)))[0]
    return np.rint(512 * orthogonal[:SIGNATURE_BITS, :dimension]).astype(np.int16)


class Signer:
    """Residuals are taken in the even word's frame, so a feature and its mirror share one signature."""

    def __init__(self, codebook: Codebook, rotation: np.ndarray) -> None:
        self.codebook = codebook
        self._rotation = to_blocks(split(rotation, codebook.permutation))
        halves = _rotate(codebook.split_centroids, self._rotation)
        self._rotated_centroids = halves[:, 0] + halves[:, 1]

    def quantise(self, descriptors: np.ndarray, assignments: int = 1) -> Words:
        points = split(descriptors, self.codebook.permutation)
        probes = _PROBES if assignments > 1 else _PROBES_FOR_NEAREST
        words = self.codebook.nearest(points, min(assignments, self.codebook.pairs), probes)
        order = np.sort(words.ravel() << 32 | np.arange(words.size)) & 0xFFFFFFFF  # a far quicker argsort
        signatures, *bag = _sign(_rotate(points, self._rotation), words, order, self._rotated_centroids)
        return Words(words, signatures, Bag(*bag))


@kernel
def _rotate(points: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """The symmetric and antisymmetric half of each point's projections, as (n, 2, bits)."""
    rotated = np.empty((len(points), 2, SIGNATURE_BITS), np.int32)
    halves = np.empty((2, ROWS, SIGNATURE_BITS), np.int32)
    rows = np.empty(ROWS, np.int64)
    for first in range(0, len(points), ROWS):
        for row in range(ROWS):
            rows[row] = min(first + row, len(points) - 1)
        for block in range(len(rotation)):
            multiply_block(points, rows, rotation, block, halves, block * LANES)
        for row in range(ROWS):
            for half in range(2):
                target, source = rotated[rows[row], half], halves[half, row]
                for bit in range(SIGNATURE_BITS):
                    target[bit] = source[bit]
    return rotated


@kernel
def pack_signs(values: np.ndarray, half: int) -> np.uint64:
    """One bit for each of `values[64 * half:][:64]`, set where it is positive."""
    bits = np.uint64(0)
    part = values[64 * half :]
    for bit in range(64):
        bits |= np.uint64(part[bit] > 0) << np.uint64(bit)
    return bits


@kernel
def _sign(rotated: np.ndarray, words: np.ndarray, order: np.ndarray, centroids: np.ndarray) -> tuple[np.ndarray, ...]:
    assignments = words.shape[1]
    signatures = np.empty((len(words), assignments, 2), np.uint64)
    bag_words, counts = np.empty(len(order), np.int64), np.zeros(len(order), np.int64)
    bag_signatures = np.empty((len(order), 2), np.uint64)
    residual, total = np.empty(SIGNATURE_BITS, np.int64), np.empty(SIGNATURE_BITS, np.int64)
    size = 0
    for entry in order:
        row, column = entry // assignments, entry % assignments
        word = words[row, column]
        if not size or bag_words[size - 1] != word:
            bag_words[size] = word
            size += 1
            total[:] = 0
        sign, votes = 1 - 2 * (word & 1), 1 if column else _NEAREST_VOTES
        for bit in range(SIGNATURE_BITS):
            residual[bit] = rotated[row, 0, bit] + sign * rotated[row, 1, bit] - centroids[word >> 1, bit]
            total[bit] += votes * residual[bit]
        counts[size - 1] += 1
        for half in range(2):
            signatures[row, column, half] = pack_signs(residual, half)
            bag_signatures[size - 1, half] = pack_signs(total, half)
    return signatures, bag_words[:size], bag_signatures[:size], counts[:size]
