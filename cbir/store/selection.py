"""Finding images by where their files lie, when they were taken and what their metadata says. Each gives keys."""

import json
import os
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np

from cbir.filters import json_of, text_of
from cbir.store.connection import decode_text, encode_text
from cbir.store.roots import Root, Roots, decode_path, encode_path, is_within

NO_ORPHAN = "file NOT IN (SELECT id FROM files WHERE gone)"


def _forms(text: str) -> set[str]:
    """Return the text with its accents both composed, as a keyboard types them, and apart, as a Mac stores them."""
    return {text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)}


def at_or_below(location: str) -> tuple[str, list[bytes | None]]:
    """Return the condition for the sources and items whose names are `location` or lead through it, and its values."""
    ends = [location, *(location + mark for mark in "/0#$"), *(location + mark for mark in "\\]" if os.sep != "/")]
    ranges = " OR ".join(["name = ?", *["(name > ? AND name < ?)"] * (len(ends) // 2)])  # "0" follows "/", and so on
    return f"+source IS NOT NULL AND ({ranges})", list(map(encode_text, ends))


class Selection:
    """The queries behind filters. Each uses one of SQLite's indexes, so its cost follows the length of its answer."""

    def __init__(self, db: sqlite3.Connection, roots: Roots) -> None:
        self._db, self._roots = db, roots

    def _keys(self, query: str, *values: object) -> np.ndarray:
        """Return a query's keys. They are fetched as one text, which is several times as quick as a row for each."""
        [joined] = self._db.execute(f"SELECT group_concat(key) FROM {query}", values).fetchone()
        return np.fromstring(joined or "", np.int64, sep=",")

    def _of_files(self, condition: str, *values: object) -> np.ndarray:
        return self._keys(f"files JOIN images ON file = id WHERE {condition}", *values)

    def within(self, path: str) -> Iterator[np.ndarray]:
        """Yield the keys of the images at or below `path`, by whichever link it is named."""
        spellings = {form for each in (path, os.path.realpath(path)) for form in _forms(each)}
        for condition, values in map(at_or_below, spellings):
            yield self._of_files(condition, *values)
        for root in self._roots:
            places = {root.path, os.path.realpath(root.path)}
            if any(is_within(place, spelling) for place in places for spelling in spellings):
                yield self._of_files("root = ?", root.id)
                continue
            for start in {os.path.relpath(each, top) for top in places for each in spellings if is_within(each, top)}:
                yield self._of_files("root = ? AND path = ?", root.id, stored := encode_path(start))
                yield self._of_files("root = ? AND path > ? AND path < ?", root.id, stored + b"/", stored + b"0")

    def paths_in(self, root: Root) -> tuple[np.ndarray, list[str]]:
        """Return the keys of a root's images, and their files' paths from that root."""
        keys, paths = self._with_bytes("path", b"\0", "root = ?", root.id)
        return keys, decode_path(paths).split("\0")[:-1]

    def names(self) -> tuple[np.ndarray, list[str]]:
        """Return the keys of the images that were given under an id, and those ids."""
        keys, names = self._with_bytes("name", b"\xff", "name IS NOT NULL")  # an id may hold any byte that UTF-8 has
        return keys, [decode_text(name) or "" for name in names.split(b"\xff")[:-1]]

    def _with_bytes(self, column: str, end: bytes, condition: str, *values: object) -> tuple[np.ndarray, bytes]:
        """Return keys and a column's joined values. Each ends in `end`, as older SQLite omits a leading separator."""
        columns = f"group_concat(key), CAST(group_concat({column} || ?, '') AS BLOB)"
        query = f"SELECT {columns} FROM files JOIN images ON file = id WHERE {condition}"
        keys, joined = self._db.execute(query, (end, *values)).fetchone()
        return np.fromstring(keys or "", np.int64, sep=","), joined or b""

    def taken_between(self, first: str, end: str) -> np.ndarray:
        return self._of_files("taken >= ? AND taken < ?", first, end)

    def having(self, name: str, texts: Iterable[str]) -> Iterator[np.ndarray]:
        """Yield the keys of the images whose value of this name reads as one of `texts`, or is a list with such a
        value.
        """
        wanted, source = {form for text in texts for form in _forms(text)}, "metadata JOIN images USING (file)"
        for stored in map(encode_text, _forms(name)):
            for text in wanted:
                bare = None if text.startswith('"') else text  # only a string is stored in quotes
                yield self._keys(f"{source} WHERE name = ? AND value IN (?, ?)", stored, json_of(text), bare)
            query = f"SELECT key, value FROM {source} WHERE name = ? AND value > '[' AND value < '\\'"
            lists = self._db.execute(query, (stored,))
            found = (key for key, value in lists if not wanted.isdisjoint(map(text_of, json.loads(value))))
            yield np.fromiter(found, np.int64)

    def values_of(self, name: str, count: int) -> list[str]:
        """Return the most frequent values of a name, as `having` takes them."""
        source = f"metadata WHERE name = ? AND {NO_ORPHAN}"
        query = f"SELECT value FROM {source} GROUP BY value ORDER BY count(*) DESC, value LIMIT ?"
        values = (json.loads(value) for (value,) in self._db.execute(query, (encode_text(name), count)))
        each = (one for value in values for one in (value if isinstance(value, list) else [value]))
        return list(dict.fromkeys(map(text_of, each)))[:count]

    def has_name(self, name: str) -> bool:
        query = f"SELECT 1 FROM metadata WHERE name = ? AND {NO_ORPHAN}"
        return any(self._db.execute(query, (encode_text(form),)).fetchone() for form in _forms(name))
