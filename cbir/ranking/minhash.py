"""min-Hash (Chum et al. 2008), with signatures read off the inverted file (Chum and Matas 2012)."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import frozen, kernel
from cbir.options import SearchOptions
from cbir.ranking.expanded_bag import expand
from cbir.ranking.feature_words import FeatureWords
from cbir.ranking.lists import list_of
from cbir.ranking.protocols import WORDS, Arrays, Query, Ranker, Source, Support
from cbir.ranking.word_ranker import nearest_bag, nearest_words

HASHES = 2048
NO_WORD = 2**18 - 1  # above any word; a sketch's number and its two words fit in one key
_FEWEST_PAIRS = 8192


class Orders(NamedTuple):
    """Random orders of the vocabulary. In each, the word in place p is `shuffled[(first + p * step) % prime]`."""

    shuffled: np.ndarray
    places: np.ndarray  # of each word in `shuffled`
    firsts: np.ndarray
    steps: np.ndarray
    inverse_steps: np.ndarray


def dividing_bits(pairs: int) -> int:
    """A small collection has so few words that each image holds them all, so signature bits divide them further."""
    return max(0, _FEWEST_PAIRS.bit_length() - pairs.bit_length())


def divided(words: np.ndarray, signatures: np.ndarray, bits: int) -> np.ndarray:
    """The finer words. The mirror of `w` is still `w ^ 1`."""
    words = words.astype(np.int64)
    return (words >> 1 << bits | (signatures[:, 0] % 2**bits).astype(np.int64)) << 1 | words & 1


def orders_of(words: int, number: int) -> Orders:
    prime = next(n for n in count(max(words, 1000)) if all(n % d for d in range(2, int(n**0.5) + 1)))
    random = np.random.default_rng(0)
    shuffled, (firsts, steps) = random.permutation(prime), random.integers(1, prime, (2, number))
    return Orders(
        shuffled, np.argsort(shuffled), firsts, steps, np.array([pow(int(step), -1, prime) for step in steps])
    )


@kernel
def first_word(orders: Orders, which: int, words: np.ndarray) -> int:
    """The min-Hash by its definition."""
    prime, best, best_place = len(orders.shuffled), NO_WORD, len(orders.shuffled)
    for word in words:
        place = (orders.places[min(word, prime - 1)] - orders.firsts[which]) * orders.inverse_steps[which] % prime
        if place < best_place:
            best, best_place = word, place
    return best


@kernel
def first_present(orders: Orders, which: int, present: np.ndarray) -> int:
    """The same from a mask over the words, which is quicker for a large set."""
    at, prime = orders.firsts[which], len(orders.shuffled)
    for _ in range(prime):
        if present[orders.shuffled[at]]:
            return orders.shuffled[at]
        at += orders.steps[which] - prime * (at + orders.steps[which] >= prime)
    return NO_WORD


@kernel
def signature_of(orders: Orders, words: np.ndarray) -> np.ndarray:
    present, signature = np.zeros(len(orders.shuffled), np.bool_), np.empty(len(orders.steps), np.uint32)
    for word in words:
        present[word] = True
    for which in range(len(signature)):
        signature[which] = first_present(orders, which, present)
    return signature


@kernel
def signatures_by_inversion(
    orders: Orders, offsets: np.ndarray, entries: np.ndarray, starts: np.ndarray, words: np.ndarray
) -> np.ndarray:
    """The first words of an order settle nearly every image. Only the rest have their own words read."""
    images, prime = len(starts) - 1, len(orders.shuffled)
    signatures = np.full((len(orders.steps), images), NO_WORD, np.uint32)
    for which in range(len(orders.steps)):
        found = signatures[which]
        for place in range(min(prime, 8 * prime * images // (len(entries) + 1))):
            word = orders.shuffled[(orders.firsts[which] + place * orders.steps[which]) % prime]
            if word >> 1 < len(offsets) - 1:
                for posting in list_of(offsets, word >> 1, len(entries)):
                    row = entries[posting] >> 1
                    if row < images and entries[posting] & 1 == word & 1 and found[row] == NO_WORD:
                        found[row] = word
        for row in range(images):
            if found[row] == NO_WORD:
                found[row] = first_word(orders, which, words[starts[row] : starts[row + 1]])
    return signatures


def sketch_keys(signatures: np.ndarray) -> np.ndarray:
    """One key for each two min-Hashes; -1 where either is missing."""
    first, second = signatures[..., ::2].astype(np.int64), signatures[..., 1::2].astype(np.int64)
    return np.where(np.maximum(first, second) < NO_WORD, np.arange(first.shape[-1]) << 36 | first << 18 | second, -1)


def sketch_table(signatures: np.ndarray) -> dict[str, np.ndarray]:
    keys = sketch_keys(signatures)
    order = np.argsort(keys, axis=None, kind="stable")[(keys < 0).sum() :]
    return {"keys": keys.ravel()[order], "rows": (order // keys.shape[1]).astype(np.uint32)}


def collisions(table: Arrays, signature: np.ndarray, images: int) -> np.ndarray:
    """How many sketches each image shares with `signature`."""
    first, last = (table["keys"].searchsorted(sketch_keys(signature), side) for side in ("left", "right"))
    sizes = last - first
    places = np.arange(sizes.sum()) + (first - starts_of(sizes)[:-1]).repeat(sizes)
    return np.bincount(table["rows"][places], minlength=images)[:images]


class MinHash(Ranker):
    """The overlap of word sets, estimated for the images that share a sketch."""

    needs = WORDS

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._bits = dividing_bits(self.encoder.pairs)
        self._orders = orders_of(2 * self.encoder.pairs << self._bits, HASHES)
        self._tables = source.structure(WORDS, "minhash", self._sketch)

    def _sketch(self, segment: int) -> Arrays:
        part = self.parts[segment]
        starts = starts_of(part["feature_counts"])
        if self._bits:  # the inverted file knows only the undivided words
            words = divided(part["feature_words"], FeatureWords(part).all_signatures(), self._bits)
            signatures = np.array([signature_of(self._orders, frozen(own)) for own in np.split(words, starts[1:-1])])
        else:
            postings = part["offsets"], part["entries"]
            signatures = signatures_by_inversion(self._orders, *postings, starts, part["feature_words"]).T
        return {"signatures": signatures, **sketch_table(signatures)}

    def prepare(self, query: Query, support: Sequence[Support]) -> list[np.ndarray]:
        bag, nearest = expand(nearest_bag(query), support), nearest_words(query)
        # The bag has one signature for a word, and the features in that word may divide it otherwise.
        words = np.concatenate([divided(*found, self._bits) for found in (bag[:2], nearest)])
        return [signature_of(self._orders, frozen(words ^ hand)) for hand in (0, 1)]

    def scan(self, probe: list[np.ndarray], segment: int) -> np.ndarray:
        table, scores = self._tables[segment], np.zeros((len(self.alive[segment]), 2))
        for hand, signature in enumerate(probe):
            rows = np.flatnonzero(collisions(table, signature, len(scores)))
            scores[rows, hand] = (table["signatures"][rows] == signature).mean(axis=1)
        return scores
