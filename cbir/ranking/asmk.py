"""ASMK*, the binarised aggregated selective match kernel (Tolias, Avrithis and Jégou 2013)."""

from collections.abc import Sequence

import numpy as np

from cbir.kernels import SIGNATURE_BITS, frozen, hamming, kernel
from cbir.options import SearchOptions
from cbir.ranking.expanded_bag import expand
from cbir.ranking.lists import inverse_document_frequency, list_of, live_list_lengths
from cbir.ranking.protocols import WORDS, Query, Ranker, Source, Support

# The selectivity function, by Hamming distance: the signatures' cosine, cubed where positive.
SELECTIVITY = np.maximum(1 - 2 * np.arange(SIGNATURE_BITS + 1) / SIGNATURE_BITS, 0) ** 3


class SelectiveMatchKernel(Ranker):
    """The idf-weighted sum of selectivities over shared words, divided by the root of both word counts."""

    needs = WORDS

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._lengths = live_list_lengths(self.parts, self.alive, self.encoder.pairs)
        self._norms = [np.sqrt(np.maximum(part["lengths"], 1))[:, None] for part in self.parts]

    def prepare(self, query: Query, support: Sequence[Support]) -> tuple[np.ndarray, ...]:
        words, signatures, _ = expand(query.words.bag, support)
        idf = inverse_document_frequency(self._lengths[words >> 1], self.images)
        return words, signatures, idf / idf.mean() / np.sqrt(len(words))

    def scan(self, probe: tuple[np.ndarray, ...], segment: int) -> np.ndarray:
        words, signatures, weights = probe
        part, sums = self.parts[segment], np.zeros(2 * len(self.alive[segment]))
        _scan(
            frozen(words),
            frozen(signatures),
            frozen(weights),
            part["offsets"],
            part["entries"],
            part["signatures"],
            SELECTIVITY,
            sums,
        )
        return sums.reshape(-1, 2) / self._norms[segment]


@kernel
def _scan(
    words: np.ndarray,
    query_signatures: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
    signatures: np.ndarray,
    selectivity: np.ndarray,
    sums: np.ndarray,
) -> None:
    for at in range(len(words)):
        parity, weight = words[at] & 1, weights[at]
        for posting in list_of(offsets, words[at] >> 1, len(entries)):
            slot = entries[posting] ^ parity
            if slot < len(sums):
                sums[slot] += weight * selectivity[hamming(query_signatures, at, signatures, posting)]
