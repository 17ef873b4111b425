"""What the methods on visual words share: the weight of a word, and the query's bag."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from cbir.features.table import locate
from cbir.options import SearchOptions
from cbir.ranking.discriminative import word_weights
from cbir.ranking.feature_words import FeatureWords
from cbir.ranking.lists import inverse_document_frequency, live_list_lengths, lp_norm_idf
from cbir.ranking.protocols import WORDS, Query, Ranker, Source, Support
from cbir.vocabulary import Bag


class WordRanker(Ranker):
    needs = WORDS
    accepts: ClassVar[frozenset[str]] = frozenset({"idf", "assignment", "discriminative"})

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        self.list_lengths = live_list_lengths(self.parts, self.alive, self.encoder.pairs)
        self._features = [FeatureWords(part) for part in self.parts]
        self.idf = (  # for each pair of words
            lp_norm_idf(self.parts, self.alive, self.list_lengths)
            if options.idf == "lp"
            else inverse_document_frequency(self.list_lengths, self.images)
        )

    def words_of(self, segment: int, row: int) -> np.ndarray:
        return self._features[segment].words(row)

    def discriminate(self, words: np.ndarray, query: Query, support: Sequence[Support]) -> np.ndarray:
        """A linear SVM's weight for each of `words`, between the query with its supporters and its negatives."""
        positives = [query.words.words[:, 0], *(hit.words for hit in support)]
        negatives = [self.words_of(*locate(self.starts, position)) for position in query.negatives]
        return word_weights(words, self.idf[words >> 1], positives, negatives)


def nearest_words(query: Query) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's nearest word and its signature there, for each way that it was described."""
    columns = slice(None, None, query.words.words.shape[1] // query.words.ways)
    return query.words.words[:, columns].ravel(), query.words.signatures[:, columns].reshape(-1, 2)


def nearest_bag(query: Query) -> Bag:
    words, signatures = nearest_words(query)
    distinct, first, counts = np.unique(words, return_index=True, return_counts=True)
    return Bag(distinct, signatures[first], counts)
