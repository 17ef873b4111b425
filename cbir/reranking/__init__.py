"""A shortlist to final hits: verification, query expansion and their fusion."""

from cbir.reranking.reranker import Reranker, Result
from cbir.reranking.verification import Verification

__all__ = ["Reranker", "Result", "Verification"]
