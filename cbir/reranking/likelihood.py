"""Which hits are probably what was asked for, whether or not their geometry is verified."""

from collections.abc import Mapping

import numpy as np

from cbir.geometry import TwoViewGeometry
from cbir.ranking import Query
from cbir.ranking.embeddings import EmbeddingRanker
from cbir.reranking.scorer import SCORING

_SUPPORTING = 2.0  # evidence
_ALIKE_ENOUGH, _PER_EVIDENCE = 0.95, 0.15  # a likeness that will do alone, and what local evidence takes off it
# These are cosines on a scale where unrelated photos have 0.
_COPY = 0.96
_RELATED = 0.35
_SAME_KIND, _SAME_KIND_SPREAD = 0.5, 0.05
_CLEAR_DROP = 0.2  # from one hit's cosine to the next one's, as a share


class Likelihood:
    """Of one query. `unrelated` is the cosine that its embedder gives unrelated photos.

    With `any_pose`, the query is known to be a subject that changes, such as a pet.
    """

    def __init__(self, query: Query, semantic: EmbeddingRanker, unrelated: float = 0.0, any_pose: bool = False) -> None:
        self._query, self._semantic, self._unrelated, self._any_pose = query, semantic, unrelated, any_pose
        self._by_looks: tuple[np.ndarray, np.ndarray] | None = None

    def __call__(self, geometries: Mapping[int, TwoViewGeometry]) -> np.ndarray:
        """By position. The first call settles what the query looks like, so that later ones only add evidence."""
        evidence = np.zeros(len(self._query.allowed))
        evidence[list(geometries)] = [geometry.support for geometry in geometries.values()]
        if self._by_looks is None:
            self._by_looks = self._looks(self._semantic, evidence)
        return (self._by_looks[0] + _PER_EVIDENCE * evidence > _ALIKE_ENOUGH) | self._by_looks[1]

    def _looks(self, semantic: EmbeddingRanker, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        supporters = np.flatnonzero(evidence >= _SUPPORTING).tolist()
        likeness = _rescaled(semantic.likeness(self._query, supporters, np.flatnonzero(evidence)), self._unrelated)
        cosines = _rescaled(semantic.cosines(self._query), self._unrelated)
        # If another view is confirmed, the thing is rigid, and geometry has turned the look-alikes down.
        rigid = not self._any_pose and (_confirmed(likeness, evidence) & (cosines < _COPY)).any()
        return likeness, cosines >= (_COPY if rigid else end_of_group(cosines))


def _confirmed(likeness: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    return (evidence >= SCORING.strong_support) | (likeness + _PER_EVIDENCE * evidence > _ALIKE_ENOUGH)


def end_of_group(cosines: np.ndarray) -> float:
    """The cosine just above the steepest drop, if the best stand clearly apart from the rest. Copies do not count.

    >>> end_of_group(np.array([1, 0.7, 0.62, 0.55, 0.3, 0.28])), end_of_group(np.linspace(0, 0.8, 30))
    (0.55, 0.96)
    """
    related = -np.sort(-cosines[(cosines >= _RELATED) & (cosines < _COPY)])
    drops = 1 - np.append(related[1:], cosines[cosines < _RELATED].max(initial=0))[: len(related)] / related
    return float(related[drops.argmax()]) if drops.max(initial=0) >= _CLEAR_DROP else _COPY


def same_kind(cosines: np.ndarray, unrelated: float) -> np.ndarray:
    """From 0 to 1, how sure it is that two pictures with this cosine show one kind of thing."""
    return 1 / (1 + np.exp((_SAME_KIND - _rescaled(cosines, unrelated)) / _SAME_KIND_SPREAD))


def _rescaled(cosines: np.ndarray, unrelated: float) -> np.ndarray:
    return np.maximum(cosines - unrelated, 0) / (1 - unrelated)
