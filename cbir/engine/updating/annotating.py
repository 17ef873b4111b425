"""Checking and storing the user's own metadata."""

import logging
from collections.abc import Mapping
from pathlib import Path

from cbir.engine.results import MetadataReport
from cbir.engine.snapshot.names import Names, record_named
from cbir.errors import InputError, UnknownEntryError
from cbir.filters import json_of
from cbir.keywords.tables import read_metadata_table
from cbir.store import Writer
from cbir.urls import shown

_log = logging.getLogger("cbir")


def as_stored(label: object, metadata: object) -> dict[str, str]:
    """Check the metadata, and return it with each value as JSON."""
    if not isinstance(metadata, Mapping):
        raise InputError(f"the metadata of {label} must map names to values, not be of type {type(metadata).__name__}")
    stored = {}
    for name, value in metadata.items():
        if not isinstance(name, str) or not name:
            raise InputError(f"the metadata of {label} has the name {name!r}; a name is a text that is not empty")
        try:
            json_of(name)
            stored[name] = json_of(value)
        except InputError as error:
            raise InputError(f"{label}, {name!r}: {error}") from None
    return stored


def annotate(writer: Writer, name: object, metadata: object) -> None:
    values = {each: None if value == "null" else value for each, value in as_stored(name, metadata).items()}
    with writer.commit() as changes:
        if not (record := record_named(changes, name)):
            raise UnknownEntryError(f"{shown(name)} is not in the index")
        changes.annotate({record.id: values})


def load_table(
    writer: Writer, file: Path, image_column: str | int | None = None, encoding: str = "utf-8"
) -> MetadataReport:
    """Store a table's metadata in one commit. A table that contradicts itself changes nothing."""
    with writer.store.reading() as catalogue:
        names = Names(catalogue, file.parent)
    rows, unmatched = read_metadata_table(file, names.is_known, image_column, encoding), []
    stated: dict[int, dict[str, tuple[int, str]]] = {}  # by record and heading: the line and the cell
    for line, image, values in rows:
        try:
            own = stated.setdefault(names.record(image).id, {})
        except InputError as fault:
            unmatched.append(f"{file}, line {line}: {fault}")
            continue
        for heading, cell in values.items():
            earlier, before = own.get(heading, (0, ""))
            if before and cell and before != cell:
                raise InputError(
                    f"{file}, lines {earlier} and {line}: {image} has both {before!r} and {cell!r} as its {heading};"
                    " keep one row for each image"
                )
            own[heading] = (earlier, before) if before else (line, cell)
    for problem in unmatched:
        _log.warning("%s", problem)
    if not stated:
        raise InputError(f"no row of {file} names exactly one indexed image")
    with writer.commit() as changes:
        changes.annotate(
            {
                record: {heading: json_of(cell) if cell else None for heading, (_, cell) in own.items()}
                for record, own in stated.items()
            }
        )
    return MetadataReport(len(stated), list(rows[0].values), unmatched)
