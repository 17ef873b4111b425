"""Every change that can be made to the catalogue."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from cbir.locators import Locator
from cbir.store.catalogue import MODEL_COLUMNS, Catalogue, row_of
from cbir.store.connection import encode_text, put_setting, setting
from cbir.store.parts import PartFile
from cbir.store.records import Model, Origin, Record, Segment, Stamp, State
from cbir.store.roots import Kind, encode_path, is_within
from cbir.store.selection import NO_ORPHAN


class Changes(Catalogue):
    """The changes of one commit, which happen together or not at all. Get it from `Writer.commit`.

    Its `roots` can be changed too.
    """

    def set_options(self, options: Mapping[str, Any]) -> None:
        put_setting(self._db, "options", options)

    def set_exclude(self, globs: Iterable[str]) -> None:
        if setting(self._db, "exclude") != (globs := list(globs)):  # so an unchanged source must be listed again
            self._db.execute("UPDATE files SET retry = 1 WHERE source IS NOT NULL AND address IS NULL")
        put_setting(self._db, "exclude", globs)

    def set_seeks_archives(self, seeks: bool) -> None:
        put_setting(self._db, "archives", seeks)

    def set_thumbnails_due(self, due: bool) -> None:
        put_setting(self._db, "thumbnails_due", due)

    def set_embedders(self, embedders: Mapping[str, Mapping[str, Any]]) -> None:
        put_setting(self._db, "embedders", {**setting(self._db, "embedders"), **embedders})

    def note_version(self, version: str) -> None:
        """Record that another version of cbir updates the index, and have it read skipped and undated files again."""
        put_setting(self._db, "version", version)
        self._db.execute("UPDATE files SET retry = 1 WHERE problem IS NOT NULL")
        self._db.execute("UPDATE files SET taken = NULL WHERE taken = '' AND name IS NULL")

    def take_over(self, state: State, images: Iterable[tuple[int, Locator, int, int]]) -> None:
        """Put another index's options, models and segments in the place of these. Records, with all theirs, stay.

        `images` are its own, as `Catalogue.image_rows` gives them, and have the keys that they have here.
        """
        before = self.state()
        self.set_options(state.options)
        self.set_embedders(state.embedders)
        self.drop_files(model.file for model in before.every_model)
        for model in state.models.values():
            self.activate_model(model)
        numbers = {
            segment.id: self.add_segment(
                segment.size,
                {name: file for (name, model), file in segment.parts.items() if not model},
                {model: part for model in state.models.values() if (part := segment.part(model))},
            )
            for segment in state.segments
        }
        rows = [(*locator, numbers[segment], row, key) for key, locator, segment, row in images]
        self._db.executemany("UPDATE images SET page = ?, seconds = ?, segment = ?, row = ? WHERE key = ?", rows)
        # Such as the levels of a pyramid, which an earlier reader took for pages.
        self._db.execute("DELETE FROM images WHERE segment <= ?", [max((old.id for old in before.segments), default=0)])
        self.drop_segments(before.segments)

    def _place(self, path: str | None) -> tuple[int | None, bytes | None]:
        if path is None:
            return None, None
        folder = os.path.dirname(path)
        root = next(iter(self.roots.around(folder)), None) or self.roots.put(folder, Kind.ANCHOR)
        return root.id, encode_path(os.path.relpath(path, root.path))

    def insert(
        self, path: str | None, name: str | None, stamp: Stamp, digest: bytes | None, removed: bool = False
    ) -> int:
        """Add a record, and return its id."""
        statement = (
            "INSERT INTO files (root, path, name, size, modified, changed, digest, removed) VALUES (?,?,?,?,?,?,?,?)"
        )
        return (
            self._db.execute(statement, (*self._place(path), encode_text(name), *stamp, digest, removed)).lastrowid or 0
        )

    def follow(self, record: Record, path: str | None, stamp: Stamp, digest: bytes | None) -> None:
        """Note where a file is now, keeping its images."""
        columns = "root = ?, path = ?, size = ?, modified = ?, changed = ?, digest = ?, absent = 0, gone = 0"
        self._db.execute(f"UPDATE files SET {columns} WHERE id = ?", (*self._place(path), *stamp, digest, record.id))

    def renew(self, record: Record, path: str | None, stamp: Stamp, digest: bytes | None) -> None:
        """Note that it has other content. Its images go, and its tags and metadata stay."""
        self.drop_images(record)
        self.follow(record, path, stamp, digest)
        self.note_problem(record.id, None, False)

    def note_origin(self, file: int, origin: Origin | None) -> None:
        statement = "UPDATE files SET source = ?, kind = ?, address = ?, version = ? WHERE id = ?"
        self._db.execute(statement, (*map(encode_text, origin or [None] * len(Origin._fields)), file))

    def set_listed_metadata(self, file: int, metadata: Mapping[str, str]) -> None:
        """Replace the values that a record has from its source. One that the user has set stays."""
        self._db.execute("DELETE FROM metadata WHERE file = ? AND listed", (file,))
        rows = [(file, encode_text(name), value) for name, value in metadata.items()]
        self._db.executemany("INSERT OR IGNORE INTO metadata (file, name, value, listed) VALUES (?, ?, ?, 1)", rows)

    def rename(self, record: Record, name: str) -> Record:
        """Give a source's item another id, and return it."""
        self._db.execute("UPDATE files SET name = ? WHERE id = ?", (encode_text(name), record.id))
        return record._replace(name=name)

    def move_sources(self, old: str, new: str) -> bool:
        """Follow the local sources at or below `old` to `new`, and return whether there were any.

        One stays if its new place is recorded already.
        """
        moving = [source.label for source in self.sources() if is_within(source.label, old)]
        for location in moving:
            if not self.listed_below(there := new + location[len(old) :]):
                for record in self.listed_below(location):
                    if record.label.startswith(location):  # the manifests of a collection lie elsewhere
                        self.rename(record, there + record.label[len(location) :])
                    if (origin := record.origin) and is_within(origin.source, old):
                        self.note_origin(record.id, origin._replace(source=new + origin.source[len(old) :]))
        return bool(moving)

    def note_absent(self, records: Iterable[Record]) -> None:
        self._db.executemany("UPDATE files SET absent = 1 WHERE id = ?", [(record.id,) for record in records])

    def set_tags(self, tags: Mapping[int, Iterable[str]], how: Mapping[str, Any]) -> None:
        """Replace all tags but the orphans', by the records' ids. That deletes any model that reads tags."""
        self._db.execute(f"DELETE FROM tags WHERE {NO_ORPHAN}")
        rows = [(encode_text(keyword), file) for file, keywords in tags.items() for keyword in keywords]
        self._db.executemany("INSERT INTO tags SELECT id, ? FROM files WHERE id = ? AND NOT removed", rows)
        put_setting(self._db, "tagging", how)

    def note_taken(self, times: Mapping[int, str | None]) -> None:
        """Set capture times, by the records' ids."""
        self._db.executemany("UPDATE files SET taken = ? WHERE id = ?", [(times[file], file) for file in times])

    def note_phashes(self, hashes: Mapping[int, bytes]) -> None:
        """Set perceptual hashes, by the records' ids."""
        self._db.executemany("UPDATE files SET phash = ? WHERE id = ?", [(hashes[file], file) for file in hashes])

    def annotate(self, metadata: Mapping[int, Mapping[str, str | None]], replace: bool = False) -> None:
        """Set values, as JSON, by the records' ids. None deletes one, and `replace` all that are not named."""
        rows = [(file, encode_text(name), value) for file, own in metadata.items() for name, value in own.items()]
        self._db.executemany("DELETE FROM metadata WHERE file = ?", [(file,) for file in metadata if replace])
        self._db.executemany(
            "DELETE FROM metadata WHERE file = ? AND name = ?", [row[:2] for row in rows if row[2] is None]
        )
        self._db.executemany(
            "INSERT INTO metadata (file, name, value) VALUES (?, ?, ?)"
            " ON CONFLICT (file, name) DO UPDATE SET value = excluded.value, listed = 0",
            [row for row in rows if row[2] is not None],
        )

    def note_problem(self, file: int, problem: str | None, retry: bool) -> None:
        self._db.execute("UPDATE files SET problem = ?, retry = ? WHERE id = ?", (encode_text(problem), retry, file))

    def delete(self, records: Iterable[Record]) -> None:
        """Delete records with their images, tags and metadata."""
        self._db.executemany("DELETE FROM files WHERE id = ?", [(record.id,) for record in records])

    def retire(self, records: Iterable[Record]) -> int:
        """Take files out of the index, but keep those with metadata or tags as orphans. Return how many those are.

        An identical file gets their tags, and their metadata if it has none, as a move may be seen as a copy at first.
        """
        annotated = {record: self.is_annotated(record) for record in records}
        self.delete(record for record in annotated if not annotated[record])
        self.note_gone(orphans := [record for record in annotated if annotated[record]])
        twins = "size = ? AND digest = ? AND NOT removed AND NOT gone"
        for statement in (
            f"INSERT OR IGNORE INTO tags SELECT id, keyword FROM tags, files WHERE file = ? AND {twins}",
            f"""INSERT INTO metadata (file, name, value) SELECT id, own.name, value FROM metadata own, files
                WHERE file = ? AND NOT listed AND {twins} AND (files.name IS NULL OR source IS NOT NULL)
                    AND NOT EXISTS (SELECT 1 FROM metadata WHERE file = id AND NOT listed)
                ORDER BY place, id ON CONFLICT (file, name) DO UPDATE SET value = excluded.value, listed = 0""",
        ):
            self._db.executemany(statement, [(record.id, record.stamp.size, record.digest) for record in orphans])
        return len(orphans)

    def note_gone(self, records: Iterable[Record]) -> None:
        """Delete their images, and keep what recognises their files. One that returns is read again."""
        ids = [(record.id,) for record in records]
        self._db.executemany("DELETE FROM images WHERE file = ?", ids)
        self._db.executemany("UPDATE files SET gone = 1, problem = NULL, retry = NOT removed WHERE id = ?", ids)

    def keep_out(self, records: Iterable[Record]) -> None:
        """Forget all but what recognises these files, and mark their features for the next update to purge."""
        ids = [(record.id,) for record in records]
        for statement in (
            "UPDATE segments SET purge = 1 WHERE id IN (SELECT segment FROM images WHERE file = ?)",
            "DELETE FROM images WHERE file = ?",
            "DELETE FROM tags WHERE file = ?",
            "DELETE FROM metadata WHERE file = ?",
            "UPDATE files SET removed = 1, taken = NULL, problem = NULL, retry = 0 WHERE id = ?",
        ):
            self._db.executemany(statement, ids)

    def add_image(self, key: int, file: int, locator: Locator, segment: int, row: int) -> None:
        statement = "INSERT INTO images (key, file, page, seconds, segment, row) VALUES (?, ?, ?, ?, ?, ?)"
        self._db.execute(statement, (key, file, *locator, segment, row))

    def move_images(self, keys: Iterable[int], segment: int) -> None:
        rows = [(segment, row, key) for row, key in enumerate(keys)]
        self._db.executemany("UPDATE images SET segment = ?, row = ? WHERE key = ?", rows)

    def drop_images(self, record: Record) -> None:
        self._db.execute("DELETE FROM images WHERE file = ?", (record.id,))

    def lose_images(self, records: Iterable[Record], cause: str) -> None:
        """Delete the records' images because of damage.

        The records and their tags stay, and any later update reads them again.
        """
        for record in records:
            self.drop_images(record)
            self.note_problem(record.id, cause, retry=True)

    def add_segment(self, size: int, own: Mapping[str, PartFile], derived: Mapping[Model, PartFile]) -> int:
        """Record a new segment, and return its id. `own` are the parts that no model made."""
        segment = self._db.execute("INSERT INTO segments (size) VALUES (?)", (size,)).lastrowid or 0
        self._db.executemany(
            "INSERT INTO parts VALUES (?, ?, ?, ?, ?, '')", [(*own[name], name, segment) for name in own]
        )
        for model, part in derived.items():
            self.put_part(segment, model, part)
        return segment

    def drop_segments(self, segments: Iterable[Segment]) -> None:
        self._db.executemany("DELETE FROM segments WHERE id = ?", [(segment.id,) for segment in segments])

    def replace_own(self, segment: Segment, parts: Mapping[str, PartFile]) -> None:
        """Replace the segment's parts of these names. None of its parts may then hold a picture of a deleted row."""
        rows = [(*file, name, segment.id) for name, file in parts.items()]
        self._db.executemany("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?, ?, '')", rows)
        self._db.execute("UPDATE segments SET erased = ? WHERE id = ?", (len(segment.dead), segment.id))

    def put_part(self, segment: int, model: Model, part: PartFile) -> None:
        row = (*part, model.name, segment, model.file.name)
        self._db.execute("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?, ?, ?)", row)

    def stage_model(self, model: Model) -> None:
        row = row_of(model)
        self._db.execute(f"INSERT OR IGNORE INTO models (active, {MODEL_COLUMNS}) VALUES (0{', ?' * len(row)})", row)

    def activate_model(self, model: Model) -> None:
        """Switch to `model`, staged or not. The one before it goes, with its parts and all that follows from them."""
        self.stage_model(model)
        self._db.execute("DELETE FROM models WHERE name = ? AND file != ?", (model.name, model.file.name))
        figures = model.images, model.last_key, model.file.name
        self._db.execute("UPDATE models SET active = 1, images = ?, last_key = ? WHERE file = ?", figures)

    def drop_followers(self, model: Model) -> None:
        """Delete the models that read this model's part, and any that is trained on the tags, as it may have too."""
        self._db.execute("DELETE FROM models WHERE follows = ? OR reads = 'tags'", (model.file.name,))

    def drop_files(self, files: Iterable[PartFile]) -> None:
        """Forget parts, and models with their parts and followers."""
        names = [(file.name,) for file in files]
        for table in ("models", "parts"):
            self._db.executemany(f"DELETE FROM {table} WHERE file = ?", names)
