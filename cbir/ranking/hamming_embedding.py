"""Hamming embedding (Jégou et al. 2008) with burstiness weighting (Jégou et al. 2009)."""

from collections.abc import Sequence

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import SIGNATURE_BITS, frozen, hamming, kernel
from cbir.options import SearchOptions
from cbir.ranking.expanded_bag import expand
from cbir.ranking.feature_words import FeatureWords
from cbir.ranking.lists import list_of
from cbir.ranking.protocols import WORDS, Arrays, Query, Source, Support
from cbir.ranking.word_ranker import WordRanker, nearest_bag, nearest_words

_DISTANCES = np.arange(SIGNATURE_BITS + 1)
CLOSENESS = np.exp(-((_DISTANCES / 26) ** 2)) * (_DISTANCES <= 50)


class HammingEmbedding(WordRanker):
    """Features of one word vote by the closeness of their signatures, and bursts count for less."""

    accepts = frozenset({"idf", "assignment"})

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._files = source.structure(WORDS, "hamming", self._invert)

    def _invert(self, segment: int) -> Arrays:
        """A posting for each feature, where the default inverted file has one for each image and word."""
        part = self.parts[segment]
        words, rows = part["feature_words"].astype(np.int64), np.arange(len(part["lengths"]))
        entries = 2 * rows.repeat(part["feature_counts"]) + (words & 1)
        order = np.argsort((words >> 1) << 32 | entries)
        squares = np.bincount(part["entries"] >> 1, part["counts"].astype(float) ** 2, len(rows))
        return {
            "offsets": starts_of(np.bincount(words >> 1, minlength=self.encoder.pairs)),
            "entries": entries[order].astype(np.uint32),
            "signatures": FeatureWords(part).all_signatures().take(order, axis=0),
            "norms": np.sqrt(np.maximum(squares, 1)),
        }

    def prepare(self, query: Query, support: Sequence[Support]) -> tuple[np.ndarray, ...]:
        every = query.words.words.ravel(), query.words.signatures.reshape(-1, 2)
        words, signatures = nearest_words(query) if self.options.assignment == "hard" else every
        if support:
            more = expand(nearest_bag(query), support)
            words, signatures = np.concatenate([words, more.words]), np.concatenate([signatures, more.signatures])
        weights = self.idf[words >> 1] ** 2
        return words, signatures, weights / weights.mean() / np.sqrt(len(words))

    def scan(self, probe: tuple[np.ndarray, ...], segment: int) -> np.ndarray:
        (words, signatures, weights), file = map(frozen, probe), self._files[segment]
        sums = np.zeros(2 * len(file["norms"]))
        _scan(words, signatures, weights, file["offsets"], file["entries"], file["signatures"], CLOSENESS, sums)
        return sums.reshape(-1, 2) / file["norms"][:, None]


@kernel
def _scan(
    words: np.ndarray,
    query_signatures: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
    signatures: np.ndarray,
    closeness: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each match m of a query feature in one image counts m times the root of its share of them all."""
    powers = closeness**1.5
    for at in range(len(words)):
        slot, total, powered = np.int64(len(sums)), 0.0, 0.0
        for posting in list_of(offsets, words[at] >> 1, len(entries)):
            distance = hamming(query_signatures, at, signatures, posting)
            if closeness[distance] > 0:
                own = np.int64(entries[posting]) ^ (words[at] & 1)
                if own != slot:
                    if slot < len(sums):
                        sums[slot] += weights[at] * powered / np.sqrt(total)
                    slot, total, powered = own, 0.0, 0.0
                total, powered = total + closeness[distance], powered + powers[distance]
        if slot < len(sums):
            sums[slot] += weights[at] * powered / np.sqrt(total)
