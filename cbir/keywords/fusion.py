"""Fisher, attribute and text vectors together (Douze, Ramisa and Schmid 2011)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cbir.keywords.parameters import PARAMETERS
from cbir.options import SearchOptions
from cbir.ranking import Query, Support
from cbir.ranking.fisher import Fisher
from cbir.ranking.protocols import TAGGER, IndexView
from cbir.ranking.vectors import unit


class AttributeFusion(Fisher):
    """Fisher vectors, predicted keywords and given tags, as one vector. It needs `cbir words learn`."""

    accepts = frozenset()
    uses_keywords = True

    def __init__(self, source: IndexView, options: SearchOptions) -> None:
        tagger, self._predicted = source.encoder(TAGGER), source.parts(TAGGER)
        self._given = [tagger.given(table.arrays["hashes"]) for table in source.tables]
        super().__init__(source, options)

    def prepare(self, query: Query, support: Sequence[Support]) -> Any:
        return super().prepare(query, support), np.sqrt(query.attributes), unit(query.text)

    def scan(self, prepared: Any, segment: int, also: np.ndarray | None = None) -> np.ndarray:
        (vectors, attributes, text), predicted, given = prepared, self._predicted[segment], self._given[segment]
        likeness = (attributes[predicted["words"]] * unit(np.sqrt(predicted["probabilities"]))).sum(axis=1)
        shared = given @ text / np.sqrt(np.maximum(given.sum(axis=1), 1))
        keywords = PARAMETERS.attribute_weight * likeness + PARAMETERS.text_weight * shared
        return super().scan(vectors, segment) + keywords[:, None]
