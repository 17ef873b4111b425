"""The folders that stored paths are relative to."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from cbir.store.connection import put_setting, setting

_FILES_TO_COMPARE = 16


class Kind(StrEnum):
    WATCHED = "watched"  # searched for new files at each update
    ANCHOR = "anchor"  # the folder of a single file, or a mount inside a watched folder: it can go missing on its own
    REMOVED = "removed"  # left out of the watched folder around it


@dataclass(frozen=True)
class Root:
    """A recorded folder."""

    id: int
    path: str
    kind: Kind
    inode: int | None = None  # of the folder when it was recorded

    @property
    def is_same_folder(self) -> bool:
        return self.inode is not None and self.inode == _inode_of(self.path)


def _inode_of(folder: str) -> int | None:
    """Return a folder's inode, or None for the top of a drive, whose number is the same on any other of its kind."""
    with suppress(OSError):
        return None if os.path.ismount(os.path.realpath(folder)) else os.stat(folder).st_ino % 2**63 or None
    return None


def lineage(path: str) -> Iterator[str]:
    """Yield `path`, then each folder above it."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def encode_path(relative: str) -> bytes:
    return os.fsencode(relative.replace(os.sep, "/"))


def decode_path(stored: bytes) -> str:
    return os.fsdecode(stored).replace("/", os.sep)


class Roots:
    """The roots where they are now: if the index has moved, those that moved with it are found beside it."""

    def __init__(self, db: sqlite3.Connection, index: Path) -> None:
        self._db, self._index = db, os.path.realpath(index)
        self.index_moved = setting(db, "location") != self._index
        self.by_id: dict[int, Root] = {}
        for number, path, from_index, kind, inode in db.execute("SELECT * FROM roots ORDER BY id").fetchall():
            path = decode_path(path)  # one from another system gets a drive on Windows, as any path that is asked for
            root = Root(number, os.path.abspath(path) if path.startswith(os.sep) else path, Kind(kind), inode)
            if self.index_moved and from_index is not None:
                beside = replace(root, path=os.path.normpath(os.path.join(self._index, decode_path(from_index))))
                root = beside if _came_along(db, beside, root.path) else root
            self.by_id[number] = root
        self._by_path = {root.path: root for root in self.by_id.values()}

    def __iter__(self) -> Iterator[Root]:
        return iter(list(self.by_id.values()))

    def at(self, path: str) -> Root | None:
        return self._by_path.get(path)

    def around(self, path: str) -> list[Root]:
        """Return the roots at or above `path`, innermost first."""
        return [self._by_path[folder] for folder in lineage(path) if folder in self._by_path]

    def of_kind(self, kind: Kind) -> list[str]:
        return [root.path for root in self if root.kind == kind]

    def standing(self, path: str) -> Kind | None:
        """Return whether `path` lies in a watched folder, in a removed one, or in neither."""
        return next((root.kind for root in self.around(path) if root.kind != Kind.ANCHOR), None)

    def put(self, path: str, kind: Kind) -> Root:
        known = self.at(path)
        return self._save(Root(known.id if known else max(self.by_id, default=0) + 1, path, kind))

    def move(self, root: Root, path: str) -> None:
        """Give a root a new path, absorbing any root that is already there."""
        self._by_path.pop(root.path, None)
        if there := self.at(path):
            self._db.execute("UPDATE files SET root = ? WHERE root = ?", (root.id, there.id))
            self.forget(there)
        self._save(replace(root, path=path, kind=there.kind if there and root.kind == Kind.ANCHOR else root.kind))

    def forget(self, root: Root) -> None:
        """Delete a root with its files. Entries under an id of their own stay, without a path."""
        self._db.execute("DELETE FROM files WHERE root = ? AND name IS NULL", (root.id,))
        self._db.execute("UPDATE files SET root = NULL, path = NULL WHERE root = ?", (root.id,))
        self._db.execute("DELETE FROM roots WHERE id = ?", (root.id,))
        del self.by_id[root.id]
        self._by_path.pop(root.path, None)

    def record_move(self) -> None:
        for root in self:
            self._save(root)
        put_setting(self._db, "location", self._index)

    def _save(self, root: Root) -> Root:
        try:
            from_index = encode_path(os.path.relpath(os.path.realpath(root.path), self._index))
        except ValueError:  # another Windows drive
            from_index = None
        root = replace(root, inode=_inode_of(root.path))
        row = (root.id, encode_path(root.path), from_index, root.kind.value, root.inode)
        self._db.execute("INSERT OR REPLACE INTO roots VALUES (?, ?, ?, ?, ?)", row)
        self.by_id[root.id] = self._by_path[root.path] = root
        return root


def _came_along(db: sqlite3.Connection, root: Root, old_path: str) -> bool:
    """Return whether the folder beside the index is this root, and not a stranger of the same name."""
    if not os.path.isdir(root.path) or os.path.realpath(old_path) == root.path:
        return False
    query = "SELECT path, size FROM files WHERE root = ? AND digest IS NOT NULL AND NOT gone ORDER BY digest LIMIT ?"
    sample = db.execute(query, (root.id, _FILES_TO_COMPARE)).fetchall()
    if not sample:
        return os.path.basename(root.path) == os.path.basename(old_path)

    def present(folder: str) -> int:
        files = ((os.path.join(folder, decode_path(path)), size) for path, size in sample)
        return sum(os.path.isfile(path) and os.path.getsize(path) == size for path, size in files)

    return present(root.path) >= max(1, present(old_path) / 2)
