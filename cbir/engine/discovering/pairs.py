"""Each image's best neighbours, for choosing what to match in a 3D reconstruction."""

import logging
import os
from itertools import filterfalse, islice

import numpy as np

from cbir.engine.progress import Reporter
from cbir.engine.searching.shortlists import shortlist_of, stored_query
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Snapshot
from cbir.errors import InputError
from cbir.locators import WHOLE
from cbir.options import Filter, SearchOptions
from cbir.parallel import stream
from cbir.ranking import Query
from cbir.reranking import Pipeline
from cbir.reranking.scorer import boost, is_strong
from cbir.reranking.shortlist import SHORTLIST, top_positions
from cbir.store.roots import Kind, is_within

_log = logging.getLogger("cbir")
# A pair is left out if its mirror image has this many times its inliers. A symmetric facade has about as many.
_MIRRORED_RATIO = 2


def image_pairs(
    parts: Parts, k: int, verified_only: bool, root: str | None, filters: Filter, workers: int, report: Reporter
) -> list[tuple[str, str, float]]:
    """List each pair once, named as a pair list names it, with the score of the second in a search for the first."""
    snapshot, options = parts.snapshot, SearchOptions(mirror=False, expand=False)
    names = listed_names(snapshot, root, filters)
    named = np.isin(np.arange(len(snapshot.live)), list(names))[:, None]

    def neighbours(position: int) -> dict[int, float]:
        allowed = snapshot.allowed(snapshot.flipped[position], mirror=False, without=[position]) & named
        query = stored_query(parts, position, allowed, thorough=True)
        if not len(query.features.keypoints):
            return {}
        # Views that overlap enough to reconstruct from rank high, so it stops sooner than a search would.
        (shortlist := shortlist_of(parts, query)).verify(SHORTLIST.length, SHORTLIST.patience)
        scores = shortlist.scores.copy()
        for other, geometry in shortlist.geometries().items():
            scores[other] *= boost(geometry, shortlist.is_object)
        best = sorted(top_positions(scores, 2 * k).tolist(), key=lambda other: (-scores[other], names[other]))
        best = list(filter(Pipeline(shortlist, options).is_verified, best)) if verified_only else best
        mirrors = shortlist_of(parts, Query(query.features, query.words, allowed[:, ::-1].copy()))
        chosen = np.zeros_like(scores)
        chosen[best] = scores[best]
        list(mirrors.walk(chosen, k, k))  # which matches them all at once

        def is_mirrored(other: int) -> bool:
            if not ((mirrored := mirrors.candidate(other).geometry) and is_strong(mirrored)):
                return False
            own = shortlist.candidate(other).geometry
            return mirrored.inlier_count > _MIRRORED_RATIO * (own.inlier_count if own else 0)

        return {other: float(scores[other]) for other in islice(filterfalse(is_mirrored, best), k)}

    order, pairs = sorted(names, key=names.__getitem__), dict[frozenset[int], tuple[str, str, float]]()
    for done, (position, found) in enumerate(zip(order, stream(neighbours, order, workers), strict=True), 1):
        for other, score in found.items():
            pairs.setdefault(frozenset((position, other)), (names[position], names[other], score))
        report("Pairing", done, len(order))
    return list(pairs.values())


def listed_names(snapshot: Snapshot, root: str | None, filters: Filter) -> dict[int, str]:
    """Return, by position, the names that COLMAP and hloc know the images by."""
    asked, names = snapshot.entries(snapshot.filtered(filters).nonzero()[0]), {}
    entries = {position: entry for position, entry in asked.items() if entry.locator == WHOLE}
    if left_out := len(asked) - len(entries):
        _log.warning("left out %d page(s) and video frame(s), as a pair list can name only whole files", left_out)
    folders = {os.path.dirname(entry.id) for entry in entries.values() if entry.record.name is None}
    with snapshot.store.reading() as catalogue:  # the folder that was indexed, even if all the images lie deeper in it
        root = root or (os.path.commonpath([*catalogue.roots.of_kind(Kind.WATCHED), *folders]) if folders else "")
    for position, entry in entries.items():
        if entry.record.name is None and not is_within(entry.id, root):
            raise InputError(f"{entry.id} is not in {root}; choose a root that holds every image")
        name = os.path.relpath(entry.id, root).replace(os.sep, "/") if entry.record.name is None else entry.id
        if cause := _fault_of(name):
            raise InputError(f"a pair list cannot name {entry.id}: {cause}; rename it, or `cbir remove` it")
        names[position] = name
    return names


def _fault_of(name: str) -> str | None:
    if not name or any(map(str.isspace, name)):
        return "names are separated by spaces, and this one is empty or has one"
    if name.startswith("#"):
        return "a line that starts with # is a comment"
    return None if name.isprintable() else "its name is not plain UTF-8 text"
