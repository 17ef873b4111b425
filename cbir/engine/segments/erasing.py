"""Taking the previews and thumbnails of removed and replaced entries off the disk."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from cbir.engine.segments.merging import merge
from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.sheets import PREVIEWS, SHEETS, Sheets
from cbir.store import Segment, Writer
from cbir.store.parts import PartFile, read_part


@lru_cache(8192)
def _filled_rows(folder: Path, file: PartFile, sheets: Sheets) -> np.ndarray:
    """A part never changes, and a server would otherwise read every one of a segment for each deletion."""
    return np.diff(read_part(folder, file)[sheets.starts]) > 0


def erase_pictures(writer: Writer, workers: int) -> None:
    for segment in writer.state.segments:
        if len(segment.dead) == segment.erased:
            continue
        if PREVIEWS.content in writer.store.read(segment.features):  # as format 2 had them
            merge(writer, [segment], Snapshot(writer.store), workers)
        elif rewritten := dict(part for sheets in SHEETS for part in _rewritten(writer, segment, sheets)):
            with writer.commit() as changes:
                changes.replace_own(segment, rewritten)


def _rewritten(writer: Writer, segment: Segment, sheets: Sheets) -> Iterator[tuple[str, PartFile]]:
    alive = segment.alive()
    for first, file in sheets.files(segment).items():
        kept = alive[first : first + sheets.rows]
        if not kept.all() and _filled_rows(writer.store.parts, file, sheets)[~kept].any():
            arrays, name = writer.store.read(file, thorough=True), sheets.part_name(first)
            jpegs = [sheets.jpeg_in(arrays, row) if live else b"" for row, live in enumerate(kept)]
            yield name, writer.write(name, sheets.joined(jpegs, arrays))
