"""Growing a seed to a whole motif: its extent, and all its occurrences."""

from collections.abc import Container

import cv2
import numpy as np

from cbir.engine.discovering.motifs.parameters import MOTIFS
from cbir.engine.discovering.motifs.patches import Patch, PatchSearch
from cbir.engine.searching.shortlists import IndexedImages
from cbir.engine.segments.parts import Parts
from cbir.geometry.overlays import OverlayParameters, within_reach


def extent_of(parts: Parts, seed: Patch, allowed: np.ndarray, others: int) -> PatchSearch | None:
    """Return a search for the connected part, around the seed, that most of the images which show the seed agree on."""
    frame, search = IndexedImages(parts).features(seed.position).frame, PatchSearch(parts, seed, allowed)
    voters, patch = _evenly(list(search.verified(len(allowed), MOTIFS.voter_patience)), MOTIFS.voters), seed
    for _ in range(MOTIFS.rounds):
        wider = Patch.around(seed.position, patch.widened(MOTIFS.margin).corners, frame)
        shortlist = PatchSearch(parts, wider, allowed).shortlist
        inliers = [found.query_inliers for voter in voters if (found := shortlist.candidate(voter).geometry)]
        if (core := _core(inliers, wider, patch, others)) is None:
            return None
        patch, before = Patch.around(seed.position, core, frame), patch
        if patch.overlap(before) >= MOTIFS.settled * max(patch.area, before.area):
            break
    search = PatchSearch(parts, patch, allowed)
    return search if len(search.query.features.keypoints) else None


def _core(inliers: list[np.ndarray], wider: Patch, inner: Patch, others: int) -> np.ndarray | None:
    """Return the points of the part with the most votes in `inner`. `inliers` has each voter's inliers in `wider`."""
    step = wider.size.max() / MOTIFS.grid
    y, x = np.mgrid[step / 2 : wider.size[1] : step, step / 2 : wider.size[0] : step].astype(np.float32)
    votes = np.zeros(x.size)
    for own in inliers:
        own[2] = MOTIFS.vote_reach * np.minimum(own[2], np.quantile(own[2], 0.75))
        votes += within_reach(x.ravel(), y.ravel(), own, OverlayParameters().reach)
    points = np.column_stack([x.ravel() + wider.left, y.ravel() + wider.top])
    inside = inner.holds(points)
    agreed = votes >= max(others, MOTIFS.majority * votes.max(where=inside, initial=0))
    if not (agreed & inside).any():
        return None
    parts = cv2.connectedComponents(agreed.reshape(x.shape).astype(np.uint8))[1].ravel()
    return points[parts == np.bincount(parts, votes * (agreed & inside)).argmax()]


def occurrences_of(search: PatchSearch, known: Container[int] = ()) -> dict[int, list[Patch]]:
    """Return a patch's occurrences by image: its own, then the others from the clearest, but for `known` images."""
    own, places = search.patch.position, {search.patch.position: [search.patch]}
    found = search.verified(len(search.query.allowed), MOTIFS.patience)
    if own not in known and (itself := search.shortlist.geometry(own, [False])):
        places[own] += [search.patch_in(own, each) for each in search.shortlist.occurrences(own, itself)[1:]]
    for at in sorted(found, key=lambda position: -found[position].support):
        if at not in known:
            places[at] = [search.patch_in(at, each) for each in search.shortlist.occurrences(at, found[at])]
    return places


def further_occurrences(parts: Parts, search: PatchSearch, places: dict[int, list[Patch]]) -> dict[int, list[Patch]]:
    """Search with a few of the occurrences in turn, as one print of a mark may be too worn to match all others."""
    for example in _evenly(list(places)[1 : len(places) // 2 + 1], MOTIFS.further_queries):
        places = places | occurrences_of(PatchSearch(parts, places[example][0], search.query.allowed), places) | places
    return places


def _evenly(items: list[int], most: int) -> list[int]:
    return items[:: len(items) // most + 1]
