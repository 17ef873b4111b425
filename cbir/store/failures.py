"""Operating system and SQLite failures as cbir's errors."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cbir.errors import IndexDamagedError, StorageError

_NOT_DAMAGE = ("FULL", "IOERR", "BUSY", "LOCKED", "READONLY", "CANTOPEN", "PERM", "NOMEM")


def damaged(file: Path, cause: str) -> IndexDamagedError:
    return IndexDamagedError(f"the index is damaged: {file} {cause}; run `cbir check --repair`")


@contextmanager
def translated(file: Path) -> Iterator[None]:
    """Report a failure while using `file` by its name, cause and cure."""
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # SQLite quotes a damaged schema in its message
        code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if not code.startswith(_NOT_DAMAGE):
            raise damaged(file, f"cannot be read ({error})") from error
        raise _storage_error(file, str(error), full=code == "FULL") from error
    except OSError as error:
        raise _storage_error(file, error.strerror or str(error), error.errno in (errno.ENOSPC, errno.EDQUOT)) from error


def _storage_error(file: Path, cause: str, full: bool) -> StorageError:
    cure = "free some space" if full else "check the disk and its permissions"
    return StorageError(f"cannot use {file}: {cause.lower()}; nothing committed is lost: {cure}, then run it again")
