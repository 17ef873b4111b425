"""An index's folder, as a reader sees it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cbir.errors import IndexNotFoundError
from cbir.store import catalogue
from cbir.store.failures import damaged, translated
from cbir.store.files import Files
from cbir.store.parts import FILE_NAME, PartFile, fault_of, read_part
from cbir.store.roots import Roots
from cbir.store.segments import Snapshot, read_snapshot


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(os.path.abspath(os.path.expanduser(folder)))
        self.catalogue = self.folder / "catalogue.sqlite"
        self.backup = self.folder / "catalogue.backup"
        self.lock = self.folder / "cbir.lock"
        self.parts = self.folder / "parts"
        self.incoming = self.folder / "incoming"  # parts from a cluster's workers, until they are committed
        self._roots: tuple[str, Roots] | None = None

    def exists(self) -> bool:
        """Whether there is an index here, even a damaged one."""
        with translated(self.folder):
            return self.catalogue.exists() or self.backup.exists() or bool(self.part_files())

    def part_files(self) -> list[Path]:
        return [path for path in self.parts.glob("*") if FILE_NAME.fullmatch(path.name)]

    def require(self) -> None:
        if not self.exists():
            raise IndexNotFoundError(f"there is no index in {self.folder}; create one with `cbir index PATH`")

    def transaction(self, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        if not os.path.exists(self.catalogue):
            self.require()
            raise damaged(self.catalogue, "is missing")
        return catalogue.transaction(self.catalogue, write)

    @contextmanager
    def files(self) -> Iterator[Files]:
        """The records, for reading."""
        with self.transaction() as db:
            generation, cached = catalogue.setting(db, "generation"), self._roots
            if cached is None or cached[0] != generation:
                self._roots = cached = generation, Roots(db, self.folder)
            yield Files(db, cached[1])

    def setting(self, name: str, optional: bool = False) -> Any:
        with self.transaction() as db:
            return catalogue.setting(db, name, optional)

    def format_version(self) -> int:
        with self.transaction() as db:
            return db.execute("PRAGMA user_version").fetchone()[0]

    def snapshot(self) -> Snapshot:
        with self.transaction() as db:
            return read_snapshot(db)

    def read(self, part: PartFile, thorough: bool = False) -> dict[str, np.ndarray]:
        return read_part(self.parts, part, thorough)

    def faults(self, thorough: bool) -> dict[PartFile, str]:
        """The damaged files of the current state, with what is wrong. Files that a writer retires do not count."""
        faults = {part: fault for part in self.snapshot().files() if (fault := fault_of(self.parts, part, thorough))}
        return {part: faults[part] for part in self.snapshot().files() if part in faults} if faults else {}

    def require_whole(self) -> None:
        """Refuse an index with a missing or cut file. Reads no file's content."""
        for part, fault in self.faults(thorough=False).items():
            raise damaged(self.parts / part.name, fault)
