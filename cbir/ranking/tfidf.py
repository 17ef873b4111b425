"""The cosine of tf-idf weighted word histograms (Sivic and Zisserman 2003)."""

from collections.abc import Sequence

import numpy as np

from cbir.kernels import kernel
from cbir.ranking.expanded_bag import expand
from cbir.ranking.inverted_file import WordEncoder, inverse_document_frequency, list_of
from cbir.ranking.protocols import WORDS, Arrays, Query, Support
from cbir.vocabulary import Bag


class TfIdf:
    needs = WORDS

    def __init__(self, encoder: WordEncoder, parts: Sequence[Arrays], alive: Sequence[np.ndarray]) -> None:
        self._parts = parts
        self._idf = inverse_document_frequency(parts, alive, np.arange(encoder.pairs))
        self._norms = [
            np.sqrt(_squared_norms(self._idf, part["offsets"], part["entries"], part["counts"], len(part["lengths"])))
            for part in parts
        ]

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        nearest, first, counts = np.unique(query.words.words[:, 0], return_index=True, return_counts=True)
        words, _, counts = expand(Bag(nearest, query.words.signatures[first, 0], counts), support)
        idf = self._idf[words >> 1]
        weights = counts * idf**2 / np.linalg.norm(counts * idf)
        scores = []
        for part, norms in zip(self._parts, self._norms, strict=True):
            sums = np.zeros(2 * len(norms))
            _scan(words, weights, part["offsets"], part["entries"], part["counts"], sums)
            scores.append(sums.reshape(-1, 2) / np.where(norms > 0, norms, 1)[:, None])
        return np.concatenate(scores)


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
