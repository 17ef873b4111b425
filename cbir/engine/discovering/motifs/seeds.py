"""Small windows of an image that two others also show. A motif needs a seed in only one of its places."""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from cbir.engine.discovering.motifs.patches import Patch, PatchSearch, query_in, scores_of
from cbir.engine.searching.neighbours import candidate_at, query_of_words, verification_of
from cbir.engine.segments.parts import Parts
from cbir.features import Features
from cbir.features.table import positions

OTHERS = 2  # images that must show it too
_WINDOW = 112  # pixels of the frame
_FEWEST_FEATURES = 12
_TRIED = 4  # windows of an image
_CHECKED, _PATIENCE = 8, 2


class Seed(NamedTuple):
    strength: float
    patch: Patch


def self_repeats(parts: Parts, position: int, allowed: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each feature: whether its image has it elsewhere too, as a page has its letters."""
    image = candidate_at(parts, position)
    whole = query_of_words(
        Features(image.frame, image.keypoints, np.empty(0)), image.words, image.signatures(None), allowed
    )
    return verification_of(parts, whole).verifier.repeats.clip(0, 1)


def seeds_in(parts: Parts, position: int, allowed: np.ndarray) -> list[Seed]:
    image = candidate_at(parts, position)
    if len(image.words) < _FEWEST_FEATURES:
        return []
    rare = self_repeats(parts, position, allowed) < 0.5
    places, signatures = positions(image.keypoints, image.frame), image.signatures(rare)[rare]
    telling = image._replace(keypoints=image.keypoints[rare], words=image.words[rare], signatures=lambda _: signatures)
    columns, rows = (np.linspace(0, side, max(round(side / _WINDOW), 1) + 1).tolist() for side in image.frame[:2])
    windows = []
    for (left, right), (top, bottom) in product(pairwise(columns), pairwise(rows)):
        inside = (patch := Patch(position, left, top, right, bottom)).holds(places)
        if np.count_nonzero(inside & rare) >= _FEWEST_FEATURES:
            scores = scores_of(parts, query_in(telling, patch, allowed), position)
            windows.append((np.partition(scores, -OTHERS)[-OTHERS] * rare[inside].mean(), patch))
    seeds = []
    for _, patch in sorted(windows, reverse=True)[:_TRIED]:
        if len(found := PatchSearch(parts, patch, allowed).verified(_CHECKED, _PATIENCE)) >= OTHERS:
            seeds.append(Seed(sum(each.evidence**0.5 for each in found.values()), patch))
    return seeds
