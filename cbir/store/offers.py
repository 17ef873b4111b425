"""What a reader has derived, left in `parts/` for other readers and for the next writer. It takes no lock.

An offer is good for one generation of the catalogue. A writer adopts it as its first change, or else deletes it.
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


class Offer(NamedTuple):
    model: Model
    parts: dict[int, PartFile]  # by the segment's id


def leave_offer(folder: Path, generation: str, offer: Offer) -> None:
    content = json.dumps([row_of(offer.model), list(offer.parts.items())]).encode()
    with translated(folder), atomic_write(folder / f"{offer.model.name}-{generation}.offer") as temporary:
        temporary.write_bytes(content)


def offers_in(folder: Path, generation: str, name: str = "*") -> list[Offer]:
    """Those whose files are all there, and those that follow no other first."""
    found = []
    for path in folder.glob(f"{name}-{generation}.offer"):
        with suppress(OSError, ValueError, TypeError):  # it can be derived again
            model, parts = json.loads(path.read_bytes())
            offer = Offer(model_of(model), {segment: PartFile(*file) for segment, file in parts})
            if not any(fault_of(folder, file, thorough=False) for file in (offer.model.file, *offer.parts.values())):
                found.append(offer)
    return sorted(found, key=lambda offer: offer.model.follows)
