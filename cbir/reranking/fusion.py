"""Gathering the evidence of a semantic search, from the local features, the embeddings and the stages.

Each channel nominates its best images, and all of them then judge all the nominees. The scorer weighs the result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbir.features.embedding import above_unrelated
from cbir.ranking.embeddings import EmbeddingRanker, fusion_candidates_of
from cbir.reranking.scorer import boost, is_strong
from cbir.reranking.shortlist import Shortlist, top_positions
from cbir.reranking.stages import Stage


@dataclass(frozen=True)
class FusionParameters:
    nominees: int = 100  # of each channel, for the stages to survey
    verified: int = 10  # the nearest embeddings, whose keypoints are verified as well
    supporting: float = 2.0  # a hit with so many effective inliers expands the query's embedding
    max_focus: float = 0.4  # the weights were fitted on little beyond this
    copy_cosine: float = 0.96  # a copy of the query has this, or the exactness below
    copy_exactness: float = 0.4


FUSION = FusionParameters()


class Evidence(NamedTuple):
    """What is known about the images at `positions`, and about the query."""

    positions: np.ndarray
    of_images: dict[str, np.ndarray]  # each is 0 or more, and more is better
    of_query: dict[str, float]
    copies: np.ndarray  # a mask; they say nothing of how well the query's other views match
    embeddings: Callable[[np.ndarray], np.ndarray]  # of the images at some positions, whitened


@dataclass(frozen=True)
class Fusion:
    """`unrelated` is the cosine that the embedder gives unrelated photos."""

    embeddings: EmbeddingRanker
    unrelated: float
    has_local: bool  # the shortlist was ranked by something other than these embeddings
    orders: bool  # otherwise the user's method sets the order, and this only the probabilities

    def evidence(self, shortlist: Shortlist, stages: Sequence[Stage], wanted: np.ndarray) -> Evidence:
        """Collect the evidence, once the stages have reranked. `wanted` weighs each image's claim to a closer look."""
        query, local = shortlist.query, np.maximum(shortlist.scores, 0) * self.has_local
        alone = self.embeddings.likeness(query, [], np.empty(0, int))
        if stages:
            list(shortlist.walk(alone * wanted, FUSION.verified, FUSION.verified))
        boosts, exact = np.ones(len(local)), np.zeros(len(local), bool)
        for position, geometry in shortlist.geometries().items():
            boosts[position] = boost(geometry, shortlist.is_object)
            exact[position] = is_strong(geometry) and geometry.exactness >= FUSION.copy_exactness
        rankings = [local * boosts, *(stage.nominated for stage in stages if stage.nominated is not None)]
        others = np.concatenate([fusion_candidates_of(ranking * wanted) for ranking in rankings])
        supporters = list(shortlist.geometries(FUSION.supporting))
        likeness = self.embeddings.likeness(query, supporters, others)
        positions = np.union1d(others, np.flatnonzero((likeness + alone) * wanted))
        usual = np.median(best) if len(best := local[top_positions(local, FUSION.nominees)]) else 1
        of_images = {
            "local": np.log1p(local[positions] / usual),  # a method's scores have no scale of their own
            "geometry": np.log(boosts[positions]),
            "likeness": above_unrelated(likeness[positions], self.unrelated),
            "cosine": above_unrelated(self.embeddings.cosines(query, positions), self.unrelated),
        }
        copies = exact[positions] | (of_images["cosine"] >= FUSION.copy_cosine)
        of_query = {
            "object": float(shortlist.is_object),
            "boxed": float(query.boxed),  # a photo of few tones, such as a sunset, passes for an object too
            "best_likeness": float(above_unrelated(alone[positions[~copies]], self.unrelated).max(initial=0)),
        }
        if query.tokens and stages:
            nominees = [top_positions(ranking * wanted, FUSION.nominees) for ranking in (likeness, *rankings)]
            surveyed = np.isin(positions, np.concatenate(nominees)) & query.tokens[0].index.present[positions]
            for stage in stages if surveyed.any() else ():
                for name, values in stage.survey(positions[surveyed]).items():
                    of_images.setdefault(name, np.zeros(len(positions)))[surveyed] = values
            of_query["focus"] = min(query.tokens[0].focus, FUSION.max_focus)
            of_query["best_token_geometry"] = float(of_images.get("token_geometry", 0 * copies)[~copies].max(initial=0))
        return Evidence(positions, of_images, of_query, copies, self.embeddings.whitened)
