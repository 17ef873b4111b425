"""min-Hash (Chum et al. 2008), computed from the inverted file (Chum and Matas 2012)."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import frozen, kernel
from cbir.options import SearchOptions
from cbir.ranking.bag_of_words import hard_assigned_bag, hard_assignment
from cbir.ranking.forward_index import ForwardIndex
from cbir.ranking.inverted_file import posting_list
from cbir.ranking.protocols import WORDS, Arrays, IndexView, Query, Ranker, Support
from cbir.ranking.query_expansion import expand_bag

NO_WORD = 2**18 - 1  # above any word; a sketch's number and its two words fit in one key


class Permutations(NamedTuple):
    """Random permutations of the words. In each, the word in place p is `shuffled[(first + p * step) % prime]`."""

    shuffled: np.ndarray
    places: np.ndarray  # of each word in `shuffled`
    firsts: np.ndarray
    steps: np.ndarray
    inverse_steps: np.ndarray


def subdivision_bits(pairs: int, min_pairs: int) -> int:
    """Return how many signature bits subdivide each word. Without them, each image holds all of a small vocabulary."""
    return max(0, min_pairs.bit_length() - pairs.bit_length())


def subdivided(words: np.ndarray, signatures: np.ndarray, bits: int) -> np.ndarray:
    """Extend words by their first signature bits. The mirror of `w` is still `w ^ 1`."""
    words = words.astype(np.int64)
    return (words >> 1 << bits | (signatures[:, 0] % 2**bits).astype(np.int64)) << 1 | words & 1


def random_permutations(words: int, number: int) -> Permutations:
    prime = next(n for n in count(max(words, 1000)) if all(n % d for d in range(2, int(n**0.5) + 1)))
    random = np.random.default_rng(0)
    shuffled, (firsts, steps) = random.permutation(prime), random.integers(1, prime, (2, number))
    return Permutations(
        shuffled, np.argsort(shuffled), firsts, steps, np.array([pow(int(step), -1, prime) for step in steps])
    )


@kernel
def min_hash(permutations: Permutations, which: int, words: np.ndarray) -> int:
    """Return the one of `words` that comes first in a permutation."""
    prime, best, best_place = len(permutations.shuffled), NO_WORD, len(permutations.shuffled)
    for word in words:
        place = (
            (permutations.places[min(word, prime - 1)] - permutations.firsts[which])
            * permutations.inverse_steps[which]
            % prime
        )
        if place < best_place:
            best, best_place = word, place
    return best


@kernel
def min_hash_of_mask(permutations: Permutations, which: int, present: np.ndarray) -> int:
    """Return the min-Hash of a set that is given as a mask over the words, which is quicker for a large set."""
    at, prime = permutations.firsts[which], len(permutations.shuffled)
    for _ in range(prime):
        if present[permutations.shuffled[at]]:
            return permutations.shuffled[at]
        at += permutations.steps[which] - prime * (at + permutations.steps[which] >= prime)
    return NO_WORD


@kernel
def min_hashes(permutations: Permutations, words: np.ndarray) -> np.ndarray:
    """Return a set's min-Hash under each permutation."""
    present, hashes = np.zeros(len(permutations.shuffled), np.bool_), np.empty(len(permutations.steps), np.uint32)
    for word in words:
        present[word] = True
    for which in range(len(hashes)):
        hashes[which] = min_hash_of_mask(permutations, which, present)
    return hashes


@kernel
def min_hashes_by_inversion(
    permutations: Permutations, offsets: np.ndarray, entries: np.ndarray, starts: np.ndarray, words: np.ndarray
) -> np.ndarray:
    """Return the (permutations, images) min-Hashes of a segment, from its inverted file.

    The lists of a permutation's first words settle nearly every image. Only the rest have their own words read.
    """
    images, prime = len(starts) - 1, len(permutations.shuffled)
    hashes = np.full((len(permutations.steps), images), NO_WORD, np.uint32)
    for which in range(len(permutations.steps)):
        found = hashes[which]
        for place in range(min(prime, 8 * prime * images // (len(entries) + 1))):
            word = permutations.shuffled[(permutations.firsts[which] + place * permutations.steps[which]) % prime]
            if word >> 1 < len(offsets) - 1:
                for posting in posting_list(offsets, word >> 1, len(entries)):
                    row = entries[posting] >> 1
                    if row < images and entries[posting] & 1 == word & 1 and found[row] == NO_WORD:
                        found[row] = word
        for row in range(images):
            if found[row] == NO_WORD:
                found[row] = min_hash(permutations, which, words[starts[row] : starts[row + 1]])
    return hashes


def sketch_keys(hashes: np.ndarray) -> np.ndarray:
    """Combine each two min-Hashes into the key of a sketch, or -1 where either is missing."""
    first, second = hashes[..., ::2].astype(np.int64), hashes[..., 1::2].astype(np.int64)
    return np.where(np.maximum(first, second) < NO_WORD, np.arange(first.shape[-1]) << 36 | first << 18 | second, -1)


def sketch_table(hashes: np.ndarray) -> dict[str, np.ndarray]:
    """Build the hash table of sketches: their sorted keys, with each one's image."""
    keys = sketch_keys(hashes)
    order = np.argsort(keys, axis=None, kind="stable")[(keys < 0).sum() :]
    return {"keys": keys.ravel()[order], "rows": (order // keys.shape[1]).astype(np.uint32)}


def collisions(table: Arrays, hashes: np.ndarray, images: int) -> np.ndarray:
    """Count the sketches that each image shares with these min-Hashes."""
    first, last = (table["keys"].searchsorted(sketch_keys(hashes), side) for side in ("left", "right"))
    sizes = last - first
    places = np.arange(sizes.sum()) + (first - starts_of(sizes)[:-1]).repeat(sizes)
    return np.bincount(table["rows"][places], minlength=images)[:images]


class MinHash(Ranker):
    """The overlap of word sets, estimated for the images that share a sketch."""

    needs = WORDS

    def __init__(self, source: IndexView, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._bits = subdivision_bits(self.encoder.pairs, self.parameters.min_hash_pairs)
        self._permutations = random_permutations(2 * self.encoder.pairs << self._bits, self.parameters.min_hashes)
        self._tables = source.structure(WORDS, "minhash", self._sketch)

    def _sketch(self, segment: int) -> Arrays:
        part = self.parts[segment]
        starts = starts_of(part["feature_counts"])
        if self._bits:  # the inverted file knows only the undivided words
            words = subdivided(part["feature_words"], ForwardIndex(part).all_signatures(), self._bits)
            hashes = np.array([min_hashes(self._permutations, frozen(own)) for own in np.split(words, starts[1:-1])])
        else:
            postings = part["offsets"], part["entries"]
            hashes = min_hashes_by_inversion(self._permutations, *postings, starts, part["feature_words"]).T
        return {"signatures": hashes, **sketch_table(hashes)}

    def prepare(self, query: Query, support: Sequence[Support]) -> list[np.ndarray]:
        bag, nearest = expand_bag(hard_assigned_bag(query), support, self.parameters), hard_assignment(query)
        # The bag has one signature for a word, and the features in that word may divide it otherwise.
        words = np.concatenate([subdivided(*found, self._bits) for found in (bag[:2], nearest)])
        return [min_hashes(self._permutations, frozen(words ^ hand)) for hand in (0, 1)]

    def scan(self, prepared: list[np.ndarray], segment: int) -> np.ndarray:
        table, scores = self._tables[segment], np.zeros((len(self.alive[segment]), 2))
        for hand, hashes in enumerate(prepared):
            rows = np.flatnonzero(collisions(table, hashes, len(scores)))
            scores[rows, hand] = (table["signatures"][rows] == hashes).mean(axis=1)
        return scores
