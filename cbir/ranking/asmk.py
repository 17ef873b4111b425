"""ASMK*, the binarised aggregated selective match kernel (Tolias, Avrithis and Jégou 2013)."""

from collections.abc import Sequence

import numpy as np

from cbir.kernels import SIGNATURE_BITS, hamming, kernel
from cbir.ranking.expanded_bag import expand
from cbir.ranking.inverted_file import WordEncoder, inverse_document_frequency, list_of
from cbir.ranking.protocols import WORDS, Arrays, Query, Support

# The selectivity function, by Hamming distance: the signatures' cosine, cubed where positive.
SELECTIVITY = np.maximum(1 - 2 * np.arange(SIGNATURE_BITS + 1) / SIGNATURE_BITS, 0) ** 3


class SelectiveMatchKernel:
    """The idf-weighted sum of selectivities over shared words, divided by the root of both word counts."""

    needs = WORDS

    def __init__(self, encoder: WordEncoder, parts: Sequence[Arrays], alive: Sequence[np.ndarray]) -> None:
        self._parts, self._alive = parts, alive

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        words, signatures, _ = expand(query.words.bag, support)
        idf = inverse_document_frequency(self._parts, self._alive, words >> 1)
        weights = idf / idf.mean() / np.sqrt(len(words))
        scores = []
        for part in self._parts:
            sums = np.zeros(2 * len(part["lengths"]))
            _scan(words, signatures, weights, part["offsets"], part["entries"], part["signatures"], SELECTIVITY, sums)
            scores.append(sums.reshape(-1, 2) / np.sqrt(np.maximum(part["lengths"], 1))[:, None])
        return np.concatenate(scores)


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
