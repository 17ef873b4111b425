"""Quantising descriptors to visual words, with the binary signatures of Hamming embedding (Jégou et al. 2008).

A signature holds the signs of a randomly rotated residual. Each feature has one, and so has the sum of an image's
residuals in each word, for ASMK* (Tolias et al. 2013).
"""

from typing import NamedTuple

import numpy as np

from cbir.features import Features
from cbir.kernels import SIGNATURE_BITS, kernel, positive_bits, prefetch
from cbir.vocabulary.codebook import Codebook
from cbir.vocabulary.dot_products import LANES, ROWS, multiply_block, to_blocks, to_mirror_basis
from cbir.vocabulary.parameters import VOCABULARY, VocabularyParameters

_PREFETCHED = 4  # assignments ahead, whose centroids are fetched meanwhile


class BagOfWords(NamedTuple):
    """An image as a bag of words: its distinct words, ascending."""

    words: np.ndarray  # (m,) int64
    signatures: np.ndarray  # (m, 2) uint64, of the word's summed residuals
    counts: np.ndarray  # (m,) features in the word


class QuantisedFeatures(NamedTuple):
    """Quantised features. With multiple assignment a feature has several words, each with its own signature."""

    words: np.ndarray  # (n, assignments) int64
    signatures: np.ndarray  # (n, assignments, 2) uint64
    bag: BagOfWords
    descriptions: int = 1  # of each feature: 2 if the second half of its assignments is of its mirrored description

    def singletons(self) -> np.ndarray:
        """Mark the features that are alone in their nearest word, so that the bag has their own signature."""
        return np.bincount(self.words.ravel())[self.words[:, 0]] == 1


class QueryView(NamedTuple):
    """One view of a query, such as a smaller copy, with its features placed in the frame of the query."""

    features: Features
    words: QuantisedFeatures
    inverted: bool = False  # it is of the query's negative


def random_rotation(dimension: int) -> np.ndarray:
    """Return `SIGNATURE_BITS` random orthogonal directions, scaled to small integers. It is seeded."""
    side = max(dimension, SIGNATURE_BITS)
    orthogonal = np.linalg.qr(np.random.default_rng(0).normal(size=(side, side)))[0]
    return np.rint(512 * orthogonal[:SIGNATURE_BITS, :dimension]).astype(np.int16)


class Quantiser:
    """Gives descriptors their words and signatures. A feature and its mirror image share one signature."""

    def __init__(self, codebook: Codebook, rotation: np.ndarray, parameters: VocabularyParameters = VOCABULARY) -> None:
        self.codebook, self._parameters = codebook, parameters
        self._rotation = to_blocks(to_mirror_basis(rotation, codebook.permutation))
        halves = _rotate(codebook.basis_centroids, self._rotation)
        self._rotated_centroids = halves[:, 0] + halves[:, 1]

    def quantise(
        self, descriptors: np.ndarray, assignments: int = 1, known: np.ndarray | None = None
    ) -> QuantisedFeatures:
        """Assign each descriptor to its nearest words. More than one is multiple assignment, as for a query.

        `known` has the words of the first descriptors, if those have been assigned before.
        """
        points, count = to_mirror_basis(descriptors, self.codebook.permutation), min(assignments, self.codebook.pairs)
        probes = self._parameters.query_probes if assignments > 1 else self._parameters.index_probes
        known = np.empty((0, count), np.int64) if known is None else known.reshape(-1, count)
        words = np.concatenate([known, self.codebook.nearest(points[len(known) :], count, probes)])
        order = np.sort(words.ravel() << 32 | np.arange(words.size)) & 0xFFFFFFFF  # a far quicker argsort
        rotated, weight = _rotate(points, self._rotation), self._parameters.nearest_word_weight
        signatures, *bag = _binarise_residuals(rotated, words, order, self._rotated_centroids, weight)
        return QuantisedFeatures(words, signatures, BagOfWords(*bag))


@kernel
def _rotate(points: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Return the symmetric and antisymmetric half of each point's projections, as (n, 2, bits)."""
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
def _binarise_residuals(
    rotated: np.ndarray, words: np.ndarray, order: np.ndarray, centroids: np.ndarray, nearest_weight: int
) -> tuple[np.ndarray, ...]:
    """Return each assignment's signature, and then the bag's fields. `order` sorts the assignments by word.

    The residual from an odd word is mirrored, which makes it one from the even word.
    """
    assignments, flat_words = words.shape[1], words.reshape(-1)
    signatures = np.empty((len(words), assignments, 2), np.uint64)
    bag_words, counts = np.empty(len(order), np.int64), np.zeros(len(order), np.int64)
    bag_signatures = np.empty((len(order), 2), np.uint64)
    residual, total = np.empty(SIGNATURE_BITS, np.int32), np.zeros(SIGNATURE_BITS, np.int64)
    size = 0
    for at, assignment in enumerate(order):
        coming = order[min(at + _PREFETCHED, len(order) - 1)]
        for line in range(0, 4 * SIGNATURE_BITS, 64):
            prefetch(centroids, (flat_words[coming] >> 1) * centroids.strides[0] + line)
        row, word = np.uint32(assignment) // np.uint32(assignments), flat_words[assignment]
        even, odd, centroid = rotated[row, 0], rotated[row, 1], centroids[word >> 1]
        column = assignment - row * assignments
        sign, weight = np.int32(1 - 2 * (word & 1)), np.int32(1 if column else nearest_weight)
        for bit in range(SIGNATURE_BITS):
            residual[bit] = even[bit] + sign * odd[bit] - centroid[bit]
        signatures[row, column, 0], signatures[row, column, 1] = positive_bits(residual, 0), positive_bits(residual, 1)
        counts[size] += 1
        is_last = at + 1 == len(order) or flat_words[order[at + 1]] != word
        if is_last and counts[size] == 1:
            bag_signatures[size, 0], bag_signatures[size, 1] = signatures[row, column, 0], signatures[row, column, 1]
        else:
            for bit in range(SIGNATURE_BITS):
                total[bit] += weight * residual[bit]
            if is_last:
                bag_signatures[size, 0], bag_signatures[size, 1] = positive_bits(total, 0), positive_bits(total, 1)
                total[:] = 0
        bag_words[size], size = word, size + is_last
    return signatures, bag_words[:size], bag_signatures[:size], counts[:size]
