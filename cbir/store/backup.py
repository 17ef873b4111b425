"""The catalogue's backup. Each commit is made in it first, so it is never behind, and at most one commit ahead."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from cbir.atomic import atomic_write
from cbir.errors import IndexDamagedError, IndexVersionError
from cbir.store import checksums
from cbir.store.connection import setting, transaction
from cbir.store.failures import damaged, translated
from cbir.store.schema import version_of


class _Recorder:
    """Stands in for a connection, and notes the statements that change something."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self.statements = db, list[tuple[str, list[Any]]]()

    def execute(self, statement: str, values: Any = ()) -> sqlite3.Cursor:
        if not statement.startswith("SELECT"):
            self.statements.append((statement, [values]))
        return self._db.execute(statement, values)

    def executemany(self, statement: str, rows: Iterable[Any]) -> sqlite3.Cursor:
        self.statements.append((statement, rows := list(rows)))
        return self._db.executemany(statement, rows)


@contextmanager
def mirrored(catalogue: Path, backup: Path) -> Iterator[Any]:
    """Yield a connection whose changes are committed to the backup, and then to the catalogue."""
    with transaction(catalogue, write=True) as db:
        with checksums.maintained(db):
            yield (recorder := _Recorder(db))
        with transaction(backup, write=True) as copy:
            with checksums.maintained(copy):
                for statement, rows in recorder.statements:
                    copy.executemany(statement, rows)
            if checksums.recorded(copy) != checksums.recorded(db):  # a row that it changed was not the same in both
                raise damaged(catalogue, "differs from its backup")


def lead_of(backup: Path, db: sqlite3.Connection) -> int | None:
    """Return by how many commits the backup is ahead of this catalogue.

    None if it is unreadable or of another format.
    """
    own = setting(db, "commits")
    if backup.exists():
        with suppress(IndexDamagedError, IndexVersionError), transaction(backup) as copy:
            if version_of(copy) == version_of(db):
                checksums.verify(copy, checksums.SMALL)
                return setting(copy, "commits") - own
    return None


def write_copy(db: sqlite3.Connection, path: Path) -> None:
    """Replace `path` by a copy of the database.

    It goes through SQLite, as closing a second handle on the file would drop the locks of this process's readers.
    """
    with translated(path), atomic_write(path) as temporary:
        with closing(sqlite3.connect(temporary)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            db.backup(copy)
        Path(f"{path}-journal").unlink(missing_ok=True)  # it would be rolled back into the new file
