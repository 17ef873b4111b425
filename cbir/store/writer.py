"""The one writer of an index: its lock, commits and tidying."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from cbir.errors import Error, IndexLockedError, InputError
from cbir.store.catalogue import empty_catalogue, put_setting
from cbir.store.failures import translated
from cbir.store.files import Files
from cbir.store.folder import Store
from cbir.store.parts import PartFile, Pieces, sync_folder, write_atomically, write_part
from cbir.store.roots import Roots
from cbir.store.segments import Model

_PATIENCE_SECONDS = 2.0  # a search that saves a method's parts holds the lock for a moment
_HARMLESS = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


class Writer:
    """Use as `with Writer.locked(store) as writer`."""

    def __init__(self, store: Store) -> None:
        self.store = store

    @classmethod
    @contextmanager
    def locked(cls, store: Store, create: bool = False, wait: bool = True) -> Iterator["Writer"]:
        """Hold the lock, which the system releases if the process dies. `create` allows a new or empty folder."""
        import filelock

        lock = filelock.FileLock(store.lock)
        with translated(store.folder):
            if not create:
                store.require()
            elif not store.exists():
                _claim(store)
            try:
                lock.acquire(timeout=_PATIENCE_SECONDS if wait else 0)
            except filelock.Timeout:
                raise IndexLockedError(
                    f"another process is writing to the index in {store.folder}; try again when it has finished"
                ) from None
        writer = cls(store)
        try:
            yield writer
            writer.collect_garbage()
            writer._back_up()
        finally:
            lock.release()

    def create(self, settings: Mapping[str, Any]) -> None:
        own = {"generation": uuid.uuid4().hex, "location": os.path.realpath(self.store.folder)}
        with translated(self.store.catalogue):
            write_atomically(self.store.catalogue, [empty_catalogue({**settings, **own})])

    def discard(self) -> None:
        """Undo `create`, for an index that never held anything."""
        with translated(self.store.catalogue):
            for path in (*self.store.part_files(), self.store.catalogue):
                path.unlink()

    @contextmanager
    def commit(self) -> Iterator[Files]:
        """One atomic change."""
        with self.store.transaction(write=True) as db:
            roots = Roots(db, self.store.folder)
            if roots.index_moved:
                roots.record_move(db)
            yield Files(db, roots)
            put_setting(db, "generation", uuid.uuid4().hex)

    def write(self, kind: str, arrays: Mapping[str, np.ndarray | Pieces], model: Model | None = None) -> PartFile:
        return write_part(self.store.parts, kind, arrays, model.file.name if model else "")

    def adopt(self, folder: Path, parts: Iterable[PartFile]) -> None:
        """Take in files that another process wrote durably on the same file system."""
        with translated(folder):
            for part in parts:
                os.replace(folder / part.name, self.store.parts / part.name)
            sync_folder(self.store.parts)

    def collect_garbage(self) -> None:
        """Delete the parts that the catalogue does not name. Readers that have mapped them keep their view."""
        named = {part.name for part in self.store.snapshot().files()}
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
