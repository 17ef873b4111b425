"""The catalogue and named arrays on disk. Nothing here knows what the arrays mean, and no SQL stands elsewhere."""

from cbir.store.catalogue import Catalogue
from cbir.store.changes import Changes
from cbir.store.folder import Store
from cbir.store.records import DESCRIPTORS, FEATURES, Model, Origin, Record, Segment, Stamp, State
from cbir.store.writer import Writer

__all__ = [
    "DESCRIPTORS",
    "FEATURES",
    "Catalogue",
    "Changes",
    "Model",
    "Origin",
    "Record",
    "Segment",
    "Stamp",
    "State",
    "Store",
    "Writer",
]
