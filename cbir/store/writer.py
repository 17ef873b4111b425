"""The one writer of an index: its lock, commits and tidying."""

import os
import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from cbir.declarations import Declaration
from cbir.errors import Error, IndexLockedError, InputError
from cbir.store.changes import Changes
from cbir.store.connection import put_setting
from cbir.store.failures import translated
from cbir.store.folder import Store
from cbir.store.offers import offers_in
from cbir.store.parts import PartFile, Pieces, sync_folder, write_atomically, write_part
from cbir.store.records import Model
from cbir.store.roots import Roots
from cbir.store.schema import FORMAT_1, migrate

_PATIENCE_SECONDS = 2.0
_HARMLESS = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


class Writer:
    """Use as `with Writer.locked(store) as writer`."""

    def __init__(self, store: Store) -> None:
        self.store = store

    @classmethod
    @contextmanager
    def locked(cls, store: Store, create: bool = False, mending: bool = False) -> Iterator["Writer"]:
        """Hold the lock, which the system releases if the process dies.

        `create` allows a new or empty folder, and `mending` a damaged index.
        """
        import filelock

        lock = filelock.FileLock(store.lock)
        with translated(store.folder):
            if not create:
                store.require()
            elif not store.exists():
                _claim(store)
            try:
                lock.acquire(timeout=_PATIENCE_SECONDS)
            except filelock.Timeout:
                raise IndexLockedError(
                    f"another process is writing to the index in {store.folder}; try again when it has finished"
                ) from None
        writer = cls(store)
        try:
            if store.exists() and not mending:
                store.require_whole()
                writer._adopt_offers()
            yield writer
            writer.collect_garbage()
            writer._back_up()
        finally:
            lock.release()

    def create(self, options: Mapping[str, Any]) -> None:
        own = {"generation": uuid.uuid4().hex, "location": os.path.realpath(self.store.folder), "exclude": []}
        with translated(self.store.catalogue), closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            db.executescript(FORMAT_1)
            migrate(db, self.store.parts)
            for name, value in {**own, "options": options}.items():
                put_setting(db, name, value)
            write_atomically(self.store.catalogue, [db.serialize()])

    def discard(self) -> None:
        """Undo `create`, for an index that never held anything."""
        with translated(self.store.catalogue):
            for path in (*self.store.part_files(), self.store.catalogue):
                path.unlink()

    @contextmanager
    def commit(self) -> Iterator[Changes]:
        """One atomic change."""
        with self.store.transaction(write=True) as db:
            migrate(db, self.store.parts)
            roots = Roots(db, self.store.folder)
            if roots.index_moved:
                roots.record_move()
            yield Changes(db, roots)
            put_setting(db, "generation", uuid.uuid4().hex)

    def write(self, kind: str, arrays: Mapping[str, np.ndarray | Pieces], model: Model | None = None) -> PartFile:
        return write_part(self.store.parts, kind, arrays, model.file.name if model else "")

    def install(self, name: str, arrays: Mapping[str, np.ndarray], declared: Declaration) -> Model:
        """Write a model whose parts need not be written first, and switch to it."""
        model = Model(name, self.write(f"{name}-model", arrays), declared)
        with self.commit() as changes:
            changes.activate_model(model)
        return model

    def drop(self, files: Sequence[PartFile]) -> None:
        if files:
            with self.commit() as changes:
                changes.drop_files(files)

    def adopt(self, folder: Path, parts: Iterable[PartFile]) -> None:
        """Take in files that another process wrote durably on the same file system."""
        with translated(folder):
            for part in parts:
                os.replace(folder / part.name, self.store.parts / part.name)
            sync_folder(self.store.parts)

    def _adopt_offers(self) -> None:
        if offers := offers_in(self.store.parts, self.store.generation()):
            with self.commit() as changes:
                for model, parts in offers:
                    state = changes.state()
                    known = {"", *(other.file.name for other in state.models.values())}
                    if model.follows in known and (model.file.name in known or model.name not in state.staged):
                        changes.activate_model(model)
                        for segment, part in parts.items():
                            changes.put_part(segment, model, part)

    def collect_garbage(self) -> None:
        """Delete the parts that the catalogue does not name. Readers that have mapped them keep their view."""
        named = {part.name for part in self.store.state().files()}
        strays = [path for path in self.store.part_files() if path.name not in named]
        if not strays:
            return
        try:
            self.store.require_whole()
        except Error:  # a stray may be all that is left of what a damaged catalogue names wrongly
            return
        for path in strays:
            with suppress(OSError):  # Windows keeps a mapped file; the next writer tries again
                path.unlink()

    def restore_backup(self) -> None:
        with translated(self.store.catalogue):
            Path(f"{self.store.catalogue}-journal").unlink(missing_ok=True)
            write_atomically(self.store.catalogue, [self.store.backup.read_bytes()])

    def _back_up(self) -> None:
        with suppress(OSError):
            if self.store.backup.stat().st_mtime_ns > self.store.catalogue.stat().st_mtime_ns:
                return
        # Through SQLite: closing a second handle on its file would drop the locks of this process's readers.
        with self.store.transaction() as db:
            sound = db.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok"
            content = db.serialize()
        if sound:
            with translated(self.store.backup):
                write_atomically(self.store.backup, [content])


def _claim(store: Store) -> None:
    """Make the folder, or accept one that holds nothing but what an interrupted start leaves."""
    if store.folder.exists() and not store.folder.is_dir():
        raise InputError(f"{store.folder} is a file; choose a new or empty folder for the index")
    store.folder.mkdir(parents=True, exist_ok=True)
    leftovers = {store.lock.name, f"{store.catalogue.name}.tmp"}
    if set(os.listdir(store.folder)) - leftovers - _HARMLESS and not store.exists():
        raise InputError(f"{store.folder} is not empty and is not an index; choose a new or empty folder for the index")
