"""One ranking from the local and the semantic channel."""

from collections.abc import Sequence

import numpy as np

from cbir.ranking import Query, Scorer, Support
from cbir.ranking.embeddings import EmbeddingRanker, fusion_candidates_of

_UNLIKE = 0.03  # what is left of a local score where the embeddings have nothing in common
_HEAD_START = 0.5  # for an image with no local match, in units of the local score of unrelated images
_TEMPER = 0.75  # a product spreads wider than a local score, which would leave verification less say


class Fusion:
    """The product of the two, so that a hit needs both or a great deal of one. Verification then scales it."""

    def __init__(self, local: Scorer, semantic: EmbeddingRanker) -> None:
        self._local, self._semantic = local, semantic

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        local, allowed = np.maximum(self._local.score(query, support), 0), np.logical_or(*query.allowed.T)
        best = np.maximum(local[:, 0], local[:, 1])
        # Local scores depend on the method and the vocabulary, so the head start follows their level.
        unrelated = np.quantile(best[best > 0], 0.25, method="lower") if best.any() else 1 / _HEAD_START
        likeness = self._semantic.likeness(
            query, [hit.position for hit in support], fusion_candidates_of(best * allowed)
        )
        return (_UNLIKE * local + (local + _HEAD_START * unrelated) * likeness[:, None] ** 2) ** _TEMPER
