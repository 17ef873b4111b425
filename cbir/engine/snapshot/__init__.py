"""A read-only view of one commit: entries, their pictures and their parts. It never takes the writer's lock."""

from cbir.engine.snapshot.entries import Entry
from cbir.engine.snapshot.snapshot import Snapshot

__all__ = ["Entry", "Snapshot"]
