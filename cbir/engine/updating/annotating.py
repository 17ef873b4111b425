"""The user's own metadata."""

from collections.abc import Mapping

from cbir.errors import InputError
from cbir.narrowing import json_of


def as_stored(label: str, metadata: object) -> dict[str, str]:
    """Each value as JSON."""
    if not isinstance(metadata, Mapping):
        raise InputError(f"the metadata of {label} must map names to values, not be of type {type(metadata).__name__}")
    stored = {}
    for name, value in metadata.items():
        if not isinstance(name, str) or not name:
            raise InputError(f"the metadata of {label} has the name {name!r}; a name is a text that is not empty")
        try:
            stored[name] = json_of(value)
        except InputError as error:
            raise InputError(f"{label}, {name}: {error}") from None
    return stored
