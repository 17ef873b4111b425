"""Opening the catalogue's file."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from cbir.errors import IndexVersionError
from cbir.store.failures import damaged, translated
from cbir.store.schema import APPLICATION_ID, FORMAT_VERSION, version_of

_BUSY_SECONDS = 60


def uri_of(path: PurePath) -> str:
    """Return SQLite's URI for a file. `Path.as_uri` makes a UNC path's server the authority, which must be empty."""
    return f"file:///{quote(os.fsencode(path.as_posix()), '/:').removeprefix('/')}?mode=rw"


def connected(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(uri_of(path), timeout=_BUSY_SECONDS, isolation_level=None, uri=True))


@contextmanager
def transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield a connection that sees one commit or, with `write`, makes one that happens whole or not at all.

    The journal is SQLite's default rollback journal, as WAL works neither read-only nor on a network share.
    """
    with translated(path), connected(path) as db:
        if write:
            db.execute("PRAGMA synchronous = EXTRA")  # files are deleted on the strength of a commit
            db.execute("PRAGMA recursive_triggers = ON")  # a model that is deleted takes its followers along
            db.execute("PRAGMA secure_delete = ON")  # what is removed leaves the disk
            db.execute("PRAGMA temp_store = MEMORY")
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID or (version := version_of(db)) < 1:
            raise damaged(path, "is not a cbir catalogue")
        if version > FORMAT_VERSION:
            raise IndexVersionError(path.parent, version, FORMAT_VERSION)
        yield db
        db.execute("COMMIT")


def setting(db: sqlite3.Connection, name: str, optional: bool = False) -> Any:
    """Return a setting's value. One that is missing is None if it is `optional`, and otherwise damage."""
    row = db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    try:
        return None if optional and not row else json.loads(row[0])
    except (TypeError, ValueError) as error:
        raise sqlite3.DatabaseError(f"its setting {name!r} is lost") from error


def put_setting(db: sqlite3.Connection, name: str, value: Any) -> None:
    db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))


def encode_text(value: str | None) -> bytes | None:
    """Return a user's text as bytes, so that even a name that is not valid Unicode comes back as it was."""
    return None if value is None else value.encode(errors="surrogatepass")


def decode_text(value: bytes | None) -> str | None:
    if not isinstance(value, bytes | None):
        raise sqlite3.DatabaseError("a text is not stored as bytes")
    return None if value is None else value.decode(errors="surrogatepass")
