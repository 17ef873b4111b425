"""All the motifs of a collection: the strongest seeds are grown first, and each claims its places."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from statistics import fmean, median

import numpy as np

from cbir.engine.discovering.kept import keep, read_kept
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
from cbir.ranking.protocols import WORDS
from cbir.version import __version__

_MAX_KEPT = 4  # answers, each for the images of one filter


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
    """Return the places of each motif. They are kept beside the index for as long as it has the same images."""
    snapshot = parts.snapshot
    allowed, vocabulary = snapshot.allowed(filters=filters), snapshot.state.models.get(WORDS)
    entries = snapshot.entries(np.flatnonzero(allowed[:, 0]))
    by_key = {entry.key: entry for entry in entries.values()}
    images = sorted(snapshot.keys[snapshot.live].tolist())  # all of them weigh the words
    method = [__version__, repr(MOTIFS), _digest(images, vocabulary and vocabulary.file, snapshot.options)]
    answers, question = read_kept(snapshot.store.motifs, method).get("answers", {}), _digest(sorted(by_key))
    if question not in answers:
        motifs = _discover(parts, allowed, entries, workers, report)
        answers[question] = [[_boxed(patch, entries[patch.position]) for patch in motif] for motif in motifs]
        keep(snapshot.store.motifs, method, answers=dict(list(answers.items())[-_MAX_KEPT:]))
    return [[_place_of(by_key[key], *box) for key, *box in motif] for motif in answers[question]]


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _discover(
    parts: Parts, allowed: np.ndarray, entries: dict[int, Entry], workers: int, report: Reporter
) -> list[list[Patch]]:
    seeds = []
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
    return _listed(motifs, entries)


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


def _boxed(patch: Patch, entry: Entry) -> list[int]:
    """Return the key of a patch's image, and its x, y, width and height in the upright original."""
    corners = project(entry.frame.to_source(), patch.corners).round().astype(int)
    return [entry.key, *corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist()]


def _place_of(entry: Entry, x: int, y: int, width: int, height: int) -> Place:
    return Place(entry.id, entry.path, entry.page, entry.seconds, (x, y, width, height), entry.key)
