"""The order of the stages after extraction: rank and verify; again if a hit is turned; expand, and again."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from cbir.geometry import Agreement
from cbir.geometry.turns import other_ups
from cbir.kernels import kernel
from cbir.options import SearchOptions
from cbir.ranking import Query, Scorer, Support
from cbir.reranking.expansion import back_project, merged_rankings
from cbir.reranking.likelihood import Likelihood
from cbir.reranking.verification import Verification, best_positions

_ALWAYS_CHECKED = 50  # a small picture on a page, or one under a common watermark, can rank this low
_ALWAYS_FOR_A_THING = 150  # which is a small part of most of its hits
_PATIENCE = 20  # failures in a row, after which checking stops (Chum et al. 2007)
_PATIENCE_FOR_ALL = 1000
_SHORTLIST = 200  # the most hits whose geometry can change their rank
_COPY = 8  # the most that a sub-pixel fit adds, as a multiple of the score
_EXPANSIONS = 2
_SUPPORTERS = 40
_SUPPORTING_EVIDENCE = 1.8  # less than `verified` needs: a wrong supporter is outvoted, and verifies nothing
_EXPANDED_SHARE = 0.9
_QUERIES = 8  # of a multiple expansion
_FEWER = 0.4  # the power by which a view of fewer keypoints weighs more: they each see more of the thing
_NEGATIVES = 200  # of a discriminative one


class Result(NamedTuple):
    position: int
    score: float
    agreement: Agreement | None
    likely: bool = False


class Reranker:
    """Runs one query."""

    def __init__(
        self,
        query: Query,
        ranker: Scorer,
        verification: Verification,
        options: SearchOptions,
        likelihood: Callable[[Mapping[int, Agreement]], np.ndarray] | None = None,
    ) -> None:
        self._likelihood = likelihood or Likelihood(query, None)
        self._query, self._ranker, self._verification, self._options = query, ranker, verification, options
        self._agreements = verification.agreements
        self._final: np.ndarray | None = None

    def best(self, k: int | None) -> list[Result]:
        """The best `k` results, with any that tie with the last. Only verified or likely ones if the options say so.

        Asking again, for more, costs only their checks.
        """
        scores = self._final = self._final_scores() if self._final is None else self._final
        if self._options.likely_only:
            scores = scores * self._likelihood(self._agreements)
        if self._options.verify:
            # Hits below the shortlist get their verdict but no boost, so that the order does not depend on `k`.
            self._check(scores, k or len(scores), k or _PATIENCE)
        if self._options.verified_only:
            verified = [position for position, agreement in self._agreements.items() if agreement.verified]
            scores = scores * np.isin(np.arange(len(scores)), verified)
        likely, best = self._likelihood(self._agreements), best_positions(scores, k).tolist()
        return [Result(at, float(scores[at]), self._agreements.get(at), bool(likely[at])) for at in best]

    def occurrences(self, position: int) -> list[Agreement]:
        return self._verification.occurrences(position)

    def is_verified(self, position: int) -> bool:
        agreement = self._verification.check(position) if self._options.verify else None
        return bool(agreement and agreement.verified)

    def _final_scores(self) -> np.ndarray:
        scores = self._scores(self._query)
        if self._options.verify:
            self._check(scores)
            ups = other_ups(self._agreements.values(), len(self._query.features.keypoints))
            if ups and self._query.turn(ups):
                self._verification.start_again()
                self._check(scores := np.maximum(scores, self._scores(self._query)))
            if self._options.expand:
                scores = self._expanded(scores)
            self._likelihood(self._agreements)  # from the shortlist, so that it does not depend on `k`
            if self._options.verified_only or self._options.likely_only:
                self._check(scores, len(scores), _PATIENCE_FOR_ALL)
            scores = self._fused(scores)
        return scores

    def _scores(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        """The views' sum, or that of the negative's views if it is more."""
        if len(views := query.ranked_views) == 1:
            return _likeness(self._ranker.score(query, support), query.allowed)
        sums, seen = np.zeros((2, len(query.allowed))), copy(query)
        for seen.features, seen.words, inverted in views:
            scores = self._ranker.score(seen, [hit for hit in support if hit.inverted == inverted])
            sums[int(inverted)] += _likeness(scores, query.allowed) / len(seen.features.keypoints) ** _FEWER
        return np.maximum(*sums)

    def _agreeing(self, evidence: float) -> list[int]:
        return [position for position, agreement in self._agreements.items() if agreement.evidence >= evidence]

    def _check(self, scores: np.ndarray, depth: int = _SHORTLIST, patience: int = _PATIENCE) -> None:
        always = _ALWAYS_FOR_A_THING if self._verification.share_there else _ALWAYS_CHECKED
        self._verification.descend(scores, depth, patience, always if self._options.stop_early else depth)

    def _expanded(self, scores: np.ndarray) -> np.ndarray:
        """Search again with the best hits whose geometry agrees, and once more if that finds other ones."""
        used: set[int] = set()
        for _ in range(_EXPANSIONS):
            fused = {at: scores[at] * self._boost(self._agreements[at]) for at in self._agreeing(_SUPPORTING_EVIDENCE)}
            chosen = sorted(fused, key=lambda position: -fused[position])[:_SUPPORTERS]
            if used == set(chosen):
                break
            used, frame = set(chosen), self._query.features.frame
            support = [back_project(at, self._verification.candidate(at), self._agreements[at], frame) for at in chosen]
            expanded = self._again(support, scores)
            scores = (1 - _EXPANDED_SHARE) * scores + _EXPANDED_SHARE * expanded
            self._check(scores)
        return scores

    def _again(self, support: Sequence[Support], scores: np.ndarray) -> np.ndarray:
        query = self._query
        if self._options.expansion == "multiple":
            return merged_rankings([self._scores(query, [hit]) for hit in support[:_QUERIES]])
        if self._options.expansion == "discriminative":
            others = np.setdiff1d(np.flatnonzero(self._query.allowed.any(axis=1)), [hit.position for hit in support])
            query = copy(query)
            query.negatives = others[np.argsort(scores[others], kind="stable")[:_NEGATIVES]].tolist()
        return self._scores(query, support)

    def _boost(self, agreement: Agreement) -> float:
        """Geometry scales the score. Ranking all verified hits first would bury true hits that it cannot confirm."""
        if self._verification.share_there:  # a thing's own score is mostly that of what lies around it
            boost = (1 + agreement.evidence) ** 2
        else:
            boost = 1 + 0.15 * agreement.evidence + 0.05 * max(agreement.count - 4, 0)
        # A crop's own source goes before other views of the thing, even those that show it larger.
        return boost * (1 + _COPY * agreement.exactness**2 if agreement.verified else 1)

    def _fused(self, scores: np.ndarray) -> np.ndarray:
        fused = scores.copy()
        for position, agreement in self._agreements.items():
            fused[position] *= self._boost(agreement)
        return fused


@kernel
def _likeness(by_handedness: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The better handedness, and some of the other: a symmetric thing matches both ways."""
    scores = np.empty(len(allowed))
    for at in range(len(scores)):
        same, opposite = by_handedness[at, 0] * allowed[at, 0], by_handedness[at, 1] * allowed[at, 1]
        scores[at] = max(same, opposite) + 0.5 * min(same, opposite)
    return scores
