"""The catalogue's record of source files and of entries given under an id of their own."""

import os
import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

from cbir.store.roots import Kind, Roots, decode_path, encode_path, lineage


class Stamp(NamedTuple):
    """Shows, without reading a file, that it may have changed. Tools can keep `modified`, but not `changed`."""

    size: int = 0
    modified: int = 0
    changed: int = 0

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_mtime_ns % 2**63, status.st_ctime_ns % 2**63)


class Record(NamedTuple):
    id: int
    path: str | None
    name: str | None  # the id that the user gave
    stamp: Stamp
    digest: bytes | None
    removed: bool  # by the user, so it stays out
    problem: str | None  # why it, or one of its pages, was skipped
    passing: bool  # the problem may pass, so the next update tries again

    @property
    def label(self) -> str:
        return (self.path or "") if self.name is None else self.name


def _text(value: str | None) -> bytes | None:
    return None if value is None else value.encode(errors="surrogatepass")


class Files:
    """Reads and changes records inside one transaction."""

    def __init__(self, db: sqlite3.Connection, roots: Roots) -> None:
        self.db, self.roots = db, roots

    def _record(self, row: Iterable[Any]) -> Record:
        number, root, path, name, size, modified, changed, digest, removed, problem, passing = row
        path = None if root is None else os.path.join(self.roots.by_id[root].path, decode_path(path))
        name, problem = (None if text is None else text.decode(errors="surrogatepass") for text in (name, problem))
        return Record(number, path, name, Stamp(size, modified, changed), digest, bool(removed), problem, bool(passing))

    def _select(self, condition: str, *values: object) -> list[Record]:
        return [self._record(row) for row in self.db.execute(f"SELECT * FROM files WHERE {condition}", values)]

    def under(self, paths: Iterable[str] | None) -> dict[str, Record]:
        """The plain files at or below `paths`, or all of them, by path."""
        if paths is None:
            return {record.label: record for record in self._select("name IS NULL")}
        scope, records = set(paths), []
        for root in self.roots:
            if not scope.isdisjoint(lineage(root.path)):
                records += self._select("name IS NULL AND root = ?", root.id)
        for path in scope:
            for root in self.roots.around(path):
                if root.path != path:
                    start = encode_path(os.path.relpath(path, root.path))
                    records += self._select("+name IS NULL AND root = ? AND path = ?", root.id, start)
                    below = "+name IS NULL AND root = ? AND path > ? AND path < ?"
                    records += self._select(below, root.id, start + b"/", start + b"0")  # "0" follows "/"
        return {record.label: record for record in records}

    def named(self, name: str) -> Record | None:
        return next(iter(self._select("name = ?", _text(name))), None)

    def has_size(self, size: int) -> bool:
        return bool(self.db.execute("SELECT 1 FROM files WHERE size = ? AND digest IS NOT NULL", (size,)).fetchone())

    def with_content(self, size: int, digest: bytes) -> list[Record]:
        return self._select("size = ? AND digest = ? ORDER BY id", size, digest)

    def skipped(self) -> list[Record]:
        return self._select("problem IS NOT NULL AND NOT removed")

    def in_segment(self, segment: int) -> list[Record]:
        return self._select("id IN (SELECT file FROM images WHERE segment = ?)", segment)

    def keys_of(self, record: Record) -> list[int]:
        return [key for (key,) in self.db.execute("SELECT key FROM images WHERE file = ?", (record.id,))]

    def key_of(self, record: Record, page: int | None) -> int | None:
        row = self.db.execute("SELECT key FROM images WHERE file = ? AND page IS ?", (record.id, page)).fetchone()
        return row and row[0]

    def keys_in_order(self, first: int, count: int) -> list[int]:
        query = "SELECT key FROM files JOIN images ON file = id ORDER BY root, path, name, page LIMIT ? OFFSET ?"
        return [key for (key,) in self.db.execute(query, (count, first))]

    def places(self) -> int:
        """A hash of where all the files are."""
        return hash((tuple(self.roots), *map(hash, self.db.execute("SELECT root, path FROM files"))))

    def image(self, key: int) -> tuple[Record, int | None] | None:
        """An image's record and page, unless it has been removed."""
        row = self.db.execute(
            "SELECT page, files.* FROM images JOIN files ON file = id WHERE key = ?", (key,)
        ).fetchone()
        return None if row is None else (self._record(row[1:]), row[0])

    def _place(self, path: str | None) -> tuple[int | None, bytes | None]:
        if path is None:
            return None, None
        folder = os.path.dirname(path)
        root = next(iter(self.roots.around(folder)), None) or self.roots.put(self.db, folder, Kind.ANCHOR)
        return root.id, encode_path(os.path.relpath(path, root.path))

    def insert(self, path: str | None, name: str | None, stamp: Stamp, digest: bytes | None) -> int:
        columns = "root, path, name, size, modified, changed, digest"
        values = (*self._place(path), _text(name), *stamp, digest)
        return self.db.execute(f"INSERT INTO files ({columns}) VALUES (?,?,?,?,?,?,?) RETURNING id", values).fetchone()[
            0
        ]

    def follow(self, record: Record, path: str, stamp: Stamp, digest: bytes | None) -> None:
        """Note where a file is now, keeping its images."""
        columns = "root = ?, path = ?, size = ?, modified = ?, changed = ?, digest = ?"
        self.db.execute(f"UPDATE files SET {columns} WHERE id = ?", (*self._place(path), *stamp, digest, record.id))

    def note_problem(self, file: int, problem: str, passing: bool) -> None:
        self.db.execute("UPDATE files SET problem = ?, passing = ? WHERE id = ?", (_text(problem), passing, file))

    def delete(self, records: Iterable[Record]) -> None:
        self.db.executemany("DELETE FROM files WHERE id = ?", ((record.id,) for record in records))

    def drop_images(self, record: Record) -> None:
        self.db.execute("DELETE FROM images WHERE file = ?", (record.id,))

    def keep_out(self, record: Record) -> None:
        self.drop_images(record)
        self.db.execute("UPDATE files SET removed = 1, problem = NULL, passing = 0 WHERE id = ?", (record.id,))
