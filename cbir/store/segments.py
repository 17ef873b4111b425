"""The catalogue's record of segments, their parts, and the models that made those."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbir.store.catalogue import setting
from cbir.store.parts import PartFile

FEATURES = "features"  # the one part that no model makes and nothing else can replace
DESCRIPTORS = "descriptors"  # held during an update by an index that does not keep them


@dataclass(frozen=True)
class Model:
    name: str
    file: PartFile
    images: int  # how many it was trained on
    last_key: int  # images with a higher key came later


@dataclass(frozen=True)
class Segment:
    id: int
    size: int
    dead: list[int]  # rows with a tombstone
    parts: dict[tuple[str, str], PartFile]  # by name and model file

    @property
    def live(self) -> int:
        return self.size - len(self.dead)

    @property
    def features(self) -> PartFile:
        return self.parts[FEATURES, ""]

    @property
    def held(self) -> PartFile | None:
        return self.parts.get((DESCRIPTORS, ""))

    def part(self, model: Model) -> PartFile | None:
        return self.parts.get((model.name, model.file.name))

    def alive(self) -> np.ndarray:
        mask = np.ones(self.size, bool)
        mask[self.dead] = False
        return mask


@dataclass(frozen=True)
class Snapshot:
    """One committed state."""

    generation: str
    segments: list[Segment]
    models: dict[str, Model]  # in use
    staged: dict[str, Model]  # trained, and waiting for their parts
    options: dict[str, Any]  # that the index is built with

    @property
    def live(self) -> int:
        return sum(segment.live for segment in self.segments)

    def files(self) -> Iterator[PartFile]:
        yield from (model.file for model in (*self.models.values(), *self.staged.values()))
        for segment in self.segments:
            yield from segment.parts.values()


def read_snapshot(db: sqlite3.Connection) -> Snapshot:
    dead = defaultdict(list)
    for segment, row in db.execute("SELECT segment, row FROM tombstones"):
        dead[segment].append(row)
    parts: dict[int, dict[tuple[str, str], PartFile]] = defaultdict(dict)
    for *file, name, segment, model in db.execute("SELECT * FROM parts"):
        parts[segment][name, model] = PartFile(*file)
    models: dict[bool, dict[str, Model]] = {False: {}, True: {}}
    for *file, name, images, last_key, active in db.execute("SELECT * FROM models"):
        models[bool(active)][name] = Model(name, PartFile(*file), images, last_key)
    sizes = db.execute("SELECT id, size FROM segments ORDER BY id")
    segments = [Segment(number, size, dead[number], parts[number]) for number, size in sizes]
    if any((FEATURES, "") not in segment.parts for segment in segments):
        raise sqlite3.DatabaseError("a segment's features are not recorded")
    return Snapshot(setting(db, "generation"), segments, models[True], models[False], setting(db, "options"))


def last_key(db: sqlite3.Connection) -> int:
    """The highest key ever given to an image. Keys are never used twice."""
    return db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'images'").fetchone()[0]


def images_after(db: sqlite3.Connection, key: int) -> int:
    return db.execute("SELECT count(*) FROM images WHERE key > ?", (key,)).fetchone()[0]


def add_segment(
    db: sqlite3.Connection, size: int, own: Mapping[str, PartFile], derived: Iterable[tuple[Model, PartFile]]
) -> int:
    segment = db.execute("INSERT INTO segments (size) VALUES (?) RETURNING id", (size,)).fetchone()[0]
    db.executemany("INSERT INTO parts VALUES (?, ?, ?, ?, ?, '')", ((*own[name], name, segment) for name in own))
    for model, part in derived:
        add_part(db, segment, model, part)
    return segment


def add_part(db: sqlite3.Connection, segment: int, model: Model, part: PartFile) -> None:
    db.execute("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?)", (*part, model.name, segment, model.file.name))


def add_image(db: sqlite3.Connection, key: int, file: int, page: int | None, segment: int, row: int) -> None:
    db.execute("INSERT INTO images VALUES (?, ?, ?, ?, ?)", (key, file, page, segment, row))


def move_images(db: sqlite3.Connection, keys: Iterable[int], segment: int) -> None:
    rows = ((segment, row, key) for row, key in enumerate(keys))
    db.executemany("UPDATE images SET segment = ?, row = ? WHERE key = ?", rows)


def drop_segments(db: sqlite3.Connection, segments: Iterable[Segment]) -> None:
    db.executemany("DELETE FROM segments WHERE id = ?", ((segment.id,) for segment in segments))


def stage_model(db: sqlite3.Connection, model: Model) -> None:
    db.execute(
        "INSERT INTO models VALUES (?, ?, ?, ?, ?, ?, 0)", (*model.file, model.name, model.images, model.last_key)
    )


def activate_model(db: sqlite3.Connection, model: Model) -> None:
    """Switch to `model`, dropping the one before it and that one's parts."""
    db.execute("DELETE FROM models WHERE name = ? AND file != ?", (model.name, model.file.name))
    db.execute("UPDATE models SET active = 1 WHERE file = ?", (model.file.name,))


def put_model(db: sqlite3.Connection, model: Model) -> None:
    """For a model whose parts need not be written first."""
    stage_model(db, model)
    activate_model(db, model)


def drop_derived(db: sqlite3.Connection, file: PartFile) -> None:
    """Forget a model with its parts, or one derived part."""
    db.execute("DELETE FROM models WHERE file = ?", (file.name,))
    db.execute("DELETE FROM parts WHERE file = ?", (file.name,))
