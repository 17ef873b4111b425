"""The cosine of tf-idf weighted word histograms (Sivic and Zisserman 2003)."""

from collections.abc import Sequence

import numpy as np

from cbir.kernels import frozen, kernel
from cbir.options import SearchOptions
from cbir.ranking.expanded_bag import expand
from cbir.ranking.lists import list_of
from cbir.ranking.protocols import WORDS, Query, Source, Support
from cbir.ranking.soft_assignment import soft_histogram, soft_postings
from cbir.ranking.vectors import unit
from cbir.ranking.word_ranker import WordRanker, nearest_bag
from cbir.vocabulary import Bag


class TfIdf(WordRanker):
    """The cosine of weighted word histograms."""

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._files, self._norms = self.parts, dict[int, np.ndarray]()
        if options.assignment == "soft":
            self._files = source.structure(WORDS, "soft", lambda at: soft_postings(self.encoder, source.described(at)))

    def prepare(self, query: Query, support: Sequence[Support]) -> tuple[np.ndarray, ...]:
        bag = nearest_bag(query)
        if self.options.assignment == "soft":
            words, weights = soft_histogram(self.encoder, self.encoder.query_points(query.features))
            bag = Bag(words, np.zeros((len(words), 2), np.uint64), weights)
        words, _, counts = expand(bag, support)
        idf = self.idf[words >> 1]
        return words, idf * (self.discriminate(words, query, support) if query.negatives else unit(counts * idf))

    def scan(self, probe: tuple[np.ndarray, ...], segment: int) -> np.ndarray:
        offsets, entries, counts = (self._files[segment][name] for name in ("offsets", "entries", "counts"))
        sums = np.zeros(2 * len(self.alive[segment]))
        if segment not in self._norms:
            squares = _squared_norms(self.idf, offsets, entries, counts, len(sums) // 2)
            self._norms[segment] = np.sqrt(np.where(squares > 0, squares, 1))[:, None]
        _scan(frozen(probe[0]), frozen(probe[1]), offsets, entries, counts, sums)
        return np.maximum(sums, 0).reshape(-1, 2) / self._norms[segment]


@kernel
def _squared_norms(
    idf: np.ndarray, offsets: np.ndarray, entries: np.ndarray, counts: np.ndarray, images: int
) -> np.ndarray:
    sums = np.zeros(images)
    for pair in range(len(idf)):
        for posting in list_of(offsets, pair, len(entries)):
            if entries[posting] >> 1 < images:
                sums[entries[posting] >> 1] += (counts[posting] * idf[pair]) ** 2
    return sums


@kernel
def _scan(
    words: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> None:
    for at in range(len(words)):
        for posting in list_of(offsets, words[at] >> 1, len(entries)):
            slot = entries[posting] ^ (words[at] & 1)
            if slot < len(sums):
                sums[slot] += weights[at] * counts[posting]
