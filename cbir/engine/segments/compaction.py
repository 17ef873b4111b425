"""Compaction: rewriting segments, so that a search touches few and removed images leave the disk."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from cbir.declarations import Reads
from cbir.engine.snapshot import Snapshot
from cbir.errors import Error
from cbir.features import Extractor
from cbir.features.table import starts_of
from cbir.kernels import frozen
from cbir.options import BuildOptions
from cbir.ranking import ENCODERS, Encoder
from cbir.store import DESCRIPTORS, FEATURES, Changes, Model, Record, Segment, Store, Writer
from cbir.store.jpegs import JPEG_PARTS
from cbir.store.parts import PartFile, Pieces, read_part


@dataclass(frozen=True)
class CompactionParameters:
    """When segments are merged."""

    merge_factor: int = 4  # segments of like size that are merged into one
    max_features: int = 8192 * 2000  # in a segment that is merged no further; a merge holds their postings in memory
    max_images: int = 32_768  # likewise
    max_deleted_share: float = 0.2  # of a segment's rows, before it is rewritten


COMPACTION = CompactionParameters()


@lru_cache(4)
def encoder_of(parts: Path, model: Model, options: BuildOptions) -> Encoder:
    """Return a model's encoder. Its arrays are copied, as this cache must keep no file mapped."""
    arrays = {name: frozen(array.copy()) for name, array in read_part(parts, model.file, thorough=True).items()}
    return ENCODERS[model.name](arrays, Extractor(options).descriptor)


def full_size(options: BuildOptions) -> int:
    """Return the number of images in a segment that is merged no further."""
    return min(COMPACTION.max_images, COMPACTION.max_features // options.features)


def next_merge(candidates: Sequence[Segment], full: int, purge: bool, earlier: Container[int] | None) -> list[Segment]:
    """Choose segments to rewrite as one: any with many tombstones, or else several of like size (tiered merging).

    Given the ids of the `earlier` ones, it first chooses all the others, as a search pays for each segment.
    """
    tiers, factor, recent = defaultdict(list), COMPACTION.merge_factor, []
    for segment in candidates:
        if len(segment.dead) > COMPACTION.max_deleted_share * segment.size or (purge and segment.purge):
            return [segment]
        if segment.live < full:
            tiers[math.floor(math.log(full / (segment.live + 0.5), factor)), bool(segment.held)].append(segment)
            recent += [segment] if earlier is not None and segment.id not in earlier else []
    group = next((tier[:factor] for _, tier in sorted(tiers.items(), reverse=True) if len(tier) >= factor), [])
    group = recent if len(recent) > 1 else group
    return group[: sum(total < 2 * full for total in accumulate(segment.live for segment in group))]


def compact(writer: Writer, workers: int, purge: bool = False, earlier: Container[int] | None = None) -> None:
    """Merge segments until none is due. `purge` also rewrites each one that the user has removed something from."""
    full = full_size(BuildOptions(**writer.state.options))
    while group := next_merge(writer.state.segments, full, purge, earlier):
        with writer.commit() as changes:
            merge(writer, changes, group, workers)
        writer.collect_garbage()


def erase_pictures(writer: Writer, changes: Changes, workers: int) -> None:
    """Replace the parts that hold previews or thumbnails of deleted rows.

    Done in the commit that deletes the rows, it makes both happen or neither, even on a full disk.
    """
    store = writer.store
    for segment in (each for each in changes.state().segments if len(each.dead) != each.erased):
        holders = {kind: kind.holding_deleted(store.parts, segment) for kind in JPEG_PARTS}
        if any(segment.features in files for files in holders.values()):
            merge(writer, changes, [segment], workers)
            continue
        rewritten, alive = {}, segment.alive()
        for kind, files in holders.items():
            for file, first in files.items():
                arrays, name, kept = store.read(file, thorough=True), kind.part_name(first), alive[first:][: kind.rows]
                jpegs = [kind.jpeg_in(arrays, row) if live else b"" for row, live in enumerate(kept)]
                rewritten[name] = writer.write(name, kind.joined(jpegs, arrays))
        changes.replace_own(segment, rewritten)


def prune_rebuild(writer: Writer, workers: int) -> None:
    """Purge an unfinished rebuild of the images that have left the index since. If that fails, discard it."""
    if not writer.store.rebuilding.exists():
        return
    try:
        with Writer.locked(Store(writer.store.rebuilding)) as rebuild:
            if gone := _not_in(Snapshot(writer.store), Snapshot(rebuild.store)):
                with rebuild.commit() as changes:
                    changes.keep_out(gone)
                    changes.delete(gone)
            compact(rebuild, workers, purge=True)
    except Error:
        writer.discard_rebuild()


def _not_in(index: Snapshot, rebuild: Snapshot) -> list[Record]:
    positions = np.flatnonzero(~np.isin(rebuild.keys, index.keys[index.live]))
    return [entry.record for entry in rebuild.entries(positions).values()]


def merge(writer: Writer, changes: Changes, group: Sequence[Segment], workers: int) -> None:
    """Replace the segments of `group` by one that has their live rows."""
    if any(segment.live for segment in group):
        _add_merged(writer, changes, group, workers)
    changes.drop_segments(group)


def _add_merged(writer: Writer, changes: Changes, group: Sequence[Segment], workers: int) -> None:
    snapshot = Snapshot(writer.store, state=changes.state())
    # Checksums first: damage must not be copied into a file with a fresh one.
    places = [snapshot.state.segments.index(segment) for segment in group]
    for file in (file for segment in group for (_, model), file in segment.parts.items() if not model):
        writer.store.read(file, thorough=True)
    tables = list(map(snapshot.table, places))
    keep = [segment.alive() for segment in group]
    kept = list(zip(tables, keep, strict=True))
    rows = [(table, row) for table, live in kept for row in np.flatnonzero(live).tolist()]
    per_image = {
        name: np.concatenate([table.arrays[name][live] for table, live in kept])
        for name in ("keys", "hashes", "frames")
    }
    per_image["starts"] = starts_of(np.concatenate([np.diff(table.starts)[live] for table, live in kept]))
    per_feature = {
        name: Pieces([table.arrays[name][table.span(row)] for table, row in rows])
        for name in ("keypoints", "descriptors")
        if name in tables[0].arrays
    }
    if len({table.arrays["keypoints"].dtype for table in tables}) > 1:  # older keypoints keep all their bits
        per_feature["keypoints"] = Pieces([table.keypoints(row) for table, row in rows])
    positions = np.concatenate([snapshot.starts[at] + np.flatnonzero(snapshot.alive[at]) for at in places])
    own, derived = dict[str, PartFile](), {}
    for kind in JPEG_PARTS:
        jpegs = map(partial(snapshot.jpeg, kind), positions.tolist())
        own |= {name: writer.write(name, part) for name, part in kind.parts_of(jpegs, per_image)}
    if group[0].held:
        own[DESCRIPTORS] = writer.write(DESCRIPTORS, {"descriptors": per_feature.pop("descriptors")})
    own[FEATURES] = writer.write(FEATURES, {**per_image, **per_feature})
    for model in snapshot.state.models.values():
        stored, reads = [segment.part(model) for segment in group], model.declared.reads
        derivable = reads is Reads.EMBEDDER or (reads is Reads.DESCRIPTORS and tables[0].has_descriptors)
        if model.declared.merges and model.name in ENCODERS and (all(stored) or (any(stored) and derivable)):
            encoder = encoder_of(writer.store.parts, model, snapshot.options)
            parts = [
                writer.store.read(part, thorough=True) if part else encoder.encode(table, workers)
                for part, table in zip(stored, tables, strict=True)
            ]
            derived[model] = writer.write(model.name, encoder.merge(parts, keep), model)
    changes.move_images(per_image["keys"].tolist(), changes.add_segment(len(rows), own, derived))
