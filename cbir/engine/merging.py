"""Rewriting segments, so that a search touches few and removed images leave the disk."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from cbir.engine.batches import encoder_of
from cbir.engine.tables import read_table
from cbir.features.table import join_previews, starts_of
from cbir.options import BuildOptions
from cbir.ranking import ENCODERS
from cbir.ranking.protocols import Reads
from cbir.store import DESCRIPTORS, FEATURES, Segment, Snapshot, Writer, segments
from cbir.store.parts import Pieces

_FAN_IN = 4
_FULL_FEATURES = 8192 * 2000  # in a segment that is merged no further; a merge holds their postings in memory
_MOST_FULL = 32_768  # images
_MOST_DEAD = 0.2


def next_merge(candidates: Sequence[Segment], full: int) -> list[Segment]:
    """Segments to rewrite as one: any with many tombstones, or several of like size, so that few images are copied."""
    tiers = defaultdict(list)
    for segment in candidates:
        if len(segment.dead) > _MOST_DEAD * segment.size:
            return [segment]
        if segment.live < full:
            tiers[math.floor(math.log(full / (segment.live + 0.5), _FAN_IN)), bool(segment.held)].append(segment)
    group = next((tier[:_FAN_IN] for _, tier in sorted(tiers.items(), reverse=True) if len(tier) >= _FAN_IN), [])
    return group[: sum(total < 2 * full for total in accumulate(segment.live for segment in group))]


def merge_all(writer: Writer, options: BuildOptions, workers: int) -> None:
    full = min(_MOST_FULL, _FULL_FEATURES // options.features)
    while group := next_merge((snapshot := writer.store.snapshot()).segments, full):
        if any(segment.live for segment in group):
            _merge(writer, group, snapshot, options, workers)
        else:
            with writer.commit() as files:
                segments.drop_segments(files.db, group)
        writer.collect_garbage()


def _merge(writer: Writer, group: Sequence[Segment], snapshot: Snapshot, options: BuildOptions, workers: int) -> None:
    store = writer.store
    # Checksums first: damage must not be copied into a file with a fresh one.
    tables = [read_table(store, segment, thorough=True) for segment in group]
    keep = [segment.alive() for segment in group]
    kept = list(zip(tables, keep, strict=True))
    per_image = {
        name: np.concatenate([table.arrays[name][live] for table, live in kept])
        for name in ("keys", "hashes", "frames")
    }
    spans = [(table, table.span(row)) for table, live in kept for row in np.flatnonzero(live).tolist()]
    per_feature = {
        name: Pieces([table.arrays[name][span] for table, span in spans])
        for name in ("keypoints", "descriptors")
        if name in tables[0].arrays
    }
    per_image |= join_previews([table.preview(row) for table, live in kept for row in np.flatnonzero(live).tolist()])
    own = {}
    if group[0].held:
        own[DESCRIPTORS] = writer.write(DESCRIPTORS, {"descriptors": per_feature.pop("descriptors")})
    starts = starts_of([span.stop - span.start for _, span in spans])
    own[FEATURES] = writer.write(FEATURES, {**per_image, **per_feature, "starts": starts})
    derived = []
    for model in snapshot.models.values():
        stored = [segment.part(model) for segment in group]
        reads = ENCODERS[model.name].reads if model.name in ENCODERS else None
        derivable = reads == Reads.UPDATES or (reads == Reads.DESCRIPTORS and tables[0].has_descriptors)
        if reads and (all(stored) or (any(stored) and derivable)):
            encoder = encoder_of(store.parts, model, options)
            parts = [
                store.read(part, thorough=True) if part else encoder.encode(table, workers)
                for part, table in zip(stored, tables, strict=True)
            ]
            derived.append((model, writer.write(model.name, encoder.merge(parts, keep), model)))
    with writer.commit() as files:
        merged = segments.add_segment(files.db, len(spans), own, derived)
        segments.move_images(files.db, per_image["keys"].tolist(), merged)
        segments.drop_segments(files.db, group)
