"""Checksums of the catalogue's tables, as SQLite has none: a flipped bit in a row would otherwise pass for data.

A table's checksum is the sum of its rows' CRCs, so that a commit need only read the rows that it changes.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# Read whole with each new commit anyway, so they are checked each time.
SMALL = ("sqlite_master", "sqlite_sequence", "settings", "roots", "segments", "models", "parts")
LARGE = ("files", "images", "tombstones", "tags", "metadata")
ALL = (*SMALL, *LARGE)


def _row_as_bytes(db: sqlite3.Connection, table: str, row: str) -> str:
    columns = [name for _, name, *_ in db.execute(f"PRAGMA main.table_info({table})") if name != "rootpage"]
    return "CAST(" + " || ',' || ".join(f"quote({row}.{name})" for name in columns) + " AS BLOB)"


def _sum_of(db: sqlite3.Connection, table: str) -> int:
    return sum(zlib.crc32(row) for (row,) in db.execute(f"SELECT {_row_as_bytes(db, table, 't')} FROM main.{table} t"))


def recorded(db: sqlite3.Connection) -> dict[str, int]:
    return dict(db.execute("SELECT name, sum FROM checksums"))


def seal(db: sqlite3.Connection, tables: Iterable[str]) -> None:
    db.executemany("INSERT OR REPLACE INTO checksums VALUES (?, ?)", [(table, _sum_of(db, table)) for table in tables])


def verify(db: sqlite3.Connection, tables: Iterable[str]) -> None:
    """Raise a `DatabaseError` if one of the tables fails its checksum."""
    sums = recorded(db)
    for table in tables:
        if _sum_of(db, table) != sums.get(table):
            raise sqlite3.DatabaseError(f"its table {table} fails its checksum")


@contextmanager
def maintained(db: sqlite3.Connection) -> Iterator[None]:
    """Update the checksums for the changes that the block makes.

    Damage that was there before still shows afterwards.
    """
    verify(db, SMALL)
    db.execute("CREATE TEMP TABLE changed (name, sign, row)")
    for table in LARGE:
        old, new = (
            f"INSERT INTO changed VALUES ('{table}', {sign}, {_row_as_bytes(db, table, row)});"
            for sign, row in ((-1, "old"), (1, "new"))
        )
        for event, body in (("INSERT", new), ("DELETE", old), ("UPDATE", old + new)):
            db.execute(f"CREATE TEMP TRIGGER {table}_{event} AFTER {event} ON main.{table} BEGIN {body} END")
    yield
    growth = dict.fromkeys(LARGE, 0)
    for table, sign, row in db.execute("SELECT * FROM changed"):
        growth[table] += sign * zlib.crc32(row)
    db.executemany("UPDATE checksums SET sum = sum + ? WHERE name = ?", [(growth[table], table) for table in LARGE])
    seal(db, SMALL)
