"""Results that readers keep beside the index, as compressed JSON. Such a file may be deleted at any time."""

import gzip
import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from cbir.atomic import atomic_write


def read_kept(file: Path, method: list[Any]) -> dict[str, Any]:
    """Return what a file holds, or nothing if it is missing, damaged or was found by another method."""
    with suppress(OSError, EOFError, ValueError, zlib.error):  # gzip's checksum shows any damage
        if (stored := json.loads(gzip.decompress(file.read_bytes())))["method"] == method:
            return stored
    return {}


def keep(file: Path, method: list[Any], **results: Any) -> None:
    """Replace the file, where that is possible. A read-only index finds its results anew each time."""
    with suppress(OSError), atomic_write(file) as temporary:
        temporary.write_bytes(gzip.compress(json.dumps({"method": method, **results}).encode(), 1))
