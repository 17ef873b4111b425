"""Query expansion: searching again with what the verified hits show inside the query.

The ways are average and multiple expansion (Chum et al. 2007), and discriminative expansion (Arandjelović and Zisserman
2012). New hits are verified against the original query, so errors do not chain.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from cbir.features import Frame
from cbir.features.table import positions
from cbir.geometry import IndexedFeatures, TwoViewGeometry
from cbir.ranking import Support
from cbir.reranking.scorer import boost
from cbir.reranking.shortlist import rank
from cbir.reranking.stages import Stage


@dataclass(frozen=True)
class ExpansionParameters:
    max_hits: int = 40  # that support the query
    min_support: float = 1.8  # less than a strong match has: a wrong hit is outvoted, and verifies nothing
    weight: float = 0.9  # of the new scores, against the old
    queries: int = 8  # of a multiple expansion
    rank_offset: int = 10  # of the reciprocal rank fusion that merges them
    negatives: int = 200  # of a discriminative expansion


EXPANSION = ExpansionParameters()


class QueryExpansion(Stage):
    def rerank(self) -> None:
        shortlist, frame = self.shortlist, self.query.features.frame
        if not (self.options.expand and (found := shortlist.geometries(EXPANSION.min_support))):
            return
        best = sorted(found, key=lambda at: -shortlist.scores[at] * boost(found[at], shortlist.is_object))
        support = [
            back_project(at, shortlist.images.features(at), found[at], frame) for at in best[: EXPANSION.max_hits]
        ]
        shortlist.scores = (1 - EXPANSION.weight) * shortlist.scores + EXPANSION.weight * self._scores(support)
        shortlist.verify_top(self.options.stop_early)

    def _scores(self, support: Sequence[Support]) -> np.ndarray:
        query, shortlist = self.query, self.shortlist
        if self.options.expansion == "multiple":
            return reciprocal_rank_fusion(
                [rank(shortlist.ranker, query, [hit]) for hit in support[: EXPANSION.queries]]
            )
        if self.options.expansion == "discriminative":
            others = np.setdiff1d(np.flatnonzero(query.allowed.any(axis=1)), [hit.position for hit in support])
            query = copy(query)
            query.negatives = others[
                np.argsort(shortlist.scores[others], kind="stable")[: EXPANSION.negatives]
            ].tolist()
        return rank(shortlist.ranker, query, support)


def back_project(position: int, hit: IndexedFeatures, geometry: TwoViewGeometry, query: Frame) -> Support:
    """Return the hit's features that fall inside the query, as words in the query's handedness."""
    x, y = positions(hit.keypoints, hit.frame).T
    (a, b, c), (d, e, f) = geometry.affine
    x, y = (hit.frame.width - x if geometry.opposite else x) - c, y - f
    determinant = a * e - b * d
    across, down = (e * x - b * y) / determinant, (a * y - d * x) / determinant
    inside = (across >= 0) & (across <= query.width) & (down >= 0) & (down <= query.height)
    words = hit.words[inside].astype("int64") ^ geometry.opposite
    return Support(
        position, geometry.opposite, words, hit.signatures(inside).compress(inside, axis=0), geometry.inverted
    )


def reciprocal_rank_fusion(rankings: Sequence[np.ndarray]) -> np.ndarray:
    """Merge rankings by their reciprocal ranks (Cormack et al. 2009), and return that order on their scores' scale."""
    ranks = [np.argsort(np.argsort(-scores, kind="stable")) for scores in rankings]
    votes = np.sum((np.array(rankings) > 0) / (EXPANSION.rank_offset + np.array(ranks)), axis=0)
    levels = np.mean([np.sort(scores) for scores in rankings], axis=0)
    return levels[np.sort(votes).searchsorted(votes, "right") - 1]
