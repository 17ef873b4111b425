"""From a seed to a whole motif: its extent, and all its places."""

from collections.abc import Container

import cv2
import numpy as np

from cbir.engine.discovering.motifs.patches import Patch, PatchSearch
from cbir.engine.discovering.motifs.seeds import OTHERS
from cbir.engine.searching.neighbours import candidate_at
from cbir.engine.segments.parts import Parts
from cbir.geometry.anchoring import sees

_ROUNDS = 5
_MARGIN = 0.5  # of its longer side, by which a patch may grow in a round
_SETTLED = 0.85  # the share of its area that stays the same
_VOTERS = 24
_MAJORITY = 0.35  # of the most votes that any part gets
_GRID = 64  # cells along the longer side
_REACH = 0.7  # of what a descriptor sees, so that a gap parts a mark from the text beside it
_PATIENCE = 24
_EXAMPLES = 3  # further places that are searched with


def extent_of(parts: Parts, seed: Patch, allowed: np.ndarray) -> PatchSearch | None:
    """The connected part, around the seed, that most of the images which show the seed agree on."""
    frame, search = candidate_at(parts, seed.position).frame, PatchSearch(parts, seed, allowed)
    voters, patch = _spread(list(search.verified(len(allowed), _PATIENCE // 3)), _VOTERS), seed
    for _ in range(_ROUNDS):
        wider = Patch.around(seed.position, patch.widened(_MARGIN).corners, frame)
        checks = PatchSearch(parts, wider, allowed).checks
        marks = [found.in_query for found in map(checks.check, voters) if found]
        if (core := _core(marks, wider, patch)) is None:
            return None
        patch, before = Patch.around(seed.position, core, frame), patch
        if patch.overlap(before) >= _SETTLED * max(patch.area, before.area):
            break
    search = PatchSearch(parts, patch, allowed)
    return search if len(search.query.features.keypoints) else None


def _core(marks: list[np.ndarray], wider: Patch, inner: Patch) -> np.ndarray | None:
    """The points of the part with the most votes in `inner`. `marks` are each voter's inliers in `wider`."""
    step = wider.size.max() / _GRID
    y, x = np.mgrid[step / 2 : wider.size[1] : step, step / 2 : wider.size[0] : step].astype(np.float32)
    votes = np.zeros(x.size)
    for mark in marks:
        mark[2] = _REACH * np.minimum(mark[2], np.quantile(mark[2], 0.75))
        votes += sees(x.ravel(), y.ravel(), mark)
    points = np.column_stack([x.ravel() + wider.left, y.ravel() + wider.top])
    inside = inner.holds(points)
    agreed = votes >= max(OTHERS, _MAJORITY * votes.max(where=inside, initial=0))
    if not (agreed & inside).any():
        return None
    parts = cv2.connectedComponents(agreed.reshape(x.shape).astype(np.uint8))[1].ravel()
    return points[parts == np.bincount(parts, votes * (agreed & inside)).argmax()]


def places_of(search: PatchSearch, known: Container[int] = ()) -> dict[int, list[Patch]]:
    """By image, leaving out the `known` ones: its own patch, and then the others from the clearest."""
    found, places = search.verified(len(search.query.allowed), _PATIENCE), {search.patch.position: [search.patch]}
    for at in sorted(found, key=lambda position: -found[position].evidence):
        if at not in known:
            places[at] = [search.patch_in(at, each) for each in search.checks.occurrences(at)]
    return places


def further_places(parts: Parts, search: PatchSearch, places: dict[int, list[Patch]]) -> dict[int, list[Patch]]:
    """A few of its places are searched with in turn, as one print of a mark may be too worn to match all others."""
    for example in _spread(list(places)[1 : len(places) // 2 + 1], _EXAMPLES):
        places = places | places_of(PatchSearch(parts, places[example][0], search.query.allowed), places) | places
    return places


def _spread(items: list[int], most: int) -> list[int]:
    return items[:: len(items) // most + 1]
