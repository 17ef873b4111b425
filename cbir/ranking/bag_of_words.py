"""What the bag-of-words rankers share: idf weighting, and the hard assignment of a query."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from cbir.features.table import locate
from cbir.kernels import kernel
from cbir.options import SearchOptions
from cbir.ranking.forward_index import ForwardIndex
from cbir.ranking.inverted_file import document_frequencies, posting_list, term_frequencies
from cbir.ranking.protocols import WORDS, Arrays, IndexView, Query, Ranker, Support
from cbir.ranking.query_expansion import discriminative_word_weights
from cbir.vocabulary import BagOfWords


class WordRanker(Ranker):
    """A ranker that scans an inverted file, and weights each pair of words by its inverse document frequency."""

    needs = WORDS
    accepts: ClassVar[frozenset[str]] = frozenset({"idf", "assignment", "discriminative"})

    def __init__(self, source: IndexView, options: SearchOptions) -> None:
        super().__init__(source, options)
        self.list_lengths = document_frequencies(self.parts, self.alive, self.encoder.pairs)
        self._features = [ForwardIndex(part) for part in self.parts]
        self.idf = (  # for each pair of words
            lp_norm_idf(self.with_counts(source), self.alive, self.list_lengths, self.parameters.lp_idf_power)
            if options.idf == "lp"
            else inverse_document_frequency(self.list_lengths, self.images)
        )

    def with_counts(self, source: IndexView) -> list[Arrays]:
        """Return the inverted files with each posting's term frequency as `counts`."""
        derived = source.structure(WORDS, "counts", lambda at: {"counts": term_frequencies(self.parts[at])})
        return [{**part, **counts} for part, counts in zip(self.parts, derived, strict=True)]

    def discriminate(self, words: np.ndarray, query: Query, support: Sequence[Support]) -> np.ndarray:
        """Return a linear SVM's weight for each of `words`, to tell the query and its supporters from its negatives."""
        positives = [query.words.words[:, 0], *(hit.words for hit in support)]
        rows = (locate(self.starts, position) for position in query.negatives)
        negatives = [self._features[segment].words(row) for segment, row in rows]
        return discriminative_word_weights(words, self.idf[words >> 1], positives, negatives)


def hard_assignment(query: Query) -> tuple[np.ndarray, np.ndarray]:
    """Return each query feature's nearest word and its signature there, for each of its descriptions."""
    columns = slice(None, None, query.words.words.shape[1] // query.words.descriptions)
    return query.words.words[:, columns].ravel(), query.words.signatures[:, columns].reshape(-1, 2)


def hard_assigned_bag(query: Query) -> BagOfWords:
    """Return the query's bag of words without multiple assignment. A word has its first feature's signature."""
    words, signatures = hard_assignment(query)
    distinct, first, counts = np.unique(words, return_index=True, return_counts=True)
    return BagOfWords(distinct, signatures[first], counts)


def inverse_document_frequency(lengths: np.ndarray, images: int) -> np.ndarray:
    """Return ln(images / images with the word), over the collection and its mirror, smoothed so that it is never 0."""
    return np.log((2 * images + 1) / np.clip(lengths, 1, max(2 * images, 1)))


def lp_norm_idf(parts: Sequence[Arrays], alive: Sequence[np.ndarray], lengths: np.ndarray, power: float) -> np.ndarray:
    """Return the Lp-norm idf (Zheng et al. 2013), which also counts a word's bursts against it.

    It is ln(1 + N / sum of w * tf**p), where w is an image's relative length over ln(1 + mean tf).
    """
    sizes = np.concatenate([part["feature_counts"][live] for part, live in zip(parts, alive, strict=True)])
    pooled, features, powers = np.zeros(len(lengths)), np.zeros(len(lengths)), np.arange(256) ** power
    for part, live in zip(parts, alive, strict=True):
        relative = part["feature_counts"] * live / max(sizes.mean(), 1)
        _sum_term_frequencies(part["offsets"], part["entries"], part["counts"], relative, powers, pooled, features)
    return np.log1p(2 * len(sizes) * np.log1p(np.maximum(features / np.maximum(lengths, 1), 1)) / np.maximum(pooled, 1))


@kernel
def _sum_term_frequencies(
    offsets: np.ndarray,
    entries: np.ndarray,
    counts: np.ndarray,
    relative: np.ndarray,
    powers: np.ndarray,
    pooled: np.ndarray,
    features: np.ndarray,
) -> None:
    """Add each pair's weighted powers of term frequencies to `pooled`, and the plain ones to `features`."""
    for pair in range(len(pooled)):
        for posting in posting_list(offsets, pair, len(entries)):
            if entries[posting] >> 1 < len(relative) and relative[entries[posting] >> 1]:
                pooled[pair] += relative[entries[posting] >> 1] * powers[counts[posting]]
                features[pair] += counts[posting]
