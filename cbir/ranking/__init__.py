"""Words or vectors to a shortlist."""

from cbir.ranking.protocols import ENCODERS, RANKERS, Arrays, Collection, Encoder, Query, Ranker, Scorer, Support

__all__ = ["ENCODERS", "RANKERS", "Arrays", "Collection", "Encoder", "Query", "Ranker", "Scorer", "Support"]
