"""Everything that can be asked of the catalogue."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from cbir.declarations import Declaration, Reads
from cbir.locators import Locator
from cbir.store.connection import decode_text, encode_text, setting
from cbir.store.parts import PartFile
from cbir.store.records import FEATURES, Model, Origin, Record, Segment, Stamp, State
from cbir.store.roots import Roots, decode_path, encode_path, lineage
from cbir.store.selection import NO_ORPHAN, Selection, at_or_below

MODEL_COLUMNS = "file, size, checksum, name, images, last_key, follows, full, reads, at_update, outgrown, merges, given"


def row_of(model: Model) -> tuple[Any, ...]:
    figures = model.images, model.last_key, model.follows, model.full
    return (*model.file, model.name, *figures, *vars(model.declared).values())


def model_of(row: Sequence[Any]) -> Model:
    *file, name, images, last_key, follows, full, reads = row[:9]
    declared = Declaration(Reads(reads), *map(bool, row[9:]))
    return Model(name, PartFile(*file), declared, images, last_key, follows, bool(full))


class Catalogue:
    """The queries on one commit of the catalogue. Get it from `Store.reading`."""

    def __init__(self, db: sqlite3.Connection, roots: Roots) -> None:
        self._db, self.roots, self.select = db, roots, Selection(db, roots)

    def state(self) -> State:
        """Return the commit's segments, models and settings."""
        db, dead = self._db, defaultdict(list)
        for segment, row in db.execute("SELECT segment, row FROM tombstones"):
            dead[segment].append(row)
        parts: dict[int, dict[tuple[str, str], PartFile]] = defaultdict(dict)
        for *file, name, segment, model in db.execute("SELECT * FROM parts"):
            parts[segment][name, model] = PartFile(*file)
        models: dict[bool, dict[str, Model]] = {False: {}, True: {}}
        for active, *row in db.execute(f"SELECT active, {MODEL_COLUMNS} FROM models"):
            models[bool(active)][row[3]] = model_of(row)
        sizes = db.execute("SELECT id, size, erased, purge FROM segments ORDER BY id")
        segments = [Segment(at, size, dead[at], parts[at], erased, bool(purge)) for at, size, erased, purge in sizes]
        if any((FEATURES, "") not in segment.parts for segment in segments):
            raise sqlite3.DatabaseError("a segment's features are not recorded")
        if not all(row in range(segment.size) for segment in segments for row in segment.dead):
            raise sqlite3.DatabaseError("a tombstone is outside its segment")
        [last_key] = db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'images'").fetchone()
        settings = (
            setting(db, "options"),
            setting(db, "exclude"),
            setting(db, "embedders"),
            setting(db, "tagging", True),
        )
        due = bool(setting(db, "thumbnails_due", True))
        return State(setting(db, "generation"), segments, models[True], models[False], last_key, *settings, due)

    def fault(self) -> str | None:
        """Return what is wrong with the catalogue's structure, or None."""
        if self._db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
            return "fails SQLite's integrity check"
        live = {segment.id: segment.live for segment in self.state().segments if segment.live}
        if live != dict(self._db.execute("SELECT segment, count(*) FROM images GROUP BY segment")):
            return "lists other images than its segments hold"
        return None

    def _record(self, row: Iterable[Any]) -> Record:
        number, root, path, name, size, modified, changed, digest, removed, problem, *rest = row
        retry, absent, taken, gone, phash, *listed = rest
        origin = Origin._make(map(decode_text, listed)) if set(listed) - {None} else None
        try:
            path = None if root is None else os.path.join(self.roots.by_id[root].path, decode_path(path))
        except (KeyError, TypeError) as error:
            raise sqlite3.DatabaseError("a file's place is lost") from error
        stamp, others = Stamp(size, modified, changed), (bool(retry), bool(absent), taken, bool(gone), phash, origin)
        return Record(number, path, decode_text(name), stamp, digest, bool(removed), decode_text(problem), *others)

    def _select(self, condition: str, *values: object) -> list[Record]:
        return [self._record(row) for row in self._db.execute(f"SELECT * FROM files WHERE {condition}", values)]

    def under(self, paths: Iterable[str] | None) -> dict[str, Record]:
        """Return the files at or below `paths`, or all of them, by path. Those that are gone are left out."""
        if paths is None:
            return {record.label: record for record in self._select("name IS NULL AND NOT gone")}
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
        return {record.label: record for record in records if not record.gone}

    def named(self, name: str) -> Record | None:
        return next(iter(self._select("name = ?", encode_text(name))), None)

    def sources(self) -> list[Record]:
        """Return the sources, also those that others list."""
        return self._select("source IS NOT NULL AND address IS NULL ORDER BY name")

    def listed_by(self, location: str) -> list[Record]:
        """Return the items and sources that a source lists or, for the empty location, that the user has named."""
        return self._select("source = ? ORDER BY id", encode_text(location))

    def listed_below(self, location: str) -> list[Record]:
        """Return the sources and items at or below a path or URL, with all that they list."""
        condition, values = at_or_below(location)
        found = {record.id: record for record in self._select(condition, *values)}
        for source in (sources := [record for record in found.values() if record.is_source]):
            new = [record for record in self.listed_by(source.label) if record.id not in found]
            found |= {record.id: record for record in new}
            sources += [record for record in new if record.is_source]
        return list(found.values())

    def settled_in(self, location: str) -> int | None:
        """Return how many indexed items a source has, or None if an update must read one of them again."""
        query = """SELECT total(retry AND NOT gone), total(NOT (gone OR removed) AND problem IS NULL)
            FROM files WHERE source = ?"""
        unsettled, indexed = self._db.execute(query, (encode_text(location),)).fetchone()
        return None if unsettled else int(indexed)

    def listed_metadata(self, location: str) -> dict[int, dict[str, str]]:
        """Return the metadata that a source gave to its items, as JSON, by the records' ids."""
        found, query = defaultdict[int, dict[str, str]](dict), "metadata JOIN files ON file = id WHERE listed"
        for file, name, value in self._db.execute(
            f"SELECT file, metadata.name, value FROM {query} AND source = ?", (encode_text(location),)
        ):
            found[file][decode_text(name) or ""] = value
        return found

    def removed_items(self) -> list[Record]:
        return self._select("(removed OR gone) AND removed AND +address IS NOT NULL")

    def seeks_archives(self) -> bool:
        """Return whether updates read the archives that they find in folders."""
        return bool(setting(self._db, "archives", optional=True))

    def has_size(self, size: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM files WHERE size = ? AND digest IS NOT NULL", (size,)).fetchone())

    def with_content(self, size: int, digest: bytes) -> list[Record]:
        return self._select("size = ? AND digest = ? ORDER BY id", size, digest)

    def skipped(self) -> list[Record]:
        return self._select("problem IS NOT NULL AND NOT removed")

    def left_out(self) -> list[Record]:
        """Return the files that the user has removed, and the orphans."""
        return self._select("(removed OR gone) AND +source IS NULL")

    def orphans(self) -> list[Record]:
        """Return the files that are gone and are kept for their metadata or tags, in order."""
        return sorted(self._select("gone AND NOT removed"), key=lambda record: record.label)

    def is_annotated(self, record: Record) -> bool:
        """Return whether it has metadata or tags from the user."""
        query = "SELECT 1 FROM metadata WHERE file = ? AND NOT listed UNION ALL SELECT 1 FROM tags WHERE file = ?"
        return bool(self._db.execute(query, (record.id, record.id)).fetchone())

    def unhashed(self) -> list[Record]:
        """Return the files that lack a perceptual hash and need one: the removed, and all once any is annotated."""
        annotations = "EXISTS (SELECT 1 FROM metadata) OR EXISTS (SELECT 1 FROM tags)"
        needed = f"removed OR ({annotations}) AND EXISTS (SELECT 1 FROM images WHERE file = id)"
        return self._select(f"phash IS NULL AND name IS NULL AND NOT gone AND ({needed})")

    def last_version(self) -> str | None:
        """Return the version of cbir that last updated the index."""
        return setting(self._db, "version", optional=True)

    def indexed(self) -> list[Record]:
        """Return the records that have images."""
        return self._select("id IN (SELECT file FROM images)")

    def metadata_names(self) -> list[str]:
        """Return the names in the metadata, in the order in which they were first given."""
        rows = self._db.execute(f"SELECT name FROM metadata WHERE {NO_ORPHAN} GROUP BY name ORDER BY min(place)")
        return [decode_text(name) or "" for (name,) in rows]

    def undated(self) -> list[Record]:
        """Return the indexed files whose capture time has not been read."""
        return self._select("taken IS NULL AND +root IS NOT NULL AND EXISTS (SELECT 1 FROM images WHERE file = id)")

    def metadata_of(self, record: Record) -> dict[str, Any]:
        query = "SELECT name, value FROM metadata WHERE file = ? ORDER BY place"
        return _metadata(self._db.execute(query, (record.id,)))

    def by_row(self, segment: Segment) -> dict[int, Record]:
        query = "SELECT row, files.* FROM images JOIN files ON file = id WHERE segment = ?"
        return {row: self._record(record) for row, *record in self._db.execute(query, (segment.id,))}

    def keys_of(self, record: Record) -> dict[Locator, int]:
        """Return the keys of a record's images, by page or time."""
        rows = self._db.execute("SELECT page, seconds, key FROM images WHERE file = ?", (record.id,))
        return {Locator(page, seconds): key for page, seconds, key in rows}

    def tags(self) -> dict[int, set[str]]:
        """Return the given keywords, by the id of a record that has images."""
        found = defaultdict(set)
        for file, keyword in self._db.execute("SELECT * FROM tags WHERE file IN (SELECT file FROM images)"):
            found[file].add(decode_text(keyword) or "")
        return found

    def tags_of(self, record: Record) -> list[str]:
        rows = self._db.execute("SELECT keyword FROM tags WHERE file = ?", (record.id,))
        return sorted(decode_text(keyword) or "" for (keyword,) in rows)

    def image_rows(self) -> list[tuple[int, Locator, int, int]]:
        """Return each image's key, locator, segment and row."""
        rows = self._db.execute("SELECT key, page, seconds, segment, row FROM images")
        return [(key, Locator(page, seconds), segment, row) for key, page, seconds, segment, row in rows]

    def images_after(self, key: int) -> int:
        return self._db.execute("SELECT count(*) FROM images WHERE key > ?", (key,)).fetchone()[0]

    def hash_of_paths(self) -> int:
        """Return a hash of where all the files are."""
        return hash((tuple(self.roots), *map(hash, self._db.execute("SELECT root, path FROM files"))))

    def images(self, keys: Sequence[int]) -> dict[int, tuple[Record, Locator, dict[str, Any]]]:
        """Return each image's record, locator and metadata by its key. Those that have been deleted are left out."""
        query = """SELECT image.key, page, seconds, metadata.name, metadata.value, files.*
            FROM json_each(?) asked CROSS JOIN images image ON image.key = asked.value
            JOIN files ON files.id = image.file LEFT JOIN metadata ON metadata.file = files.id ORDER BY place"""
        found: dict[int, tuple[Record, Locator, dict[str, Any]]] = {}
        for key, page, seconds, name, value, *record in self._db.execute(query, [json.dumps(keys)]):
            if key not in found:
                found[key] = self._record(record), Locator(page, seconds), {}
            if name is not None:
                found[key][2].update(_metadata([(name, value)]))
        return found


def _metadata(rows: Iterable[tuple[bytes, str]]) -> dict[str, Any]:
    try:
        return {decode_text(name) or "": json.loads(value) for name, value in rows}
    except (TypeError, ValueError) as error:
        raise sqlite3.DatabaseError("an image's metadata is lost") from error
