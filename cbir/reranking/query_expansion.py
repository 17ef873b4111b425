"""Query expansion: searching again with what the verified hits show inside the query.

The ways are average and multiple expansion (Chum et al. 2007), and discriminative expansion (Arandjelović and Zisserman
2012). New hits are verified against the original query, so errors do not chain.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from cbir.geometry import IndexedFeatures, TwoViewGeometry
from cbir.geometry.coverage import back_projected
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
        shortlist = self.shortlist
        if not (self.options.expand and (found := shortlist.geometries(EXPANSION.min_support))):
            return
        best = sorted(found, key=lambda at: -shortlist.scores[at] * boost(found[at], shortlist.is_object))
        support = [back_project(at, shortlist.images.features(at), found[at]) for at in best[: EXPANSION.max_hits]]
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


def back_project(position: int, hit: IndexedFeatures, geometry: TwoViewGeometry) -> Support:
    """Return the hit's features that fall inside the query, as words in the query's handedness."""
    rows, _ = back_projected(hit.keypoints, geometry.opposite, geometry.affine, geometry.sizes)
    words = hit.words[rows].astype("int64") ^ geometry.opposite
    return Support(position, geometry.opposite, words, hit.signatures(rows), geometry.inverted)


def reciprocal_rank_fusion(rankings: Sequence[np.ndarray]) -> np.ndarray:
    """Merge rankings by their reciprocal ranks (Cormack et al. 2009), and return that order on their scores' scale."""
    ranks = [np.argsort(np.argsort(-scores, kind="stable")) for scores in rankings]
    votes = np.sum((np.array(rankings) > 0) / (EXPANSION.rank_offset + np.array(ranks)), axis=0)
    levels = np.mean([np.sort(scores) for scores in rankings], axis=0)
    return levels[np.sort(votes).searchsorted(votes, "right") - 1]
