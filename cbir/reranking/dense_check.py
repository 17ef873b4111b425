"""The dense check: comparing the query with a candidate's stored thumbnail, once a transform has aligned them."""

from collections.abc import Mapping

from cbir.reranking.scorer import SCORING, log_odds
from cbir.reranking.shortlist import Candidate
from cbir.reranking.stages import Stage


class DenseCheck(Stage):
    reads = frozenset({"picture"})

    def wants(self, candidate: Candidate) -> bool:
        return abs(log_odds(self.shortlist.question, candidate.evidence)) < SCORING.clear_log_odds

    def examine(self, candidate: Candidate) -> Mapping[str, float]:
        geometry = candidate.geometry
        if not geometry or not (alignment := self.shortlist.aligned(candidate.picture, geometry, geometry.overlap)):
            return {}
        return alignment.evidence(geometry.inverted)
