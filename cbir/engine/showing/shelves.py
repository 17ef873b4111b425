"""A snapshot's images as a file manager has them: in natural order, and in folders."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cbir.engine.snapshot import Snapshot
from cbir.store.roots import is_within, lineage
from cbir.text import composed

_NUMBER = re.compile(r"\d+")


class Folder(NamedTuple):
    path: str
    name: str  # from the one before it, or from the one that holds it
    images: int  # at any depth


class Surroundings(NamedTuple):
    top: str  # the folder that holds everything, or empty
    above: list[Folder]  # the way from there down to a path
    inside: list[Folder]


def natural(name: str) -> str:
    """Sorts without regard to case, numbers by their value, and a folder's content together.

    >>> sorted(["b10.jpg", "B9.jpg", "b 1.jpg", "a.jpg"], key=natural)
    ['a.jpg', 'b 1.jpg', 'B9.jpg', 'b10.jpg']
    """
    return _NUMBER.sub(lambda number: number[0].zfill(20), composed(name).casefold()).replace(os.sep, "\0")


class Shelves:
    def __init__(self, snapshot: Snapshot) -> None:
        labels: dict[int, str] = {}  # by key
        with snapshot.store.reading() as catalogue:
            for root in catalogue.roots:
                keys, paths = catalogue.select.paths_in(root)
                labels |= {key: os.path.join(root.path, path) for key, path in zip(keys.tolist(), paths, strict=True)}
            folders = {key: os.path.dirname(path) for key, path in labels.items()}
            keys, names = catalogue.select.names()
        labels |= zip(keys.tolist(), names, strict=True)
        all_keys = snapshot.keys.tolist()
        # A file's pages and frames get their keys in order.
        order = [(natural(label := labels.get(key, "")), label, key) for key in all_keys]
        self._order = np.array(sorted(range(len(order)), key=order.__getitem__), int)
        self._folders, self._folder_of = np.unique(
            np.array([folders.get(key, "") for key in all_keys], object), return_inverse=True
        )

    def in_order(self, mask: np.ndarray) -> np.ndarray:
        """The positions that it has."""
        return self._order[mask[self._order]]

    def around(self, path: str | None, mask: np.ndarray) -> Surroundings:
        counts, inner = Counter[str](), defaultdict[str, set[str]](set)
        own_counts = np.bincount(self._folder_of[mask], minlength=len(self._folders)).tolist()
        for folder, count in zip(self._folders, own_counts, strict=True):
            for above in lineage(folder) if folder and count else ():
                counts[above] += count
                inner[parent if (parent := os.path.dirname(above)) != above else ""].add(above)

        def innermost(folder: str) -> str:
            """Folders that hold nothing but one other are passed through."""
            whole = (each for each in inner[folder] if counts[each] == counts[folder])
            return next(map(innermost, whole), folder)

        def listed(folders: Iterable[str], parent: str) -> list[Folder]:
            found = (Folder(each, each.removeprefix(parent).lstrip(os.sep), counts[each]) for each in folders)
            return sorted(found, key=lambda folder: natural(folder.name))

        counts[""] = sum(counts[drive] for drive in inner[""])
        way, here = list[Folder](), (top := innermost(""))
        while below := [each for each in map(innermost, inner[here]) if path and is_within(path, each)]:
            way, here = [*way, *listed(below, here)], below[0]
        if path and not is_within(here, path):  # a file, or a folder without images
            return Surroundings(top, [*way, *listed([path], here if is_within(path, here) else "")], [])
        return Surroundings(top, way, listed(map(innermost, inner[here]), here))
