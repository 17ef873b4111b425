"""Find the pictures that show the same thing, where in them, and whether mirrored."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cbir.errors import (
    ClusterError,
    Error,
    ImageError,
    IndexDamagedError,
    IndexLockedError,
    IndexNotFoundError,
    IndexVersionError,
    InputError,
    ModelError,
    StorageError,
)

if TYPE_CHECKING:
    from cbir.engine.check import check
    from cbir.engine.index import Index
    from cbir.engine.results import CheckReport, Copy, Hit, IndexInfo, Skipped, UpdateReport, WordsReport
    from cbir.measures import Match, distance, match, similarity
    from cbir.neighbours import nearest_neighbours

__version__ = "0.2.0"
__all__ = [
    "CheckReport",
    "ClusterError",
    "Copy",
    "Error",
    "Hit",
    "ImageError",
    "Index",
    "IndexDamagedError",
    "IndexInfo",
    "IndexLockedError",
    "IndexNotFoundError",
    "IndexVersionError",
    "InputError",
    "Match",
    "ModelError",
    "Skipped",
    "StorageError",
    "UpdateReport",
    "WordsReport",
    "check",
    "distance",
    "match",
    "nearest_neighbours",
    "similarity",
]

# Imported on first use, so that `import cbir` and `cbir --help` do not wait for OpenCV and numba.
_MODULES = {
    "Index": "cbir.engine.index",
    "nearest_neighbours": "cbir.neighbours",
    "check": "cbir.engine.check",
    **dict.fromkeys(
        ("CheckReport", "Copy", "Hit", "IndexInfo", "Skipped", "UpdateReport", "WordsReport"), "cbir.engine.results"
    ),
    **dict.fromkeys(("Match", "distance", "match", "similarity"), "cbir.measures"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'cbir' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
