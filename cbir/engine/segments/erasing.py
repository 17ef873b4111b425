"""Taking the previews of removed and replaced entries off the disk."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path

import numpy as np

from cbir.engine.segments.merging import merge
from cbir.engine.snapshot import Snapshot, previews
from cbir.store import Writer
from cbir.store.parts import PartFile, read_part


@lru_cache(8192)
def _rows_with_preview(folder: Path, file: PartFile) -> bytes:
    """A part never changes, and a server would otherwise read every one of a segment for each deletion."""
    return bytes(np.flatnonzero(np.diff(read_part(folder, file)["preview_starts"])).tolist())


def erase_previews(writer: Writer, workers: int) -> None:
    for segment in writer.state.segments:
        if len(segment.dead) == segment.erased:
            continue
        if "previews" in writer.store.read(segment.features):  # as format 2 had them
            merge(writer, [segment], Snapshot(writer.store), workers)
            continue
        dead, rewritten = defaultdict(set), {}
        for row in segment.dead:
            dead[previews.part_name(row)].add(row % previews.ROWS)
        for name, rows in dead.items():
            file = segment.parts.get((name, ""))
            if file and not rows.isdisjoint(_rows_with_preview(writer.store.parts, file)):
                arrays = writer.store.read(file, thorough=True)
                kept = [b"" if row in rows else previews.preview_in(arrays, row) for row in range(len(arrays["keys"]))]
                rewritten[name] = writer.write(name, previews.joined(kept, arrays["keys"], arrays["frames"]))
        if rewritten:
            with writer.commit() as changes:
                changes.replace_own(segment, rewritten)
