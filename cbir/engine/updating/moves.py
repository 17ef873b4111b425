"""Recognising files and folders that have moved, by their content."""

import os
from collections import Counter
from collections.abc import Collection, Container, Mapping
from itertools import takewhile

from cbir.store import Record
from cbir.store.roots import is_within


def common_ending(old: str, new: str) -> int:
    """How many of their last names two paths share."""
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
    """Folders that are gone, each with where some of its files are now, and how many."""
    folders: Counter[tuple[str, str]] = Counter()
    for new, record in moves.items():
        for shared in range(1, 1 + common_ending(record.label, new)):
            folders[record.label.rsplit(os.sep, shared)[0], new.rsplit(os.sep, shared)[0]] += 1
    return Counter({(old, new): count for (old, new), count in folders.items() if not os.path.isdir(old)})


def carried(path: str, old: str, new: str) -> str | None:
    """Where `path` is, if it moved with the folder `old`."""
    return new + path[len(old) :] if is_within(path, old) else None


def where_it_went(folder: str, moved: Counter[tuple[str, str]], present: Collection[str]) -> str | None:
    """The new place of a missing folder: inside its moved parent, or else the folder that mostly holds its files."""
    for (old, new), count in moved.most_common():
        if not (there := carried(folder, old, new)) or not os.path.isdir(there):
            continue
        if old != folder or 2 * count >= sum(is_within(path, there) for path in present):
            return there
    return None
