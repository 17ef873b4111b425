"""The one writer of an index: its lock, commits and tidying."""

import os
import shutil
import sqlite3
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from cbir.atomic import TEMPORARY_FILES, sync_folder
from cbir.declarations import Declaration
from cbir.errors import Error, IndexLockedError, InputError
from cbir.store import checksums
from cbir.store.backup import lead_of, mirrored, write_copy
from cbir.store.changes import Changes
from cbir.store.connection import connected, put_setting, setting, transaction
from cbir.store.failures import damaged, translated
from cbir.store.folder import Store, unmap_all
from cbir.store.parts import PartFile, Pieces, write_part
from cbir.store.pending import pending_parts
from cbir.store.records import Model, State
from cbir.store.roots import Roots
from cbir.store.schema import FORMAT_1, FORMAT_VERSION, migrate, version_of
from cbir.version import __version__

_LOCK_TIMEOUT_SECONDS = 2.0
_SYSTEM_FILES = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}

_queues: dict[str, threading.RLock] = {}  # this process's writers wait their turn, by the index's real folder
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_queues.clear)


class Writer:
    """The holder of an index's write lock. Use it as `with Writer.locked(store) as writer`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._state: State | None = None

    @property
    def state(self) -> State:
        """The last commit, which nobody else can change."""
        self._state = self._state or self.store.state()
        return self._state

    @classmethod
    @contextmanager
    def locked(cls, store: Store, create: bool = False, repairing: bool = False) -> Iterator["Writer"]:
        """Hold the lock, which the system releases if the process dies.

        `create` allows a new or empty folder, and `repairing` a damaged index.
        """
        with _queues.setdefault(os.path.realpath(store.folder), threading.RLock()), _locked(store, create):
            writer = cls(store)
            if store.exists() and not repairing:
                store.require_whole()
                writer.begin()
            yield writer
            writer.collect_garbage()

    def create(self, options: Mapping[str, Any]) -> None:
        """Write an empty catalogue and its backup."""
        own = {"generation": uuid.uuid4().hex, "location": os.path.realpath(self.store.folder), "exclude": []}
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            db.executescript(FORMAT_1)
            migrate(db, self.store.parts)
            for name, value in {**own, "options": options, "version": __version__}.items():
                put_setting(db, name, value)
            checksums.seal(db, checksums.SMALL)
            write_copy(db, self.store.catalogue)
            write_copy(db, self.store.backup)

    def discard(self) -> None:
        """Undo `create`, for an index that never held anything."""
        with translated(self.store.catalogue):
            for path in (*self.store.part_files(), self.store.backup, self.store.catalogue):
                path.unlink()

    def begin(self, renew_backup: bool = False) -> None:
        """Migrate the catalogue, bring its backup into step, and take in what searches have derived."""
        store = self.store
        with store.transaction() as db:
            outdated = version_of(db) < FORMAT_VERSION
            lead = None if outdated else lead_of(store.backup, db)
        if lead != 0 or renew_backup:
            if fault := store.faults_of_catalogue().get(store.catalogue):  # the backup may be the better one
                raise damaged(store.catalogue, fault)
            if outdated:
                with translated(store.catalogue), connected(store.catalogue) as db:
                    db.execute("VACUUM")  # up to format 2, deleted rows were not overwritten
                with store.transaction(write=True) as db:
                    migrate(db, store.parts)
            with store.transaction() as db:
                write_copy(db, store.backup)
        shutil.rmtree(store.incoming, ignore_errors=True)
        self._commit_pending()

    @contextmanager
    def commit(self) -> Iterator[Changes]:
        """Yield the means to change the catalogue. The changes are committed together, unless the block raises."""
        with mirrored(self.store.catalogue, self.store.backup) as db:
            roots = Roots(db, self.store.folder)
            changes = Changes(db, roots)
            if roots.index_moved:
                _follow_sources(changes, setting(db, "location"), os.path.realpath(self.store.folder))
                roots.record_move()
            yield changes
            put_setting(db, "generation", uuid.uuid4().hex)
            put_setting(db, "commits", setting(db, "commits") + 1)
            self._state = None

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

    def take_over(self, other: Store) -> None:
        """Switch to the parts of an index of the same images, in one commit, and delete it."""
        with other.reading() as catalogue:
            state, images = catalogue.state(), catalogue.image_rows()
        with translated(self.store.parts):
            self.store.parts.mkdir(exist_ok=True)
            for file in state.files():  # linked, so that the other is whole until the commit
                (self.store.parts / file.name).unlink(missing_ok=True)
                try:
                    os.link(other.parts / file.name, self.store.parts / file.name)
                except OSError:  # as on FAT; an interruption just now means starting again
                    os.replace(other.parts / file.name, self.store.parts / file.name)
            sync_folder(self.store.parts)
        with self.commit() as changes:
            changes.take_over(state, images)
        self.discard_rebuild()

    def discard_rebuild(self) -> None:
        """Delete the index in `rebuild/`, if there is one."""
        self._delete([path for path in self.store.rebuilding.rglob("*") if path.is_file()])
        shutil.rmtree(self.store.rebuilding, ignore_errors=True)

    def _commit_pending(self) -> None:
        if pending := pending_parts(self.store.parts, self.store.generation()):
            with self.commit() as changes:
                for model, parts in pending:
                    state = changes.state()
                    known = {"", *(other.file.name for other in state.models.values())}
                    if model.follows in known and (model.file.name in known or model.name not in state.staged):
                        changes.activate_model(model)
                        for segment, part in parts.items():
                            changes.put_part(segment, model, part)

    def collect_garbage(self) -> None:
        """Delete the parts that the catalogue does not name. Readers that have mapped them keep their view."""
        named = {part.name for part in self.state.files()}
        strays = [path for path in self.store.part_files() if path.name not in named]
        strays += [path for folder in (self.store.folder, self.store.parts) for path in folder.glob(TEMPORARY_FILES)]
        if not strays:
            return
        try:
            self.store.require_whole()
        except Error:  # a stray may be all that is left of what a damaged catalogue names wrongly
            return
        self._delete(strays)

    def _delete(self, paths: Sequence[Path]) -> None:
        """Delete files, unmapping them first where Windows needs that. What another process holds waits for later."""
        if held := [path for path in paths if not _try_to_delete(path)]:
            unmap_all(self.store.folder)
            for path in held:
                _try_to_delete(path)

    def set_aside(self, files: Iterable[Path]) -> None:
        """Move files to where no writer deletes them."""
        with translated(self.store.unclaimed):
            for path in files:
                self.store.unclaimed.mkdir(exist_ok=True)
                os.replace(path, self.store.unclaimed / path.name)

    def restore_backup(self) -> None:
        with transaction(self.store.backup) as db:
            write_copy(db, self.store.catalogue)


def _follow_sources(changes: Changes, old_index: str, index: str) -> None:
    """Follow the archives that have moved along with the index, as `Roots` does the folders."""
    for source in (source for source in changes.sources() if os.path.isabs(source.label)):
        with suppress(OSError, ValueError):  # it is not there, or on another Windows drive
            real, version = os.path.realpath(source.label), source.origin.version if source.origin else ""
            beside = os.path.normpath(os.path.join(index, os.path.relpath(real, old_index)))
            if beside != real and version.startswith(f"{os.path.getsize(beside)} "):  # and no stranger of its name
                changes.move_sources(source.label, beside)


def _try_to_delete(path: Path) -> bool:
    with suppress(OSError):
        path.unlink(missing_ok=True)
        return True
    return False


@contextmanager
def _locked(store: Store, create: bool) -> Iterator[None]:
    import filelock

    lock = filelock.FileLock(store.lock)
    with translated(store.folder):
        if not create:
            store.require()
        elif not store.exists():
            _claim(store)
        try:
            lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS)
        except filelock.Timeout:
            raise IndexLockedError(
                f"another process is writing to the index in {store.folder}; try again when it has finished"
            ) from None
    try:
        yield
    finally:
        lock.release()


def _claim(store: Store) -> None:
    """Make the folder, or accept one that holds nothing but what an interrupted start leaves."""
    if store.folder.exists() and not store.folder.is_dir():
        raise InputError(f"{store.folder} is a file; choose a new or empty folder for the index")
    store.folder.mkdir(parents=True, exist_ok=True)
    leftovers = {store.lock.name, *(path.name for path in store.folder.glob(TEMPORARY_FILES))}
    if set(os.listdir(store.folder)) - leftovers - _SYSTEM_FILES and not store.exists():
        raise InputError(f"{store.folder} is not empty and is not an index; choose a new or empty folder for the index")
