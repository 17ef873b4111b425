"""Filling in what indexed files lack, as in an older index or after damage: capture times, hashes and thumbnails."""

import os
from collections.abc import Sequence
from functools import partial

from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.entries import taken_of
from cbir.engine.snapshot.pictures import THUMBNAIL_SIDE, as_thumbnail
from cbir.engine.updating.perceptual import perceptual_hash, small_picture, thumbnails_of
from cbir.errors import ImageError
from cbir.parallel import stream
from cbir.store import Record, Store
from cbir.store.jpegs import THUMBNAILS

_FILES_PER_COMMIT = 8192


def fill_in_records(maintenance: Maintenance) -> None:
    """Record the capture times and perceptual hashes that an earlier cbir did not."""
    with maintenance.store.reading() as catalogue:
        lacking = list(dict.fromkeys([*catalogue.undated(), *(unhashed := dict.fromkeys(catalogue.unhashed()))]))
    for first in range(0, len(lacking), _FILES_PER_COMMIT):
        some = lacking[first : first + _FILES_PER_COMMIT]
        undated = [record for record in some if record.taken is None and not record.removed]
        read = zip(undated, stream(taken_of, undated, maintenance.workers), strict=True)
        times = {record.id: taken for record, taken in read if taken is not None}
        hashes = phashes_of(maintenance.store, [record for record in some if record in unhashed], maintenance.workers)
        if times or hashes:
            with maintenance.writer.commit() as changes:
                changes.note_taken(times)
                changes.note_phashes(hashes)
            maintenance.report("Reading older files", first + len(some), len(lacking))


def phashes_of(store: Store, records: Sequence[Record], workers: int) -> dict[int, bytes]:
    """Return the records' perceptual hashes by their ids, from their thumbnails or else from their unchanged files."""
    if not records:
        return {}
    thumbnails = thumbnails_of(store, records)

    def phash(record: Record) -> bytes:
        pixels = small_picture(thumbnails.get(record.id) or record.label)
        return b"" if pixels is None else perceptual_hash(pixels)

    readable = [record for record in records if record.id in thumbnails or _is_in_place(record)]
    return dict(zip((record.id for record in readable), stream(phash, readable, workers), strict=True))


def _is_in_place(record: Record) -> bool:
    return os.path.isfile(record.label) and os.path.getsize(record.label) == record.stamp.size


def fill_in_thumbnails(maintenance: Maintenance) -> None:
    """Make the thumbnails that are due. Those of files that are out of reach stay due."""
    writer, done, left = maintenance.writer, 0, False
    if not (writer.state.thumbnails_due and maintenance.options.thumbnails):
        return
    snapshot = Snapshot(maintenance.store)
    for at, segment in enumerate(snapshot.state.segments):
        for first in range(0, segment.size, THUMBNAILS.rows):
            positions = range(snapshot.starts[at] + first, snapshot.starts[at + 1])[: THUMBNAILS.rows]
            jpegs = list(stream(partial(_thumbnail, snapshot), positions, maintenance.workers))
            left |= None in jpegs
            if any(jpeg and not snapshot.jpeg(THUMBNAILS, each) for each, jpeg in zip(positions, jpegs, strict=True)):
                arrays = THUMBNAILS.joined([jpeg or b"" for jpeg in jpegs], snapshot.table(at).arrays, first)
                part = writer.write(name := THUMBNAILS.part_name(first), arrays)
                with writer.commit() as changes:
                    changes.replace_own(segment, {name: part})
            maintenance.report("Making thumbnails", done := done + len(positions), int(snapshot.starts[-1]))
    if not left:
        with writer.commit() as changes:
            changes.set_thumbnails_due(False)


def _thumbnail(snapshot: Snapshot, position: int) -> bytes | None:
    """Return empty bytes for a row that needs no thumbnail, and None if it cannot be made now."""
    if (stored := snapshot.jpeg(THUMBNAILS, position)) or not (entry := snapshot.entries([position]).get(position)):
        return stored
    try:
        return as_thumbnail(snapshot.picture(entry, THUMBNAIL_SIDE).pixels)
    except ImageError:
        return None
