"""Writing a file whole or not at all."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_FILES = ".cbir-*.tmp"  # a glob for what a killed process can leave behind


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, then flush that file to the disk and rename it to `path`.

    If the block raises, `path` stays as it was. Each writer has a temporary file of its own, and the last one wins.
    """
    temporary = path.with_name(TEMPORARY_FILES.replace("*", uuid.uuid4().hex))
    try:
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Make the renames in a folder durable, where the system allows that."""
    if os.name == "posix" and os.access(path, os.R_OK):
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # CIFS cannot, and its server makes a rename durable
                raise
        finally:
            os.close(folder)
