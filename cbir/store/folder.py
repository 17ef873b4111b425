"""An index's folder, as a reader sees it."""

import gc
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from cbir.errors import IndexDamagedError, IndexNotFoundError, IndexVersionError
from cbir.store import checksums
from cbir.store.backup import lead_of
from cbir.store.catalogue import Catalogue
from cbir.store.connection import setting, transaction
from cbir.store.failures import damaged, translated
from cbir.store.parts import FILE_NAME, PartFile, fault_of, read_part
from cbir.store.pending import pending_parts
from cbir.store.records import State
from cbir.store.roots import Roots
from cbir.store.schema import FORMAT_VERSION, has_checksums, migrate, version_of


class _CachedCommit(NamedTuple):
    generation: tuple[str, int]  # with the format, which a migration changes without a commit
    roots: Roots
    migrated: sqlite3.Connection | None


class Mapper(Protocol):
    """A reader that keeps an index's files mapped between searches."""

    store: "Store"

    def unmap(self) -> None: ...


MAPPERS = weakref.WeakValueDictionary[int, Mapper]()  # all in this process, by their `id`


def unmap_all(folder: Path) -> None:
    """Make this process's readers of an index let go of its files. Each maps them again at its next search."""
    for reference in MAPPERS.valuerefs():
        if (mapper := reference()) and os.path.realpath(mapper.store.folder) == os.path.realpath(folder):
            mapper.unmap()
    gc.collect()  # cached rankers and their parts refer to each other


class Store:
    """The files of one index, and the ways to read them. It never changes them; `Writer` does."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(os.path.abspath(os.path.expanduser(folder)))
        self.catalogue = self.folder / "catalogue.sqlite"
        self.backup = self.folder / "catalogue.backup"
        self.lock = self.folder / "cbir.lock"
        self.parts = self.folder / "parts"
        self.incoming = self.folder / "incoming"  # parts from a cluster's workers, until they are committed
        self.rebuilding = self.folder / "rebuild"  # an index with new options, until it takes this one's place
        self.comparisons = self.folder / "duplicates.json.gz"  # what readers have found; it may go at any time
        self.motifs = self.folder / "motifs.json.gz"  # likewise
        self.groups = self.folder / "groups.json.gz"  # likewise
        self.cached_results = self.comparisons, self.motifs, self.groups
        self.unclaimed = self.folder / "unclaimed"  # what a repair could not account for
        self._cached: _CachedCommit | None = None
        self._sharing = threading.RLock()

    def exists(self) -> bool:
        """Return whether there is an index here, even a damaged one."""
        with translated(self.folder):
            return self.catalogue.exists() or self.backup.exists() or bool(self.part_files())

    def part_files(self) -> list[Path]:
        return [path for path in self.parts.glob("*") if FILE_NAME.fullmatch(path.name)]

    def size(self) -> int:
        """Return the bytes of all files in the folder, an unfinished rebuild's included."""
        total = 0
        for folder, _, names in os.walk(self.folder):
            for name in names:
                with suppress(OSError):  # a writer has just deleted it
                    total += os.path.getsize(os.path.join(folder, name))
        return total

    def require(self) -> None:
        if not self.exists():
            raise IndexNotFoundError(f"there is no index in {self.folder}; create one with `cbir index PATH`")

    def transaction(self, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        if not os.path.exists(self.catalogue):
            self.require()
            raise damaged(self.catalogue, "is missing")
        return transaction(self.catalogue, write)

    @contextmanager
    def reading(self) -> Iterator[Catalogue]:
        """Yield the latest commit. An older format is migrated in memory, so that reading never changes an index."""
        with self.transaction() as db:
            generation, seen = (setting(db, "generation"), version_of(db)), self._cached
            if seen is None or seen.generation != generation:
                migrated = self._migrated(db, checksums.SMALL)
                seen = self._cached = _CachedCommit(generation, Roots(migrated or db, self.folder), migrated)
            with self._sharing if seen.migrated else nullcontext():
                yield Catalogue(seen.migrated or db, seen.roots)

    def _migrated(self, db: sqlite3.Connection, checked: Sequence[str]) -> sqlite3.Connection | None:
        """Verify the `checked` tables, and return a copy in today's format, or None if it is in that already."""
        if version_of(db) == FORMAT_VERSION:
            checksums.verify(db, checked)
            return None
        db.backup(copy := sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False))
        migrate(copy, self.parts, checked)
        return copy

    def generation(self) -> str:
        """Return the name of the latest commit."""
        with self.transaction() as db:
            return setting(db, "generation")

    def format_version(self) -> int:
        with self.transaction() as db:
            return version_of(db)

    def state(self) -> State:
        with self.reading() as catalogue:
            return catalogue.state()

    def faults_of_catalogue(self) -> dict[Path, str]:
        """Return what is wrong with the catalogue and with its backup. It reads both whole."""
        faults = {path: fault for path in (self.catalogue, self.backup) if (fault := self._fault_of(path))}
        if self.catalogue not in faults:
            with self.transaction() as db:
                if not has_checksums(db):  # its backup was only as new as the last finished write
                    return faults
                lead = lead_of(self.backup, db) or 0
                if not setting(db, "commits") and not self.backup.exists():  # it is about to be made
                    return {}
            if self.backup not in faults and lead not in (0, 1):
                faults[self.backup if lead < 0 else self.catalogue] = f"is {abs(lead)} commit(s) behind its twin"
        return faults

    def _fault_of(self, path: Path) -> str | None:
        if not path.exists():
            return "is missing"
        try:
            with transaction(path) as db:
                return self._catalogue_in(db).fault()
        except IndexVersionError as error:
            # A later cbir migrates both files. One bit of difference from a sound twin is damage.
            if path == self.catalogue and (
                self._fault_of(self.backup) or (error.version ^ FORMAT_VERSION).bit_count() > 1
            ):
                raise
            return "has a wrong format version"
        except (IndexDamagedError, ValueError, TypeError, KeyError):  # an older format has no checksums to warn first
            return "cannot be read"

    def _catalogue_in(self, db: sqlite3.Connection) -> Catalogue:
        migrated = self._migrated(db, checksums.ALL)
        return Catalogue(migrated or db, Roots(migrated or db, self.folder))

    def unaccounted(self) -> tuple[list[Path], int, bool]:
        """Return the parts that the backup does not name, its last key, and whether it may lack commits."""
        with transaction(self.backup) as db:
            state, older = self._catalogue_in(db).state(), not has_checksums(db)
        named = {file.name for file in state.files()}
        present = {path.name: path for path in self.part_files() if path.suffix == ".h5"}
        return (
            [present[name] for name in sorted(present.keys() - named)],
            state.last_key,
            older or not named <= present.keys(),
        )

    def read(self, part: PartFile, thorough: bool = False) -> dict[str, np.ndarray]:
        return read_part(self.parts, part, thorough)

    def faults(self, thorough: bool) -> dict[PartFile, str]:
        """Return the damaged files of the current state, with what is wrong.

        Files that a writer retires do not count.
        """

        def files() -> list[PartFile]:
            state = self.state()
            pending = pending_parts(self.parts, state.generation) if thorough else []
            return [*state.files(), *(file for model, parts in pending for file in (model.file, *parts.values()))]

        faults = {part: fault for part in files() if (fault := fault_of(self.parts, part, thorough))}
        return {part: faults[part] for part in files() if part in faults} if faults else {}

    def require_whole(self) -> None:
        """Refuse an index with a missing or cut file. Reads no file's content."""
        for part, fault in self.faults(thorough=False).items():
            raise damaged(self.parts / part.name, fault)
