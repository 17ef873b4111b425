"""Writing an export whole or not at all, and never over someone's own file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from cbir.errors import InputError, StorageError
from cbir.version import __version__

_MARK = "cbir_export"  # the attribute that holds the version


def check_target(file: Path) -> None:
    if not file.parent.is_dir():
        raise InputError(f"cannot write {file}: the folder {file.parent} does not exist")
    if file.exists() and not (file.is_file() and (not file.stat().st_size or _is_export(file))):
        raise InputError(f"{file} exists and is not an export made by cbir; choose another name")


def _is_export(file: Path) -> bool:
    try:
        with h5py.File(file, "r") as content:
            return _MARK in content.attrs
    except OSError:
        return False


@contextmanager
def writing(file: Path) -> Iterator[h5py.File]:
    temporary = file.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        # Through a Python file, so that a full disk is an ordinary error.
        with open(temporary, "x+b") as raw, h5py.File(raw, "w") as content:
            content.attrs[_MARK] = __version__
            yield content
        os.replace(temporary, file)
    except OSError as error:
        raise StorageError(f"cannot write {file}: {(error.strerror or str(error)).lower()}") from error
    finally:
        temporary.unlink(missing_ok=True)
