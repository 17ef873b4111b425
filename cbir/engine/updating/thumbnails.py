"""Making the thumbnails that indexed files lack: in an older index, after damage, or once they are switched on."""

from functools import partial

from cbir.engine.segments.upkeep import Upkeep
from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.pictures import THUMBNAIL_SIDE, as_thumbnail, reduced
from cbir.engine.snapshot.sheets import THUMBNAILS
from cbir.errors import ImageError
from cbir.parallel import stream


def fill_in_thumbnails(upkeep: Upkeep) -> None:
    """Those of files that are out of reach stay due."""
    writer, done, left = upkeep.writer, 0, False
    if not (writer.state.thumbnails_due and upkeep.options.thumbnails):
        return
    snapshot = Snapshot(upkeep.store)
    for at, segment in enumerate(snapshot.state.segments):
        for first in range(0, segment.size, THUMBNAILS.rows):
            positions = range(snapshot.starts[at] + first, snapshot.starts[at + 1])[: THUMBNAILS.rows]
            jpegs = list(stream(partial(_thumbnail, snapshot), positions, upkeep.workers))
            left |= None in jpegs
            if any(jpeg and not snapshot.jpeg(THUMBNAILS, each) for each, jpeg in zip(positions, jpegs, strict=True)):
                arrays = THUMBNAILS.joined([jpeg or b"" for jpeg in jpegs], snapshot.table(at).arrays, first)
                part = writer.write(name := THUMBNAILS.part_name(first), arrays)
                with writer.commit() as changes:
                    changes.replace_own(segment, {name: part})
            upkeep.report("Making thumbnails", done := done + len(positions), int(snapshot.starts[-1]))
    if not left:
        with writer.commit() as changes:
            changes.set_thumbnails_due(False)


def _thumbnail(snapshot: Snapshot, position: int) -> bytes | None:
    """Empty for a row that needs none, and None if it cannot be made now."""
    if (stored := snapshot.jpeg(THUMBNAILS, position)) or not (entry := snapshot.entries([position]).get(position)):
        return stored
    try:
        return as_thumbnail(reduced(entry.in_its_file(), THUMBNAIL_SIDE).pixels) if entry.record.name is None else b""
    except ImageError:
        return None
