"""The SQLite catalogue: its schema, format version and settings."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from cbir.errors import IndexVersionError
from cbir.store.failures import damaged, translated

FORMAT_VERSION = 2  # only adds to version 1, so that is read and updated as it is
_APPLICATION_ID = int.from_bytes(b"cbir")
_BUSY_SECONDS = 60

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE roots (id INTEGER PRIMARY KEY, path BLOB NOT NULL, from_index BLOB, kind TEXT NOT NULL);
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    root INTEGER, path BLOB, name BLOB UNIQUE,
    size INTEGER NOT NULL, modified INTEGER NOT NULL, changed INTEGER NOT NULL, digest BLOB,
    removed INTEGER NOT NULL DEFAULT 0, problem BLOB, passing INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX files_by_path ON files (root, path);
CREATE INDEX files_by_content ON files (size, digest);
CREATE TABLE images (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    file INTEGER NOT NULL, page INTEGER, segment INTEGER NOT NULL, row INTEGER NOT NULL
);
CREATE INDEX images_by_file ON images (file);
CREATE TABLE segments (id INTEGER PRIMARY KEY AUTOINCREMENT, size INTEGER NOT NULL);
CREATE TABLE tombstones (segment INTEGER NOT NULL, row INTEGER NOT NULL, PRIMARY KEY (segment, row)) WITHOUT ROWID;
CREATE TABLE models (
    file TEXT PRIMARY KEY, size INTEGER NOT NULL, checksum TEXT NOT NULL,
    name TEXT NOT NULL, images INTEGER NOT NULL, last_key INTEGER NOT NULL, active INTEGER NOT NULL
);
CREATE TABLE parts (
    file TEXT PRIMARY KEY, size INTEGER NOT NULL, checksum TEXT NOT NULL,
    name TEXT NOT NULL, segment INTEGER NOT NULL, model TEXT NOT NULL, UNIQUE (segment, name, model)
);
CREATE TRIGGER file_deleted AFTER DELETE ON files BEGIN DELETE FROM images WHERE file = old.id; END;
CREATE TRIGGER image_deleted AFTER DELETE ON images BEGIN INSERT INTO tombstones VALUES (old.segment, old.row); END;
CREATE TRIGGER model_deleted AFTER DELETE ON models BEGIN DELETE FROM parts WHERE model = old.file; END;
CREATE TRIGGER segment_deleted AFTER DELETE ON segments BEGIN
    DELETE FROM parts WHERE segment = old.id;
    DELETE FROM tombstones WHERE segment = old.id;
END;
"""


def empty_catalogue(settings: dict[str, Any]) -> bytes:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.executescript(_SCHEMA)
        for name, value in settings.items():
            put_setting(db, name, value)
        return db.serialize()


@contextmanager
def transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """One consistent look at the catalogue, or one change that happens whole or not at all.

    The journal is SQLite's default rollback journal: WAL works neither read-only nor on a network share.
    """
    with (
        translated(path),
        closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", _BUSY_SECONDS, isolation_level=None, uri=True)) as db,
    ):
        if write:
            db.execute("PRAGMA synchronous = EXTRA")  # files are deleted on the strength of a commit
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID or version < 1:
            raise damaged(path, "is not a cbir catalogue")
        if version > FORMAT_VERSION:
            raise IndexVersionError(
                f"{path.parent} is in the newer format version {version}, and this cbir reads up to"
                f" {FORMAT_VERSION}; upgrade cbir"
            )
        yield db
        db.execute("COMMIT")


def setting(db: sqlite3.Connection, name: str, optional: bool = False) -> Any:
    row = db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    try:
        return None if optional and not row else json.loads(row[0])
    except (TypeError, ValueError) as error:
        raise sqlite3.DatabaseError(f"its setting {name!r} is lost") from error


def put_setting(db: sqlite3.Connection, name: str, value: Any) -> None:
    db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))
