"""ASMK*, the binarised aggregated selective match kernel (Tolias, Avrithis and Jégou 2013)."""

from collections.abc import Sequence

import numpy as np

from cbir.kernels import SIGNATURE_BITS, frozen, kernel, popcount, prefetch
from cbir.options import SearchOptions
from cbir.ranking.expanded_bag import expand
from cbir.ranking.protocols import Query, Source, Support
from cbir.ranking.word_ranker import WordRanker, nearest_bag

# One scan may read a posting for each feature of this many images; beyond `_LARGE`, more by the root of the size.
SCANNED_IMAGES, _LARGE = 7000, 100_000
_HALF = SIGNATURE_BITS // 2
_AHEAD = 2  # lists: they are short and scattered, so the processor cannot foresee them by itself


class SelectiveMatchKernel(WordRanker):
    """Residuals summed in each word and cut to sign bits; the default.

    A score is the idf-weighted sum of cubed cosines over shared words, divided by the root of both word counts.
    """

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._norms = [np.sqrt(np.maximum(part["lengths"], 1))[:, None] for part in self.parts]
        features = sum(part["feature_counts"][live].sum() for part, live in zip(self.parts, self.alive, strict=True))
        self._budget = SCANNED_IMAGES * features / max(self.images, 1) * max(1, self.images / _LARGE) ** 0.5

    def prepare(self, query: Query, support: Sequence[Support]) -> tuple[np.ndarray, ...]:
        words, signatures, _ = expand(
            nearest_bag(query) if self.options.assignment == "hard" else query.words.bag, support
        )
        if (lengths := self.list_lengths[words >> 1]).sum() > self._budget:
            kept = _most_telling(words, lengths, query, support, self._budget)
            words, signatures = words[kept], signatures[kept]
        weights = self.idf[words >> 1]
        if query.negatives:  # a word that the SVM has not met keeps a little weight, as its signature may still match
            weights = np.maximum(self.discriminate(words, query, support), 0) + 0.25 / np.sqrt(len(words))
        return words, signatures, weights / weights.mean() / np.sqrt(len(words))

    def scan(self, probe: tuple[np.ndarray, ...], segment: int) -> np.ndarray:
        (words, signatures, weights), part = map(frozen, probe), self.parts[segment]
        sums = np.zeros(2 * len(self.alive[segment]) + 1)  # the last slot takes what a damaged file points beyond
        _scan(words, signatures, weights, part["offsets"], part["entries"], part["signatures"].reshape(-1), sums)
        return sums[:-1].reshape(-1, 2) / self._norms[segment]


def _most_telling(
    words: np.ndarray, lengths: np.ndarray, query: Query, support: Sequence[Support], budget: float
) -> np.ndarray:
    """The words with the most votes for each posting that they cost. A feature's nearer words get more of its vote."""
    own, size = query.words.words, 1 + int(words.max())
    votes = np.bincount(own.ravel(), np.resize(1 / np.arange(1, own.shape[1] // query.words.ways + 1), own.size), size)[
        :size
    ]
    for hit in support:
        np.add.at(votes, hit.words[hit.words < size], 0.5)
    order = np.argsort((lengths + 1) / votes[words], kind="stable")
    return np.sort(order[: max(1, np.cumsum(lengths[order]).searchsorted(budget))])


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
    firsts, sizes = np.zeros(len(words) + _AHEAD, np.int64), np.zeros(len(words) + _AHEAD, np.int64)
    for at in range(len(words)):
        firsts[at] = min(max(offsets[words[at] >> 1], 0), len(entries))
        sizes[at] = max(min(offsets[(words[at] >> 1) + 1], len(entries)) - firsts[at], 0)
    gains, last = np.empty(max(sizes)), np.uint64(len(sums) - 1)
    for at in range(len(words)):
        first, size, coming = firsts[at], sizes[at], firsts[at + _AHEAD]
        low, high, weight = query_signatures[at, 0], query_signatures[at, 1], weights[at] / _HALF**3
        bits, slots, parity = signatures[2 * first :], entries[first:], np.uint64(words[at] & 1)
        for posting in range(size):  # on its own, so that it vectorises
            cosine = np.int32(
                max(_HALF - popcount(low ^ bits[2 * posting]) - popcount(high ^ bits[2 * posting + 1]), 0)
            )
            gains[posting] = weight * (cosine * cosine * cosine)
        lines = (sizes[at + _AHEAD] + 3) // 4  # of the cache, at four signatures to each
        shared = min(lines, size // 4)
        for line in range(shared):
            _fetch(entries, signatures, coming + 4 * line)
            for posting in range(4 * line, 4 * line + 4):
                sums[min(np.uint64(slots[np.uint64(posting)]) ^ parity, last)] += gains[np.uint64(posting)]
        for posting in range(4 * shared, size):
            sums[min(np.uint64(slots[np.uint64(posting)]) ^ parity, last)] += gains[np.uint64(posting)]
        for line in range(shared, lines):
            _fetch(entries, signatures, coming + 4 * line)


@kernel
def _fetch(entries: np.ndarray, signatures: np.ndarray, posting: int) -> None:
    prefetch(entries, entries.itemsize * posting)
    prefetch(signatures, 16 * posting)
