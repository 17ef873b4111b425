"""Parts that a reader has derived, left in `parts/` for other readers and for the next writer. It takes no lock.

A small JSON file names them, and is good for one commit. A writer commits them as its first change, or deletes them.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cbir.atomic import atomic_write
from cbir.store.catalogue import model_of, row_of
from cbir.store.failures import translated
from cbir.store.parts import PartFile, fault_of
from cbir.store.records import Model


class PendingParts(NamedTuple):
    model: Model
    parts: dict[int, PartFile]  # by the segment's id


def record_pending(folder: Path, generation: str, pending: PendingParts) -> None:
    """Record parts that a reader has written, for the commit named `generation`."""
    content = json.dumps([row_of(pending.model), list(pending.parts.items())]).encode()
    with translated(folder), atomic_write(folder / f"{pending.model.name}-{generation}.offer") as temporary:
        temporary.write_bytes(content)


def pending_parts(folder: Path, generation: str, name: str = "*") -> list[PendingParts]:
    """Return the pending parts of a commit whose files are all there. A model comes before those that read its part."""
    found = []
    for path in folder.glob(f"{name}-{generation}.offer"):
        with suppress(OSError, ValueError, TypeError):  # it can be derived again
            model, parts = json.loads(path.read_bytes())
            pending = PendingParts(model_of(model), {segment: PartFile(*file) for segment, file in parts})
            if not any(
                fault_of(folder, file, thorough=False) for file in (pending.model.file, *pending.parts.values())
            ):
                found.append(pending)
    return sorted(found, key=lambda pending: pending.model.follows)
