"""Words or vectors to a shortlist."""

from cbir.ranking.protocols import (
    EMBEDDERS,
    ENCODERS,
    RANKERS,
    Arrays,
    Collection,
    Encoder,
    Query,
    Ranker,
    Scorer,
    Support,
)

__all__ = [
    "EMBEDDERS",
    "ENCODERS",
    "RANKERS",
    "Arrays",
    "Collection",
    "Encoder",
    "Query",
    "Ranker",
    "Scorer",
    "Support",
]
