"""All the motifs of a collection: the strongest seeds are taken first, and each claims its places.

On a page, the seeds are the figures that layout analysis finds. In a photo they are windows, which must then be grown.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from statistics import fmean, median

import numpy as np

from cbir.engine.discovering.motifs.growing import extent_of, further_occurrences, occurrences_of
from cbir.engine.discovering.motifs.layout import LAYOUT
from cbir.engine.discovering.motifs.parameters import MOTIFS
from cbir.engine.discovering.motifs.patches import Patch, PatchSearch
from cbir.engine.discovering.motifs.seeds import figures_of, is_motif, seeds_in
from cbir.engine.discovering.result_cache import KeptAnswers
from cbir.engine.progress import Reporter
from cbir.engine.results import Place
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.geometry.placement import project
from cbir.options import Filter
from cbir.parallel import stream
from cbir.text import counted

_log = logging.getLogger("cbir")


class _Claims:
    """The patches that motifs have already taken."""

    def __init__(self) -> None:
        self._patches: dict[int, list[Patch]] = defaultdict(list)

    def add(self, patches: Iterable[Patch]) -> None:
        for patch in patches:
            self._patches[patch.position].append(patch)

    def cover(self, patch: Patch, share: float) -> bool:
        return any(patch.overlap(own) > share * min(patch.area, own.area) for own in self._patches[patch.position])


def motifs_of(parts: Parts, filters: Filter, min_images: int, workers: int, report: Reporter) -> list[list[Place]]:
    """Return the places of each motif. They are kept beside the index for as long as it has the same images."""
    snapshot = parts.snapshot
    allowed = snapshot.allowed(filters=filters)
    entries = snapshot.entries(np.flatnonzero(allowed[:, 0]))
    by_key = {entry.key: entry for entry in entries.values()}
    images = sorted(snapshot.keys[snapshot.live].tolist())  # all of them weigh the words
    missing = sum(not os.path.isfile(path) for path in {entry.path for entry in entries.values()} if path)
    if missing:
        _log.warning("%s out of reach; on such a page, type may be taken for a motif", counted(missing, "file"))
    kept = KeptAnswers(snapshot, snapshot.store.motifs, MOTIFS, LAYOUT, images)
    others = min(min_images - 1, MOTIFS.other_images)
    question = sorted(by_key), others, missing
    if (answer := kept.get(question)) is None:
        motifs = _discover(parts, allowed, entries, others, workers, report)
        answer = [[_boxed(patch, entries[patch.position]) for patch in motif] for motif in motifs]
        kept.put(question, answer)
    frequent = (motif for motif in answer if len({key for key, *_ in motif}) >= min_images)
    return [[_place_of(by_key[key], *box) for key, *box in motif] for motif in frequent]


def _discover(
    parts: Parts, allowed: np.ndarray, entries: dict[int, Entry], others: int, workers: int, report: Reporter
) -> list[list[Patch]]:
    """Find the motifs that `others` images show, beside the one in which each is found."""
    if len(entries) <= others:
        return []
    figures, seeds = dict[int, list[Patch]](), []
    layouts = stream(partial(figures_of, parts), entries.values(), workers)
    for done, (position, found) in enumerate(zip(entries, layouts, strict=True), 1):
        if found is not None:
            figures[position] = found
        report("Finding figures", done, len(entries))
    for done, some in enumerate(stream(partial(seeds_in, parts, figures, allowed, others), entries, workers), 1):
        seeds += some
        report("Seeding", done, len(entries))
    claims, motifs = _Claims(), []
    seeds.sort(key=lambda seed: (seed.patch.position in figures, seed), reverse=True)  # figures before windows
    for done, (_, seed) in enumerate(seeds, 1):
        report("Growing", done, len(seeds))
        if claims.cover(seed, MOTIFS.touching_overlap):
            continue
        is_whole = seed.position in figures
        search = PatchSearch(parts, seed, allowed) if is_whole else extent_of(parts, seed, allowed, others)
        if search and not claims.cover(search.patch, MOTIFS.same_overlap):
            places = occurrences_of(search)
            if accepted := len(places) > others and is_motif(parts, search, places, figures):
                places = further_occurrences(parts, search, places)
                motifs.append(_one_for_each_video([patch for own in places.values() for patch in own], entries))
            if accepted or not is_whole:  # so that no other window grows to the same thing
                claims.add(patch for own in places.values() for patch in own)
    return _listed(motifs, entries, others)


def _one_for_each_video(patches: list[Patch], entries: dict[int, Entry]) -> list[Patch]:
    """Keep one patch of each video, as whatever is in one frame is in the next."""
    kept: dict[object, Patch] = {}
    for patch in patches:
        if entry := entries.get(patch.position):
            kept.setdefault(patch if entry.seconds is None else entry.id, patch)
    return list(kept.values())


def _listed(motifs: list[list[Patch]], entries: dict[int, Entry], others: int) -> list[list[Patch]]:
    """Sort motifs by frequency. Leave out pieces of other motifs, and whole pictures, which are just copies."""
    claims, kept = _Claims(), []
    for motif in sorted(motifs, key=len, reverse=True):
        if len({patch.position for patch in motif}) > others:
            share = median(patch.area / np.prod(entries[patch.position].frame[:2]) for patch in motif)
            if (
                share < MOTIFS.max_area
                and fmean(claims.cover(patch, MOTIFS.touching_overlap) for patch in motif) < MOTIFS.max_touching
            ):
                kept.append(motif)
                claims.add(motif)
    return kept


def _boxed(patch: Patch, entry: Entry) -> list[int]:
    """Return the key of a patch's image, and its x, y, width and height in the upright original."""
    corners = project(entry.frame.to_source(), patch.corners).round().astype(int)
    return [entry.key, *corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist()]


def _place_of(entry: Entry, x: int, y: int, width: int, height: int) -> Place:
    return Place(entry.id, entry.path, entry.page, entry.seconds, (x, y, width, height), entry.key)
