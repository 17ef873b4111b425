"""A shortlist to final hits: verification, query expansion and their fusion."""

from cbir.reranking.reranker import Reranker, Result

__all__ = ["Reranker", "Result"]
