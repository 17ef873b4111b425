"""Hamming embedding (Jégou et al. 2008) with burstiness weighting (Jégou et al. 2009)."""

from collections.abc import Sequence

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import SIGNATURE_BITS, frozen, hamming, kernel
from cbir.options import SearchOptions
from cbir.ranking.bag_of_words import WordRanker, hard_assigned_bag, hard_assignment
from cbir.ranking.forward_index import ForwardIndex
from cbir.ranking.inverted_file import posting_keys, posting_list, term_frequencies
from cbir.ranking.protocols import WORDS, Arrays, IndexView, Query, Support
from cbir.ranking.query_expansion import expand_bag


class HammingEmbedding(WordRanker):
    """Features of one word vote by the closeness of their signatures, and bursts count for less."""

    accepts = frozenset({"idf", "assignment"})

    def __init__(self, source: IndexView, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._files = source.structure(WORDS, "hamming", self._invert)
        distances, parameters = np.arange(SIGNATURE_BITS + 1), self.parameters
        self._votes = np.exp(-((distances / parameters.hamming_sigma) ** 2)) * (
            distances <= parameters.hamming_threshold
        )

    def _invert(self, segment: int) -> Arrays:
        """Build an inverted file with a posting for each feature. The default has one for each image and word."""
        part = self.parts[segment]
        keys = posting_keys(part)
        order = np.argsort(keys)
        squares = np.bincount(part["entries"] >> 1, term_frequencies(part).astype(float) ** 2, len(part["lengths"]))
        return {
            "offsets": starts_of(np.bincount(keys >> 32, minlength=self.encoder.pairs)),
            "entries": keys[order].astype(np.uint32),
            "signatures": ForwardIndex(part).all_signatures().take(order, axis=0),
            "norms": np.sqrt(np.maximum(squares, 1)),
        }

    def prepare(self, query: Query, support: Sequence[Support]) -> tuple[np.ndarray, ...]:
        every = query.words.words.ravel(), query.words.signatures.reshape(-1, 2)
        words, signatures = hard_assignment(query) if self.options.assignment == "hard" else every
        if support:
            more = expand_bag(hard_assigned_bag(query), support, self.parameters)
            words, signatures = np.concatenate([words, more.words]), np.concatenate([signatures, more.signatures])
        weights = self.idf[words >> 1] ** 2
        return words, signatures, weights / weights.mean() / np.sqrt(len(words))

    def scan(self, prepared: tuple[np.ndarray, ...], segment: int) -> np.ndarray:
        (words, signatures, weights), file = map(frozen, prepared), self._files[segment]
        sums = np.zeros(2 * len(file["norms"]))
        _scan(words, signatures, weights, file["offsets"], file["entries"], file["signatures"], self._votes, sums)
        return sums.reshape(-1, 2) / file["norms"][:, None]


@kernel
def _scan(
    words: np.ndarray,
    query_signatures: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
    signatures: np.ndarray,
    votes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each match's vote, which `votes` gives by Hamming distance, to its image's slot in `sums`.

    Against burstiness, a vote is multiplied by the root of its share of that query feature's votes for the image.
    """
    powers = votes**1.5
    for at in range(len(words)):
        slot, total, powered = np.int64(len(sums)), 0.0, 0.0
        for posting in posting_list(offsets, words[at] >> 1, len(entries)):
            distance = hamming(query_signatures, at, signatures, posting)
            if votes[distance] > 0:
                own = np.int64(entries[posting]) ^ (words[at] & 1)
                if own != slot:
                    if slot < len(sums):
                        sums[slot] += weights[at] * powered / np.sqrt(total)
                    slot, total, powered = own, 0.0, 0.0
                total, powered = total + votes[distance], powered + powers[distance]
        if slot < len(sums):
            sums[slot] += weights[at] * powered / np.sqrt(total)
