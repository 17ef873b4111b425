"""All the motifs of a collection: the strongest seeds are grown first, and each claims its places."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from statistics import fmean, median

import numpy as np

from cbir.engine.discovering.motifs.growing import extent_of, further_occurrences, occurrences_of
from cbir.engine.discovering.motifs.parameters import MOTIFS
from cbir.engine.discovering.motifs.patches import Patch
from cbir.engine.discovering.motifs.seeds import is_motif, seeds_in
from cbir.engine.progress import Reporter
from cbir.engine.results import Place
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.geometry.placement import project
from cbir.options import Filter
from cbir.parallel import stream


class _Claims:
    """The patches that motifs have already taken."""

    def __init__(self) -> None:
        self._patches: dict[int, list[Patch]] = defaultdict(list)

    def add(self, patches: Iterable[Patch]) -> None:
        for patch in patches:
            self._patches[patch.position].append(patch)

    def cover(self, patch: Patch, share: float) -> bool:
        return any(patch.overlap(own) > share * min(patch.area, own.area) for own in self._patches[patch.position])


def motifs_of(parts: Parts, filters: Filter, workers: int, report: Reporter) -> list[list[Place]]:
    allowed = parts.snapshot.allowed(filters=filters)
    entries, seeds = parts.snapshot.entries(np.flatnonzero(allowed[:, 0])), []
    if len(entries) <= MOTIFS.other_images:
        return []
    for done, some in enumerate(stream(partial(seeds_in, parts, allowed=allowed), entries, workers), 1):
        seeds += some
        report("Seeding", done, len(entries))
    claims, motifs = _Claims(), []
    for done, (_, seed) in enumerate(sorted(seeds, reverse=True), 1):
        report("Growing", done, len(seeds))
        if claims.cover(seed, MOTIFS.touching_overlap):
            continue
        if (search := extent_of(parts, seed, allowed)) and not claims.cover(search.patch, MOTIFS.same_overlap):
            places = occurrences_of(search)
            if len(places) > MOTIFS.other_images and is_motif(parts, search, places):
                places = further_occurrences(parts, search, places)
                motifs.append(_one_for_each_video([patch for own in places.values() for patch in own], entries))
            claims.add(patch for own in places.values() for patch in own)
    return [[_place_of(patch, entries[patch.position]) for patch in motif] for motif in _listed(motifs, entries)]


def _one_for_each_video(patches: list[Patch], entries: dict[int, Entry]) -> list[Patch]:
    """Keep one patch of each video, as whatever is in one frame is in the next."""
    kept: dict[object, Patch] = {}
    for patch in patches:
        if entry := entries.get(patch.position):
            kept.setdefault(patch if entry.seconds is None else entry.id, patch)
    return list(kept.values())


def _listed(motifs: list[list[Patch]], entries: dict[int, Entry]) -> list[list[Patch]]:
    """Sort motifs by frequency. Leave out pieces of other motifs, and whole pictures, which are just copies."""
    claims, kept = _Claims(), []
    for motif in sorted(motifs, key=len, reverse=True):
        if len({patch.position for patch in motif}) > MOTIFS.other_images:
            share = median(patch.area / np.prod(entries[patch.position].frame[:2]) for patch in motif)
            if (
                share < MOTIFS.max_area
                and fmean(claims.cover(patch, MOTIFS.touching_overlap) for patch in motif) < MOTIFS.max_touching
            ):
                kept.append(motif)
                claims.add(motif)
    return kept


def _place_of(patch: Patch, entry: Entry) -> Place:
    corners = project(entry.frame.to_source(), patch.corners).round().astype(int)
    (x, y), (width, height) = corners.min(axis=0).tolist(), np.ptp(corners, axis=0).tolist()
    return Place(entry.id, entry.path, entry.page, entry.seconds, (x, y, width, height), entry.key)
