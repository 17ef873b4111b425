"""ASMK*, the binarised aggregated selective match kernel (Tolias, Avrithis and Jégou 2013)."""

from collections.abc import Sequence

import numpy as np

from cbir.kernels import SIGNATURE_BITS, frozen, kernel, popcount, prefetch
from cbir.options import SearchOptions
from cbir.ranking.bag_of_words import WordRanker, hard_assigned_bag
from cbir.ranking.protocols import IndexView, Query, Support
from cbir.ranking.query_expansion import expand_bag

_HALF = SIGNATURE_BITS // 2
_PREFETCH_LISTS = 6  # ahead of the scan; lists are short and scattered, so the processor cannot foresee them


class SelectiveMatchKernel(WordRanker):
    """Residuals summed in each word and cut to sign bits; the default.

    A score is the idf-weighted sum of cubed cosines over shared words, divided by the root of both word counts.
    """

    def __init__(self, source: IndexView, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._norms = [np.sqrt(np.maximum(part["lengths"], 1))[:, None] for part in self.parts]
        features = sum(part["feature_counts"][live].sum() for part, live in zip(self.parts, self.alive, strict=True))
        growth = max(1, self.images / self.parameters.scan_budget_grows_from) ** 0.5
        self._budget = self.parameters.scan_budget_images * features / max(self.images, 1) * growth  # in postings

    def prepare(self, query: Query, support: Sequence[Support]) -> tuple[np.ndarray, ...]:
        bag = hard_assigned_bag(query) if self.options.assignment == "hard" else query.words.bag
        words, signatures, _ = expand_bag(bag, support, self.parameters)
        if (lengths := self.list_lengths[words >> 1]).sum() > self._budget:
            kept = self._words_within_budget(words, lengths, query, support)
            words, signatures = words[kept], signatures[kept]
        weights = self.idf[words >> 1]
        if query.negatives:
            weights = np.maximum(self.discriminate(words, query, support), 0)
        return words, signatures, weights / (weights.mean() or 1) / np.sqrt(len(words))

    def scan(self, prepared: tuple[np.ndarray, ...], segment: int) -> np.ndarray:
        (words, signatures, weights), part = map(frozen, prepared), self.parts[segment]
        sums = np.zeros(2 * len(self.alive[segment]) + 1, np.float32)  # the last is for a damaged file's entries
        _scan(words, signatures, weights, part["offsets"], part["entries"], part["signatures"].reshape(-1), sums)
        return sums[:-1].reshape(-1, 2) / self._norms[segment]

    def _words_within_budget(
        self, words: np.ndarray, lengths: np.ndarray, query: Query, support: Sequence[Support]
    ) -> np.ndarray:
        """Choose the words with the most value for each posting. A feature gives its nth nearest word 1 / n."""
        own, size = query.words.words, 1 + int(words.max())
        by_rank = 1 / np.arange(1, own.shape[1] // query.words.descriptions + 1)
        values = np.bincount(own.ravel(), np.resize(by_rank, own.size), size)[:size]
        for hit in support:
            np.add.at(values, hit.words[hit.words < size], self.parameters.supporter_word_value)
        order = np.argsort((lengths + 1) / values[words], kind="stable")
        return np.sort(order[: max(1, np.cumsum(lengths[order]).searchsorted(self._budget))])


@kernel
def _scan(
    words: np.ndarray,
    query_signatures: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
    signatures: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each posting's weighted selectivity, the cubed cosine of the signatures, to its image's slot in `sums`.

    While it adds up one list, it prefetches a later one, a cache line for every four postings.
    """
    firsts, sizes = np.zeros(len(words) + _PREFETCH_LISTS, np.int64), np.zeros(len(words) + _PREFETCH_LISTS, np.int64)
    found, lists = np.empty(len(words), np.int64), 0
    for at in range(len(words)):  # a small segment has few of the words, so its empty lists are dropped first
        first = min(max(offsets[words[at] >> 1], 0), len(entries))
        size = max(min(offsets[(words[at] >> 1) + 1], len(entries)) - first, 0)
        found[lists], firsts[lists], sizes[lists] = at, first, size
        lists += size > 0
    gains, last = np.empty(max(sizes), np.float32), np.uint64(len(sums) - 1)
    for at in range(lists):
        own, first, size, coming = found[at], firsts[at], sizes[at], firsts[at + _PREFETCH_LISTS]
        low, high, weight = query_signatures[own, 0], query_signatures[own, 1], np.float32(weights[own] / _HALF**3)
        bits, slots, parity = signatures[2 * first :], entries[first:], np.uint64(words[own] & 1)
        for posting in range(size):  # on its own, so that it vectorises
            cosine = np.int32(
                max(_HALF - popcount(low ^ bits[2 * posting]) - popcount(high ^ bits[2 * posting + 1]), 0)
            )
            gains[posting] = weight * np.float32(cosine * cosine * cosine)
        lines = (sizes[at + _PREFETCH_LISTS] + 3) // 4  # of the cache, at four signatures to each
        shared = min(lines, size // 4)
        for line in range(shared):
            _prefetch_posting(entries, signatures, coming + 4 * line)
            for posting in range(4 * line, 4 * line + 4):
                sums[min(np.uint64(slots[np.uint64(posting)]) ^ parity, last)] += gains[np.uint64(posting)]
        for posting in range(4 * shared, size):
            sums[min(np.uint64(slots[np.uint64(posting)]) ^ parity, last)] += gains[np.uint64(posting)]
        for line in range(shared, lines):
            _prefetch_posting(entries, signatures, coming + 4 * line)


@kernel
def _prefetch_posting(entries: np.ndarray, signatures: np.ndarray, posting: int) -> None:
    prefetch(entries, entries.itemsize * posting)
    prefetch(signatures, 16 * posting)
