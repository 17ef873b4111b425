"""Taking images out of an index, and following folders that have moved."""

import os
from collections.abc import Iterable

from cbir.engine.snapshot.identity import records_of_image
from cbir.engine.updating.update import PathLike, absolute
from cbir.errors import InputError
from cbir.store import Changes, Record, Writer
from cbir.store.roots import Kind, is_within


def remove(writer: Writer, targets: Iterable[PathLike]) -> None:
    """Remove ids, files and folders: all of them or, if one is unknown, none."""
    with writer.commit() as changes:
        found = [(target, _matches(changes, target)) for target in targets]
        for target, records in found:
            if not records and not changes.roots.at(absolute(target)):
                raise InputError(f"{target} is not in the index; nothing was removed")
        for target, records in found:
            if any(record.name is not None for record in records):
                changes.delete(records)
            elif len(records) == 1 and not is_within(os.path.dirname(records[0].label), absolute(target)):
                changes.keep_out(records[0])
            else:
                changes.delete(records)
                _remove_folder(changes, absolute(target))


def _matches(changes: Changes, target: PathLike) -> list[Record]:
    if named := changes.named(str(target)):
        return [named]
    path = absolute(target)
    return list(changes.under([path]).values()) or records_of_image(changes, path)[:1]


def _remove_folder(changes: Changes, folder: str) -> None:
    for root in changes.roots:
        if is_within(root.path, folder):
            changes.roots.forget(root)
    if changes.roots.standing(folder) == Kind.WATCHED:
        changes.roots.put(folder, Kind.REMOVED)


def relocate(writer: Writer, old: PathLike, new: PathLike) -> None:
    """Point the recorded folders at or below `old` to `new`."""
    old, new = absolute(old), absolute(new)
    if not os.path.isdir(new):
        raise InputError(f"cannot relocate to {new}: it is not a folder")
    with writer.commit() as changes:
        moving = [root for root in changes.roots if is_within(root.path, old)]
        # Nothing under `old` and something under `new` is the same command run again.
        if not moving and not any(is_within(root.path, new) for root in changes.roots):
            recorded = ", ".join(root.path for root in list(changes.roots)[:5]) or "none"
            raise InputError(f"no recorded folder is at or below {old}; the recorded folders are: {recorded}")
        indexed_there = changes.under([new])
        records = changes.under([old]).values() if moving else ()
        moved = {os.path.join(new, os.path.relpath(record.label, old)) for record in records}
        changes.delete(record for path, record in indexed_there.items() if path in moved and not is_within(path, old))
        # In an order that never moves a root onto one that has yet to move.
        for root in sorted(moving, key=lambda root: len(root.path), reverse=len(new) > len(old)):
            changes.roots.move(root, os.path.normpath(os.path.join(new, os.path.relpath(root.path, old))))
