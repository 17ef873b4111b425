"""Every change that can be made to the catalogue."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from cbir.store.catalogue import MODEL_COLUMNS, Catalogue, encode_text, row_of
from cbir.store.connection import put_setting
from cbir.store.parts import PartFile
from cbir.store.records import Model, Record, Segment, Stamp
from cbir.store.roots import Kind, encode_path


class Changes(Catalogue):
    """The changes of one commit, which happen together or not at all. Get it from `Writer.commit`.

    Its `roots` can be changed too.
    """

    def set_options(self, options: Mapping[str, Any]) -> None:
        put_setting(self._db, "options", options)

    def set_exclude(self, globs: Iterable[str]) -> None:
        put_setting(self._db, "exclude", list(globs))

    def set_embedder(self, model: str, revision: str, dimension: int) -> None:
        put_setting(self._db, "semantic", {"model": model, "revision": revision, "dimension": dimension})

    def _place(self, path: str | None) -> tuple[int | None, bytes | None]:
        if path is None:
            return None, None
        folder = os.path.dirname(path)
        root = next(iter(self.roots.around(folder)), None) or self.roots.put(folder, Kind.ANCHOR)
        return root.id, encode_path(os.path.relpath(path, root.path))

    def insert(self, path: str | None, name: str | None, stamp: Stamp, digest: bytes | None) -> int:
        statement = "INSERT INTO files (root, path, name, size, modified, changed, digest) VALUES (?,?,?,?,?,?,?)"
        return self._db.execute(statement, (*self._place(path), encode_text(name), *stamp, digest)).lastrowid or 0

    def follow(self, record: Record, path: str, stamp: Stamp, digest: bytes | None) -> None:
        """Note where a file is now, keeping its images."""
        columns = "root = ?, path = ?, size = ?, modified = ?, changed = ?, digest = ?"
        self._db.execute(f"UPDATE files SET {columns} WHERE id = ?", (*self._place(path), *stamp, digest, record.id))

    def note_problem(self, file: int, problem: str, passing: bool) -> None:
        self._db.execute(
            "UPDATE files SET problem = ?, passing = ? WHERE id = ?", (encode_text(problem), passing, file)
        )

    def delete(self, records: Iterable[Record]) -> None:
        self._db.executemany("DELETE FROM files WHERE id = ?", [(record.id,) for record in records])

    def keep_out(self, record: Record) -> None:
        self.drop_images(record)
        self._db.execute("UPDATE files SET removed = 1, problem = NULL, passing = 0 WHERE id = ?", (record.id,))

    def add_image(self, key: int, file: int, page: int | None, segment: int, row: int) -> None:
        self._db.execute("INSERT INTO images VALUES (?, ?, ?, ?, ?)", (key, file, page, segment, row))

    def move_images(self, keys: Iterable[int], segment: int) -> None:
        rows = [(segment, row, key) for row, key in enumerate(keys)]
        self._db.executemany("UPDATE images SET segment = ?, row = ? WHERE key = ?", rows)

    def drop_images(self, record: Record) -> None:
        self._db.execute("DELETE FROM images WHERE file = ?", (record.id,))

    def add_segment(self, size: int, own: Mapping[str, PartFile], derived: Mapping[Model, PartFile]) -> int:
        """`own` are the parts that no model made."""
        segment = self._db.execute("INSERT INTO segments (size) VALUES (?)", (size,)).lastrowid or 0
        self._db.executemany(
            "INSERT INTO parts VALUES (?, ?, ?, ?, ?, '')", [(*own[name], name, segment) for name in own]
        )
        for model, part in derived.items():
            self.put_part(segment, model, part)
        return segment

    def drop_segments(self, segments: Iterable[Segment]) -> None:
        self._db.executemany("DELETE FROM segments WHERE id = ?", [(segment.id,) for segment in segments])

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
        self._db.execute("UPDATE models SET active = 1 WHERE file = ?", (model.file.name,))

    def drop_followers(self, model: Model) -> None:
        self._db.execute("DELETE FROM models WHERE follows = ?", (model.file.name,))

    def drop_files(self, files: Iterable[PartFile]) -> None:
        """Forget parts, and models with their parts and followers."""
        names = [(file.name,) for file in files]
        for table in ("models", "parts"):
            self._db.executemany(f"DELETE FROM {table} WHERE file = ?", names)
