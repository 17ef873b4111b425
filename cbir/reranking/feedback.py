"""Relevance feedback: one ranking from the searches of several examples and counter-examples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cbir.options import SearchOptions
from cbir.parallel import stream, worker_count
from cbir.reranking.pipeline import Pipeline, Result
from cbir.reranking.shortlist import top_positions


@dataclass(frozen=True)
class FeedbackParameters:
    judged: int = 60  # the best hits of each example, whose probabilities count
    typical_of: int = 200  # scores are measured against the median of so many of the best
    score_weight: float = 0.25  # of that ratio's logarithm, against the probability
    sharpness: float = 4.0  # an example and a counter-example share a hit by their votes to this power


FEEDBACK = FeedbackParameters()


def votes_of(pipeline: Pipeline) -> np.ndarray:
    """Return how well each image matches one example, on a scale that all examples share.

    It is mostly the probability. Raw scores would let the example with the most detail outvote all others.
    """
    scores = np.maximum(pipeline.scores, 0)
    best = scores[top_positions(scores, FEEDBACK.typical_of)]
    votes = FEEDBACK.score_weight * np.log1p(scores / (np.median(best) if len(best) else 1))
    for position in top_positions(scores, FEEDBACK.judged).tolist():
        votes[position] += pipeline.result(position).probability
    return votes


class Feedback:
    """Ranks by the root mean square of the examples' votes, so that one good match is enough and more are better.

    A hit that matches a counter-example better than any example is neither likely nor verified.
    """

    def __init__(
        self, like: Sequence[Pipeline], unlike: Sequence[Pipeline], left_out: np.ndarray, options: SearchOptions
    ) -> None:
        self._like, self._options = like, options
        votes = np.array(list(stream(votes_of, [*like, *unlike], worker_count(None))))
        own, against = votes[: len(like)], votes[len(like) :].max(axis=0, initial=0)
        self._shares = 1 / (1 + (against / (own.max(axis=0) + 1e-9)) ** FEEDBACK.sharpness)
        self._scores = np.sqrt(np.mean(own**2, axis=0)) * self._shares * ~left_out
        self._votes = own

    def best(self, k: int | None) -> list[Result]:
        """Return the best `k` results, and any that tie with the last."""
        scores = self._scores
        if self._options.verified_only or self._options.likely_only:
            found = {each.position for pipeline in self._like for each in pipeline.best(None)}
            kept = [position for position in found if self.surest(position)[1].is_wanted(self._options)]
            scores = scores * np.isin(np.arange(len(scores)), kept)
        elif self._options.verify:
            for pipeline in self._like:
                pipeline.verify_hits(scores * pipeline.shortlist.query.allowed.any(axis=1), k)
        return [self.surest(position)[1] for position in top_positions(scores, k).tolist()]

    def surest(self, position: int) -> tuple[int, Result]:
        """Return the number of the example that an image matches best, and the result.

        The first box that verifies it goes before all, so that further examples leave its outline as it was.
        """
        results, votes = [pipeline.result(position) for pipeline in self._like], self._votes[:, position]
        best = max(range(len(results)), key=lambda at: (results[at].verified, results[at].probability, votes[at]))
        boxes = (at for at, pipeline in enumerate(self._like) if pipeline.shortlist.query.boxed)
        example = next((at for at in boxes if results[at].verified), best)
        result, share = results[example]._replace(score=float(self._scores[position])), float(self._shares[position])
        if share < 0.5:
            result = result._replace(probability=result.probability * share, verified=False)
        return example, result
