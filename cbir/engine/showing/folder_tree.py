"""A snapshot's images as a file manager has them: in natural order, and in folders."""

import os
import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from cbir.engine.segments.parts import Parts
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
    """Return a sort key that ignores case, orders numbers by value, and keeps a folder's content together.

    >>> sorted(["b10.jpg", "B9.jpg", "b 1.jpg", "a.jpg"], key=natural)
    ['a.jpg', 'b 1.jpg', 'B9.jpg', 'b10.jpg']
    """
    return _NUMBER.sub(lambda number: number[0].zfill(20), composed(name).casefold()).replace(os.sep, "\0")


def labels_of(snapshot: Snapshot) -> tuple[list[str], list[str]]:
    """Return each position's path or id, and its folder, which is empty for an id."""
    labels: dict[int, str] = {}  # by key
    with snapshot.store.reading() as catalogue:
        for root in catalogue.roots:
            keys, paths = catalogue.select.paths_in(root)
            labels |= {key: os.path.join(root.path, path) for key, path in zip(keys.tolist(), paths, strict=True)}
        folders = {key: os.path.dirname(path) for key, path in labels.items()}
        keys, names = catalogue.select.names()
    labels |= zip(keys.tolist(), names, strict=True)
    all_keys = snapshot.keys.tolist()
    return [labels.get(key, "") for key in all_keys], [folders.get(key, "") for key in all_keys]


class FolderTree:
    def __init__(self, snapshot: Snapshot, previous: "FolderTree | None" = None) -> None:
        """Only what has been added or renamed since `previous` is sorted."""
        self._keys, (labels, folders) = snapshot.keys.copy(), labels_of(snapshot)
        self._order = self._sorted(labels, previous)
        numbers = defaultdict[str, int](count().__next__)
        self._folder_of = np.array([numbers[folder] for folder in folders], int)
        self._folders = list(numbers)
        self._totals, self._inner = self._counts(snapshot.live), defaultdict[str, list[str]](list)
        for folder in filter(None, self._totals):
            self._inner[parent if (parent := os.path.dirname(folder)) != folder else ""].append(folder)

    def _sorted(self, labels: list[str], previous: "FolderTree | None") -> np.ndarray:
        """Return the positions in natural order."""

        def rank(position: int) -> tuple[str, str, int]:  # a file's pages and frames get their keys in order
            return natural(labels[position]), labels[position], int(self._keys[position])

        self._hashes: np.ndarray = np.fromiter(map(hash, labels), np.int64, len(labels))
        kept = np.empty(0, int)
        if previous:
            _, before, now = np.intersect1d(previous._keys[previous._order], self._keys, return_indices=True)
            same = previous._hashes[previous._order[before]] == self._hashes[now]
            kept = now[same][np.argsort(before[same])]
        if (len(labels) - len(kept)) * len(kept).bit_length() > len(kept):  # more work than sorting all
            kept = kept[:0]
        added = sorted(np.setdiff1d(np.arange(len(labels)), kept, assume_unique=True).tolist(), key=rank)
        places = [bisect(kept, rank(position), key=rank) for position in added] if len(kept) else [0] * len(added)
        return np.insert(kept, np.array(places, int), added)

    def in_order(self, mask: np.ndarray) -> np.ndarray:
        """Return the positions in the mask, in natural order."""
        return self._order[mask[self._order]]

    def around(self, path: str | None, mask: np.ndarray) -> Surroundings:
        """Return the folders above and inside one folder. `mask` affects only their counts."""
        counts = self._counts(mask)

        def listed(folders: Iterable[str], parent: str) -> list[Folder]:
            found = (Folder(each, each.removeprefix(parent).lstrip(os.sep), counts[each]) for each in folders)
            return sorted(found, key=lambda folder: natural(folder.name))

        way, here = list[Folder](), (top := self._innermost(""))
        while below := [each for each in self._inside(here) if path and is_within(path, each)]:
            way, here = [*way, *listed(below, here)], below[0]
        if path and not is_within(here, path):  # a file, or a folder without images
            return Surroundings(top, [*way, *listed([path], here if is_within(path, here) else "")], [])
        return Surroundings(top, way, listed(self._inside(here), here))

    def _counts(self, mask: np.ndarray) -> Counter[str]:
        """Count the images in each folder, at any depth. The folder with the empty name holds the drives."""
        counts, own = Counter[str](), np.bincount(self._folder_of[mask], minlength=len(self._folders)).tolist()
        for folder, images in zip(self._folders, own, strict=True):
            counts.update(dict.fromkeys([*lineage(folder), ""] if folder and images else (), images))
        return counts

    def _inside(self, folder: str) -> list[str]:
        return list(map(self._innermost, self._inner.get(folder, ())))

    def _innermost(self, folder: str) -> str:
        """Descend through folders that hold nothing but one other folder."""
        whole = (each for each in self._inner.get(folder, ()) if self._totals[each] == self._totals[folder])
        return next(map(self._innermost, whole), folder)


def tree_of(parts: Parts, previous: FolderTree | None = None) -> FolderTree:
    """Return the tree of a commit, which is made once."""
    return parts.once(FolderTree, lambda: FolderTree(parts.snapshot, previous))
