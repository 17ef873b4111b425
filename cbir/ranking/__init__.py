"""The first stage of a search: scoring every image by its visual words or its vector."""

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
