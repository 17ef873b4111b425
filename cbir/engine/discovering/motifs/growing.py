"""From a seed to a whole motif: its extent, and all its places."""

from typing import NamedTuple

import cv2
import numpy as np

from cbir.engine.discovering.motifs.patches import Patch, PatchSearch
from cbir.engine.discovering.motifs.seeds import OTHERS
from cbir.engine.searching.neighbours import candidate_at
from cbir.engine.segments.parts import Parts
from cbir.geometry import Agreement
from cbir.geometry.anchoring import sees

_ROUNDS = 5
_MARGIN = 0.5  # of its longer side, by which a patch may grow in a round
_SETTLED = 0.85  # the share of its area that stays the same
_VOTERS = 24
_MAJORITY = 0.5  # of the most votes that any part gets
_GRID = 64  # cells along the longer side
_REACH = 0.5  # of what a descriptor sees, so that a gap parts a mark from the text beside it
_PATIENCE = 24
_EXAMPLES = 3  # further places that are searched with


class Motif(NamedTuple):
    search: PatchSearch  # with its first place
    found: dict[int, Agreement]
    places: list[Patch]


def extent_of(parts: Parts, seed: Patch, allowed: np.ndarray) -> PatchSearch | None:
    """The connected part, around the seed, that most of the images which show the seed agree on."""
    frame, search = candidate_at(parts, seed.position).frame, PatchSearch(parts, seed, allowed)
    voters, patch = _spread(list(search.verified(len(allowed), _PATIENCE // 3)), _VOTERS), seed
    for _ in range(_ROUNDS):
        margin = _MARGIN * patch.size.max()
        wider = Patch.around(seed.position, np.vstack([patch.corners - margin, patch.corners + margin]), frame)
        checks = PatchSearch(parts, wider, allowed).checks
        marks = [found.in_query for found in map(checks.check, voters) if found]
        if (core := _core(marks, wider, patch)) is None:
            return None
        patch, before = Patch.around(seed.position, core, frame), patch
        if patch.overlap(before) >= _SETTLED * max(patch.area, before.area):
            break
    return PatchSearch(parts, patch, allowed)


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


def places_of(parts: Parts, search: PatchSearch) -> Motif:
    """A few of its places are searched with in turn, as one print of a mark may be too worn to match all others."""
    found = search.verified(len(search.query.allowed), _PATIENCE)
    places = {search.patch.position: [search.patch], **_occurrences(search, found)}
    for example in _spread(
        sorted(found, key=lambda position: -found[position].evidence)[: len(found) // 2 + 1], _EXAMPLES
    ):
        again = PatchSearch(parts, places[example][0], search.query.allowed)
        more = again.verified(len(search.query.allowed), _PATIENCE)
        places |= _occurrences(again, {position: each for position, each in more.items() if position not in places})
    return Motif(search, found, [patch for patches in places.values() for patch in patches])


def _occurrences(search: PatchSearch, found: dict[int, Agreement]) -> dict[int, list[Patch]]:
    return {at: [search.patch_in(at, each) for each in search.checks.occurrences(at)] for at in found}


def _spread(items: list[int], most: int) -> list[int]:
    return items[:: len(items) // most + 1]
