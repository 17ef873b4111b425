"""The scorer: from a candidate's evidence to its place in the order, and to the probability that it is right.

Each probability is a logistic regression, whose coefficients are in `verdict.json`. `scripts/fit_verdict.py` fits them.
Those of a semantic search and of keywords are in `fusion.json`, from `scripts/fit_fusion.py`.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cbir.geometry import TwoViewGeometry
from cbir.reranking.diffusion import DIFFUSION, diffused, neighbour_evidence

if TYPE_CHECKING:
    from cbir.reranking.fusion import Evidence

# What a model answers: whether a hit shows a whole-image query or an object query, whether a transform is only that of
# a shared overlay, and whether a photo shows a catalogue's entry.
Question = Literal["image", "object", "overlay or copy", "overlay or thing", "overlay or view", "entry"]


@dataclass(frozen=True)
class ScoringParameters:
    verified: float = 0.85  # the probability that it takes for a hit to be verified
    likely: float = 0.5  # and to be likely
    keyword_filter: float = 0.15  # and to pass a filter by keywords, where a miss costs more than a wrong image
    overlay: float = 0.25  # and for a transform to be suppressed as an overlay, which is the safer mistake
    clear_log_odds: float = 4.0  # beyond this either way, the keypoints have decided and no pictures are compared
    strong_support: float = 3.0  # a search takes so many effective inliers for a find, before it looks closer
    min_support: float = 0.7  # a weaker transform is no evidence at all
    background_rank: int = 50  # in a semantic search, the hit whose score stands for that of unrelated images
    rival_rank: int = 10  # and the hit whose cosine stands for that of look-alikes
    boost_per_support: float = 0.15  # a whole image's score grows by this share for each effective inlier
    boost_per_inlier: float = 0.05  # and by this for each plain inlier
    chance_inliers: int = 4  # beyond those that chance gives
    copy_boost: float = 8.0  # the most that a sub-pixel fit adds, so that a crop's source goes before other views


OVERLAY_QUESTIONS: tuple[Question, ...] = ("overlay or copy", "overlay or thing", "overlay or view")
SCORING = ScoringParameters()
MODELS: dict[str, list[dict[str, float]]] = json.loads(files(__package__).joinpath("verdict.json").read_text())
FUSION_MODELS: dict[str, Any] = json.loads(files(__package__).joinpath("fusion.json").read_text())


def log_odds(question: Question, evidence: Mapping[str, float]) -> float:
    """Weigh the evidence in steps: the keypoints, then the pictures' detail, then their colours.

    Each step revises the log odds `so_far`. It stops where evidence is missing, as colour is for grey pictures.
    """
    known = {**evidence, "bias": 1.0, "so_far": -math.inf}
    for step in takewhile(lambda step: step.keys() <= known.keys(), MODELS[question]):
        known["so_far"] = sum(weight * known[name] for name, weight in step.items())
    return known["so_far"]


def probability_of(odds: float) -> float:
    """Turn log odds into a probability."""
    return (1 + math.tanh(odds / 2)) / 2


def weighed(model: Mapping[str, float], evidence: Mapping[str, Any]) -> Any:
    """Return a linear model's value. A name such as "a*b" stands for the product of two pieces of evidence."""
    known = {**evidence, "bias": 1.0}
    return sum(weight * math.prod(known[factor] for factor in name.split("*")) for name, weight in model.items())


def logistic(model: Mapping[str, float], evidence: Mapping[str, Any]) -> np.ndarray:
    """Return a logistic regression's probabilities for arrays of evidence."""
    return (1 + np.tanh(weighed(model, evidence) / 2)) / 2


def fused(evidence: "Evidence") -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and probabilities of a semantic search, by the first model whose evidence is all there."""
    model = next(each for each in FUSION_MODELS["images"] if each["order"].keys() <= evidence.of_images.keys())
    scores, standing = fused_scores(model["order"], evidence)
    return scores, logistic(model["verdict"], standing)


def fused_scores(order: Mapping[str, Mapping[str, float]], evidence: "Evidence") -> tuple[np.ndarray, dict[str, Any]]:
    """Sum the channels, and let the best scores diffuse. Return them, and the evidence with each hit's standing added.

    A channel's weight depends on the query, and is positive, so more evidence never hurts a hit.
    Copies of the query set no standard for the other hits.
    """
    weights = {name: math.exp(weighed(model, evidence.of_query)) for name, model in order.items()}
    scores, others = weighed(weights, evidence.of_images), ~evidence.copies
    best = np.flatnonzero(others)[np.argsort(-scores[others], kind="stable")[: DIFFUSION.hits]]
    vectors = evidence.embeddings(evidence.positions[best])
    np.fill_diagonal(between := np.maximum(vectors @ vectors.T, 0), 0)
    scores[best] = diffused(scores[best], between)
    standing = {"shared_neighbours": evidence.copies * 1.0, "nearest_below": np.zeros(len(scores))}
    for name, values in neighbour_evidence(scores[best], between, evidence.of_images["likeness"][best]).items():
        standing[name][best] = values
    cosines, padding = evidence.of_images["cosine"], np.zeros(SCORING.background_rank)
    by_score, by_cosine = (-np.sort(-np.append(values[others], padding)) for values in (scores, cosines))
    places = np.searchsorted(-by_cosine, -cosines).clip(max=len(by_cosine) - 2)
    return scores, {
        **evidence.of_images,
        **evidence.of_query,
        **standing,
        "score_ahead": np.log1p(np.maximum(scores - by_score[SCORING.background_rank - 1], 0)),
        "cosine_ahead": np.maximum(cosines - by_cosine[SCORING.rival_rank - 1], 0),
        # The largest drop between neighbours further down the ranking: the hits above one form a group.
        "drop_below": np.maximum.accumulate(-np.diff(by_cosine)[::-1])[::-1][places],
        # Where keypoints confirm some view, the thing is rigid, and the look-alikes that they refuse are suspect.
        "unconfirmed": math.exp(-evidence.of_images["geometry"][others].max(initial=0)),
    }


def overlay_log_odds(evidence: Mapping[str, float]) -> float:
    """An overlay must be told from three things: a partly hidden copy, a real thing in the same place, another view."""
    return min(log_odds(question, evidence) for question in OVERLAY_QUESTIONS)


def is_overlay(evidence: Mapping[str, float]) -> bool:
    return probability_of(overlay_log_odds(evidence)) >= SCORING.overlay


def is_strong(geometry: TwoViewGeometry | None) -> bool:
    return geometry is not None and geometry.support >= SCORING.strong_support


def boost(geometry: TwoViewGeometry | None, is_object: bool) -> float:
    """Return the factor by which geometry raises a score.

    It is a factor, because ranking all verified hits first would bury the true hits that geometry cannot confirm.
    """
    if geometry is None:
        return 1.0
    if is_object:  # an object's own score is mostly that of what lies around it
        factor = (1 + geometry.support) ** 2
    else:
        beyond_chance = max(geometry.inlier_count - SCORING.chance_inliers, 0)
        factor = 1 + SCORING.boost_per_support * geometry.support + SCORING.boost_per_inlier * beyond_chance
    return factor * (1 + SCORING.copy_boost * geometry.exactness**2 if is_strong(geometry) else 1)
