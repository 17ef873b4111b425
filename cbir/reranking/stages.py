"""What a reranking stage provides, and the table of them."""

from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np

from cbir.options import SearchOptions
from cbir.registry import Registry
from cbir.reranking.shortlist import Candidate, Shortlist


class Stage:
    """One step of reranking, made anew for each query.

    Most stages override `examine`, to add evidence to one candidate. A stage that changes the shortlist itself, as
    query expansion does, overrides `rerank`. One that is cheap for many images at once overrides `survey`.
    """

    # What `examine` reads of a candidate: its `features`, its `picture`, or both.
    # A candidate that has no stored picture is not examined by a stage that reads it.
    # A stage that reads `tokens` finds the images' and the query's in `query.tokens`, and runs only if there are any.
    reads: ClassVar[frozenset[Literal["features", "picture", "tokens"]]] = frozenset()
    # How far each unit of the named evidence raises the logarithm of a candidate's score, and of its odds.
    weights: ClassVar[Mapping[str, float]] = {}
    nominated: np.ndarray | None = None  # scores by position, if `rerank` has a ranking of its own to add to the fusion

    def __init__(self, shortlist: Shortlist, options: SearchOptions) -> None:
        self.shortlist, self.query, self.options = shortlist, shortlist.query, options

    def rerank(self) -> None:
        """Change the shortlist's scores or its candidates. All stages do this, in order, before any examines."""

    def survey(self, positions: np.ndarray) -> Mapping[str, np.ndarray]:
        """Return named evidence about the images that a semantic search has chosen for a closer look."""
        return {}

    def wants(self, candidate: Candidate) -> bool:
        """Say whether a candidate is worth examining, before anything is read for it."""
        return True

    def examine(self, candidate: Candidate) -> Mapping[str, float]:
        """Return named evidence about a candidate, which already has the evidence of the stages before."""
        return {}


# Every search runs these, in this order. `STAGES.register(name=Class)` appends one.
STAGES: Registry[Stage] = Registry(
    "stage",
    spatial_verification="cbir.reranking.spatial_verification:SpatialVerification",
    token_matching="cbir.reranking.token_matching:TokenMatching",
    view_synthesis="cbir.reranking.view_synthesis:ViewSynthesis",
    query_expansion="cbir.reranking.query_expansion:QueryExpansion",
    dense_check="cbir.reranking.dense_check:DenseCheck",
)
