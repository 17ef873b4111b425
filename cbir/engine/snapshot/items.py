"""What the index holds under an id."""

from pathlib import Path

from cbir.engine.results import Item
from cbir.engine.snapshot.dates import as_time, taken_of
from cbir.store import Catalogue, Record


def item_of(catalogue: Catalogue, record: Record) -> Item:
    path, keys = Path(record.path) if record.path else None, tuple(sorted(catalogue.keys_of(record).values()))
    return Item(record.label, path, as_time(taken_of(record)), catalogue.metadata_of(record), keys)
