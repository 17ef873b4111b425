"""The search pipeline after extraction: rank, run the stages in order, and score."""

import math
from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from cbir.geometry import TwoViewGeometry
from cbir.options import SearchOptions
from cbir.parallel import on_demand
from cbir.reranking.fusion import Fusion
from cbir.reranking.scorer import SCORING, boost, fused, log_odds, probability_of
from cbir.reranking.shortlist import SHORTLIST, Candidate, Shortlist, top_positions
from cbir.reranking.spatial_verification import true_handedness
from cbir.reranking.stages import STAGES


class Result(NamedTuple):
    position: int
    score: float
    probability: float
    geometry: TwoViewGeometry | None = None
    verified: bool = False

    def is_wanted(self, options: SearchOptions) -> bool:
        """Say whether it passes `verified_only` and `likely_only`."""
        is_likely = self.probability >= SCORING.likely
        return (self.verified or not options.verified_only) and (is_likely or not options.likely_only)


class Pipeline:
    """Runs one query.

    `fusion` makes it a semantic search.
    `ceiling` caps each image's probability, as a text that goes with the query does.
    """

    def __init__(
        self,
        shortlist: Shortlist,
        options: SearchOptions,
        fusion: Fusion | None = None,
        ceiling: np.ndarray | None = None,
    ) -> None:
        self.shortlist, self._options, self._fusion, self._ceiling = shortlist, options, fusion, ceiling
        kinds = [STAGES[name] for name in STAGES] if options.verify else []
        self._stages = [
            kind(shortlist, options) for kind in kinds if "tokens" not in kind.reads or shortlist.query.tokens
        ]
        self._fused: dict[int, float] = {}  # the probabilities of a semantic search, by position
        self._weights = {name: weight for stage in self._stages for name, weight in stage.weights.items()}
        self._examined: WeakSet[Candidate] = WeakSet()

    @on_demand
    def scores(self) -> np.ndarray:
        """Each image's final score, by position."""
        options, shortlist = self._options, self.shortlist
        for stage in self._stages:
            stage.rerank()
        # From the shortlist alone, so that it does not depend on what is asked for.
        semantic = self._semantic_scores(self._fusion) if self._fusion else None
        if options.verify and (options.verified_only or options.likely_only):
            shortlist.verify_top(options.stop_early, len(shortlist.scores), SHORTLIST.patience_for_all)
        scores = shortlist.scores.copy() if semantic is None else semantic
        for position, candidate in shortlist.candidates.items():
            by_geometry = boost(candidate.geometry, shortlist.is_object) if semantic is None else 1
            scores[position] *= by_geometry * math.exp(self._weighted(candidate))
        return scores

    def best(self, k: int | None) -> list[Result]:
        """Return the best `k` results, and any that tie with the last. Asking for more costs only their checks."""
        options, scores = self._options, self.scores
        if options.verify:
            self.verify_hits(scores, k)
        if options.verified_only or options.likely_only:
            alike = (position for position, probability in self._fused.items() if probability >= SCORING.likely)
            found = map(self.result, {*self.shortlist.geometries(SCORING.min_support), *alike})
            kept = [each.position for each in found if each.is_wanted(options)]
            scores = scores * np.isin(np.arange(len(scores)), kept)
        return list(map(self.result, top_positions(scores, k).tolist()))

    def verify_hits(self, scores: np.ndarray, k: int | None) -> None:
        """Give the best `k` by these scores their verdict. It adds no boost, so the order does not depend on `k`."""
        self.shortlist.verify_top(self._options.stop_early, k or len(scores), k or SHORTLIST.patience, scores)

    def result(self, position: int) -> Result:
        """Return an image's score and verdict. It has a geometry only if it has been verified already."""
        score, candidate = float(self.scores[position]), self.shortlist.candidates.get(position)
        own = self.probability(candidate) if candidate else 0.0
        # The fusion has weighed the keypoints too, but it never casts doubt on what they have verified.
        probability = max(self._fused.get(position, own), own * (own >= SCORING.verified))
        probability = min(probability, 1 if self._ceiling is None else self._ceiling[position])
        geometry = candidate.geometry if candidate else None
        return Result(position, score, float(probability), geometry, own >= SCORING.verified)

    def probability(self, candidate: Candidate) -> float:
        """Return the probability, from all the stages' evidence, that a candidate shows the query."""
        if "identical" in (evidence := self._evidence(candidate)):
            return 1.0
        return probability_of(log_odds(self.shortlist.question, evidence) + self._weighted(candidate))

    def is_verified(self, position: int) -> bool:
        return self._options.verify and self.probability(self.shortlist.candidate(position)) >= SCORING.verified

    def occurrences(self, position: int, geometry: TwoViewGeometry) -> list[TwoViewGeometry]:
        """Return every place where a verified image shows the query, the best first."""
        first, *further = self.shortlist.occurrences(position, true_handedness(self.shortlist, position, geometry))
        return [first, *(each for each in further if self.probability(Candidate(position, each)) >= SCORING.verified)]

    def _semantic_scores(self, fusion: Fusion) -> np.ndarray | None:
        """Note the fused probabilities, and return the fused scores unless the method keeps its own."""
        wanted = np.logical_or(*self.shortlist.query.allowed.T) * (1.0 if self._ceiling is None else self._ceiling)
        evidence = fusion.evidence(self.shortlist, self._stages, wanted)
        own, probabilities = fused(evidence)
        for name in self._weights.keys() & evidence.of_images.keys():
            own *= np.exp(self._weights[name] * evidence.of_images[name])
        self._fused = dict(zip(evidence.positions.tolist(), probabilities.tolist(), strict=True))
        if not fusion.orders:
            return None
        # An image that no channel has put forward follows all the others.
        local = np.maximum(self.shortlist.scores, 0)
        scores = local / (1 + local) * own[own > 0].min(initial=1)
        scores[evidence.positions] = own
        return scores * wanted

    def _weighted(self, candidate: Candidate) -> float:
        """Sum the evidence for which a stage brings weights of its own."""
        return sum(weight * self._evidence(candidate).get(name, 0) for name, weight in self._weights.items())

    def _evidence(self, candidate: Candidate) -> Mapping[str, float]:
        """Let each stage examine a candidate, once, with what it declares that it reads."""
        if candidate not in self._examined:
            self._examined.add(candidate)
            for stage in filter(lambda stage: stage.wants(candidate), self._stages):
                for name in (needed := stage.reads - {"tokens"}):
                    if getattr(candidate, name) is None:
                        setattr(candidate, name, getattr(self.shortlist.images, name)(candidate.position))
                if all(getattr(candidate, name) is not None for name in needed):
                    candidate.evidence |= stage.examine(candidate)
            candidate.picture = None  # a search may examine thousands
        return candidate.evidence
