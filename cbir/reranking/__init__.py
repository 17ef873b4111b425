"""Reranking: stages add evidence to a shortlist's candidates, and one scorer turns it into order and verdict."""

from cbir.reranking.pipeline import Pipeline, Result
from cbir.reranking.shortlist import Candidate, Shortlist
from cbir.reranking.stages import STAGES, Stage

__all__ = ["STAGES", "Candidate", "Pipeline", "Result", "Shortlist", "Stage"]
