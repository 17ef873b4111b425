"""Finding out what became of files and folders that have left their paths: moved, deleted, or on an unplugged drive."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile

from cbir.images.finding import Walk
from cbir.store import Catalogue, Record, Store
from cbir.store.roots import Kind, Root, is_within, lineage


def common_ending(old: str, new: str) -> int:
    """Return how many of their last names two paths share."""
    return sum(takewhile(bool, map(str.__eq__, reversed(old.split(os.sep)), reversed(new.split(os.sep)))))


def paired(candidates: Mapping[str, tuple[float, list[Record]]]) -> dict[str, Record]:
    """Give each record to at most one path: the least distant, and among equals the one with the most similar name."""
    pairs = [(path, record) for path, (_, records) in candidates.items() for record in records]
    pairs.sort(key=lambda pair: (candidates[pair[0]][0], -common_ending(pair[1].label, pair[0]), pair[1].removed))
    moves, taken = dict[str, Record](), set()
    for path, record in pairs:
        if path not in moves and record.id not in taken:
            moves[path] = record
            taken.add(record.id)
    return moves


def renumbered_folders(moves: Mapping[str, Record], before: Container[str], now: Container[str]) -> set[str]:
    """Return the folders in which a photo has taken another's name, or left its own to another.

    `before` has the paths that had a record, and `now` those that have new content.
    """
    moved = [(record.label, path) for path, record in moves.items() if record.path != path and not record.gone]
    return {os.path.dirname(path) for pair in moved for path in pair if path in before and path in now}


def moved_folders(moves: Mapping[str, Record]) -> Counter[tuple[str, str]]:
    """Count the files that have moved from each folder that is gone to each new one."""
    folders: Counter[tuple[str, str]] = Counter()
    for new, record in moves.items():
        for shared in range(1, 1 + common_ending(record.label, new)):
            folders[record.label.rsplit(os.sep, shared)[0], new.rsplit(os.sep, shared)[0]] += 1
    return Counter({(old, new): count for (old, new), count in folders.items() if not os.path.isdir(old)})


def carried(path: str, old: str, new: str) -> str | None:
    """Return where `path` is, if it moved with the folder `old`."""
    return new + path[len(old) :] if is_within(path, old) else None


def where_it_went(folder: str, moved: Counter[tuple[str, str]], present: Collection[str]) -> str | None:
    """Return the new place of a missing folder: inside its moved parent, or else the folder that mostly holds its
    files.
    """
    for (old, new), count in moved.most_common():
        if not (there := carried(folder, old, new)) or not os.path.isdir(there):
            continue
        if old != folder or 2 * count >= sum(is_within(path, there) for path in present):
            return there
    return None


def moved_and_edited(
    catalogue: Catalogue, moves: Mapping[str, Record], new_files: Container[str], dropped: Iterable[Record]
) -> dict[str, Record]:
    """Pair new files with the records of their names, in a folder of which most has moved."""
    taken, found = {*moves.values(), *dropped}, dict[str, Record]()
    for (old, new), count in moved_folders(moves).most_common():
        left = [record for record in catalogue.under([old]).values() if record not in taken]
        for record in left if len(left) <= count else ():
            if (path := carried(record.label, old, new) or "") in new_files and path not in found:
                found[path] = record
                taken.add(record)
    return found


def in_renamed_removed_folders(
    catalogue: Catalogue, new_files: Collection[str], taken: Container[Record]
) -> dict[str, Record]:
    """Pair new files with the removed records of their names, where the inode shows that it is the same folder."""
    found = dict[str | None, Record]()
    for root in catalogue.roots:
        if root.kind == Kind.REMOVED and not os.path.isdir(root.path):
            for folder in {folder for path in new_files for folder in lineage(os.path.dirname(path))}:
                if replace(root, path=folder).is_same_folder:
                    found |= {
                        carried(path, root.path, folder): each for path, each in catalogue.under([root.path]).items()
                    }
    return {path: found[path] for path in new_files if path in found and found[path] not in taken}


def kept_by_root(store: Store, vanished: Iterable[Record], moved: Mapping[int, str]) -> dict[str, list[Record]]:
    """Return the vanished files that may come back. `moved` has the new paths of other records, by their ids.

    A file counts as deleted if another that was there with it is still in its root. A stray image at a mount point was
    never there with the drive's files, even once it is indexed: that is what a record's `absent` remembers.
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
    """Return whether the very same folder now has at least as many other images."""
    return root.is_same_folder and len(list(islice(Walk().files(root.path), vanished))) == vanished
