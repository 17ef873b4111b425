"""The search pipeline after extraction: rank, run the stages in order, and score."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from cbir.geometry import TwoViewGeometry
from cbir.options import SearchOptions
from cbir.reranking.likelihood import Likelihood
from cbir.reranking.scorer import boost, is_verified
from cbir.reranking.shortlist import SHORTLIST, Candidate, Shortlist, top_positions
from cbir.reranking.stages import STAGES


class Result(NamedTuple):
    position: int
    score: float
    geometry: TwoViewGeometry | None
    likely: bool = False


class Pipeline:
    """Runs one query."""

    def __init__(
        self,
        shortlist: Shortlist,
        options: SearchOptions,
        likelihood: Callable[[Mapping[int, TwoViewGeometry]], np.ndarray] | None = None,
    ) -> None:
        self.shortlist, self._options = shortlist, options
        self._likelihood = likelihood or Likelihood(shortlist.query, None)
        self._stages = [STAGES[name](shortlist, options) for name in STAGES] if options.verify else []
        self._examined: WeakSet[Candidate] = WeakSet()
        self._scores: np.ndarray | None = None

    def best(self, k: int | None) -> list[Result]:
        """Return the best `k` results, and any that tie with the last. Asking for more costs only their checks."""
        options, shortlist = self._options, self.shortlist
        scores = self._scores = self._reranked() if self._scores is None else self._scores
        if options.likely_only:
            scores = scores * self._likelihood(shortlist.geometries())
        if options.verify:
            # Hits below the shortlist get their verdict but no boost, so that the order does not depend on `k`.
            shortlist.verify_top(options.stop_early, k or len(scores), k or SHORTLIST.patience, scores)
        found = shortlist.geometries()
        if options.verified_only:
            scores = scores * np.isin(np.arange(len(scores)), [at for at in found if is_verified(found[at])])
        likely, best = self._likelihood(found), top_positions(scores, k).tolist()
        return [Result(at, float(scores[at]), found.get(at), bool(likely[at])) for at in best]

    def is_verified(self, position: int) -> bool:
        return self._options.verify and is_verified(self.shortlist.candidate(position).geometry)

    def _reranked(self) -> np.ndarray:
        options, shortlist = self._options, self.shortlist
        for stage in self._stages:
            stage.rerank()
        if options.verify:
            self._likelihood(shortlist.geometries())  # from the shortlist alone, so that it does not depend on `k`
        if options.verify and (options.verified_only or options.likely_only):
            shortlist.verify_top(options.stop_early, len(shortlist.scores), SHORTLIST.patience_for_all)
        scores = shortlist.scores.copy()
        for position, candidate in shortlist.candidates.items():
            evidence = self._evidence(candidate)
            own = sum(
                weight * evidence.get(name, 0) for stage in self._stages for name, weight in stage.weights.items()
            )
            scores[position] *= boost(evidence, shortlist.is_object) * math.exp(own)
        return scores

    def _evidence(self, candidate: Candidate) -> Mapping[str, float]:
        """Let each stage examine a candidate, once, with what it declares that it reads."""
        if candidate not in self._examined:
            self._examined.add(candidate)
            for stage in self._stages:
                for name in stage.reads:
                    if getattr(candidate, name) is None:
                        setattr(candidate, name, getattr(self.shortlist.images, name)(candidate.position))
                if all(getattr(candidate, name) is not None for name in stage.reads):
                    candidate.evidence |= stage.examine(candidate)
        return candidate.evidence
