"""The catalogue and named arrays on disk. Nothing here knows what the arrays mean."""

from cbir.store.folder import Store
from cbir.store.segments import DESCRIPTORS, FEATURES, Model, Segment, Snapshot
from cbir.store.writer import Writer

__all__ = ["DESCRIPTORS", "FEATURES", "Model", "Segment", "Snapshot", "Store", "Writer"]
