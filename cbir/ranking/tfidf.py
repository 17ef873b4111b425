"""The cosine of tf-idf weighted word histograms (Sivic and Zisserman 2003)."""

from collections.abc import Sequence

import numpy as np

from cbir.kernels import frozen, kernel
from cbir.options import SearchOptions
from cbir.ranking.expanded_bag import expand
from cbir.ranking.lists import inverse_document_frequency, list_of, live_list_lengths
from cbir.ranking.protocols import WORDS, Query, Ranker, Source, Support
from cbir.vocabulary import Bag


class TfIdf(Ranker):
    needs = WORDS

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._idf = inverse_document_frequency(
            live_list_lengths(self.parts, self.alive, self.encoder.pairs), self.images
        )
        self._norms: dict[int, np.ndarray] = {}

    def prepare(self, query: Query, support: Sequence[Support]) -> tuple[np.ndarray, ...]:
        nearest, first, counts = np.unique(query.words.words[:, 0], return_index=True, return_counts=True)
        words, _, counts = expand(Bag(nearest, query.words.signatures[first, 0], counts), support)
        idf = self._idf[words >> 1]
        return words, counts * idf**2 / np.linalg.norm(counts * idf)

    def scan(self, probe: tuple[np.ndarray, ...], segment: int) -> np.ndarray:
        offsets, entries, counts = (self.parts[segment][name] for name in ("offsets", "entries", "counts"))
        sums = np.zeros(2 * len(self.alive[segment]))
        if segment not in self._norms:
            squares = _squared_norms(self._idf, offsets, entries, counts, len(sums) // 2)
            self._norms[segment] = np.sqrt(np.where(squares > 0, squares, 1))[:, None]
        _scan(frozen(probe[0]), frozen(probe[1]), offsets, entries, counts, sums)
        return sums.reshape(-1, 2) / self._norms[segment]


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
