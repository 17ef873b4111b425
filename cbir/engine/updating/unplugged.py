"""Telling files that were deleted from files on a drive that is not there."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice

from cbir.images.finding import Walk
from cbir.store import Record, Store
from cbir.store.roots import Root, is_within


def kept_by_root(store: Store, vanished: Iterable[Record], moved: Mapping[int, str]) -> dict[str, list[Record]]:
    """The vanished files that may come back. `moved` has the new paths of other records, by their ids.

    A file counts as deleted if another that was there with it is still in its root. A stray image at a mount point
    was never there with the drive's files, even once it is indexed: that is what a record's `absent` remembers.
    """
    groups, kept = defaultdict[tuple[Root, bool], list[Record]](list), defaultdict[str, list[Record]](list)
    with store.reading() as catalogue:
        for record in vanished:
            groups[catalogue.roots.around(os.path.dirname(record.label))[0], record.absent].append(record)
        neighbours = {root: catalogue.under([root.path]).values() for root, _ in groups}
    for (root, absent), records in groups.items():
        companions = (record for record in neighbours[root] if record.absent == absent)
        if not any(_is_in(root, record, moved) for record in companions) and not _was_refilled(root, len(records)):
            kept[root.path] += records
    return kept


def _is_in(root: Root, record: Record, moved: Mapping[int, str]) -> bool:
    with suppress(OSError):
        path = moved.get(record.id, record.label)
        return is_within(path, root.path) and os.path.getsize(path) == record.stamp.size
    return False


def _was_refilled(root: Root, vanished: int) -> bool:
    """Whether the very same folder now has at least as many other images."""
    return root.is_same_folder and len(list(islice(Walk().files(root.path), vanished))) == vanished
