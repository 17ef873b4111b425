"""One ranking from the local and the semantic channel."""

from collections.abc import Sequence

import numpy as np

from cbir.ranking import Query, Scorer, Support
from cbir.ranking.embeddings import EmbeddingRanker

_WEIGHT = 10.0  # of a perfect cosine, in units of the local channel's score for unrelated images
_POWER = 3
_LOCAL_CANDIDATES = 1000


class Fusion:
    """Adds the cubed cosine to the local score. Verification then scales the sum, so geometry has the last word."""

    def __init__(self, local: Scorer, semantic: EmbeddingRanker) -> None:
        self._local, self._semantic = local, semantic

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        local = self._local.score(query, support)
        best = np.maximum(local[:, 0], local[:, 1])
        among = np.flatnonzero(np.logical_or(*query.allowed.T))
        if len(among) > _LOCAL_CANDIDATES:
            among = among[np.argpartition(-best[among], _LOCAL_CANDIDATES)[:_LOCAL_CANDIDATES]]
        # Local scores depend on the method and the vocabulary, so the weight follows their level.
        unrelated = np.quantile(best[best > 0], 0.25, method="lower") if best.any() else 1 / _WEIGHT
        probe, segments = self._semantic.prepare(query, support), range(len(self._semantic.parts))
        cosines = np.concatenate([self._semantic.scan(probe, segment, among) for segment in segments])
        return local + _WEIGHT * unrelated * cosines**_POWER
