"""What an export holds."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import h5py
import numpy as np

from cbir.engine.discovering.pairs import listed_names
from cbir.engine.exporting.hloc import Group, group_of, write_group
from cbir.engine.exporting.target import check_target, writing
from cbir.engine.exporting.unflipped import Vectors
from cbir.engine.progress import Reporter
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.errors import ImageError, InputError
from cbir.options import Narrowing
from cbir.parallel import stream
from cbir.ranking.protocols import EMBEDDINGS

T = TypeVar("T")
_CHUNK_ROWS = 64  # whole rows, and few enough for HDF5's cache, as they are written one at a time

_log = logging.getLogger("cbir")


def export(
    parts: Parts,
    file: Path,
    method: str | None,
    hloc: bool,
    root: str | None,
    narrowing: Narrowing,
    workers: int,
    report: Reporter,
) -> int:
    """Returns the number of images written."""
    check_target(file)
    if hloc:
        return _export_for_hloc(parts, file, method, root, narrowing, workers, report)
    if root:
        raise InputError("a root is for the names that hloc reads; without hloc, ids are written whole")
    return _export_vectors(parts, file, method, narrowing, workers, report)


def _export_vectors(
    parts: Parts, file: Path, method: str | None, narrowing: Narrowing, workers: int, report: Reporter
) -> int:
    """A row for each image, in the order of their ids."""
    snapshot, method = parts.snapshot, method or ("embedding" if EMBEDDINGS in parts.snapshot.state.models else "vlad")
    entries = sorted(snapshot.entries(snapshot.narrowed(narrowing).nonzero()[0]).values(), key=lambda each: each.order)
    _require_some(entries)
    vectors, kept = Vectors(parts, method), list[Entry]()
    with writing(file) as content:
        for entry, vector in _each(vectors.of, entries, workers, report):
            if vector is not None:
                if not kept:
                    shape, chunk = ((count, len(vector)) for count in (len(entries), min(len(entries), _CHUNK_ROWS)))
                    rows = content.create_dataset("vectors", shape, np.float32, chunks=chunk)
                rows[len(kept)] = vector
                kept.append(entry)
        if not kept:
            raise InputError(f"no image has a vector for {method}, so there is nothing to export")
        rows.resize(len(kept), axis=0)
        content.attrs["method"] = method
        content["ids"] = np.array([_as_bytes(entry) for entry in kept], h5py.string_dtype())
        content["mirrored"] = np.array([vectors.is_mirrored(entry) for entry in kept])
        content["pages"] = np.array([entry.page or 0 for entry in kept], np.int32)
        content["seconds"] = np.array([np.nan if entry.seconds is None else entry.seconds for entry in kept])
    if len(kept) < len(entries):
        _log.warning("left out %d image(s) with no vector, being blank or unread", len(entries) - len(kept))
    return len(kept)


def _export_for_hloc(
    parts: Parts, file: Path, method: str | None, root: str | None, narrowing: Narrowing, workers: int, report: Reporter
) -> int:
    """A group for each image, under its name in a pair list."""
    snapshot = parts.snapshot
    names = listed_names(snapshot, root, narrowing)
    entries = sorted(snapshot.entries(names).values(), key=lambda entry: names[entry.position])
    _require_some(entries)
    vectors = Vectors(parts, method) if method else None

    def described(entry: Entry) -> Group:
        group = group_of(snapshot, entry)
        if vectors:
            group.arrays["global_descriptor"] = vectors.for_products(entry)
        return group

    with writing(file) as content:
        for entry, group in _each(described, entries, workers, report):
            write_group(content, names[entry.position], group)
    return len(entries)


def _require_some(entries: Sequence[Entry]) -> None:
    if not entries:
        raise InputError("there is no image to export")


def _as_bytes(entry: Entry) -> bytes:
    if "\0" in entry.id:
        raise InputError(f"HDF5 cannot hold the id {entry.id!r}; give the entry another")
    return os.fsencode(entry.id) if entry.record.name is None else entry.id.encode(errors="surrogateescape")


def _each(
    make: Callable[[Entry], T], entries: Sequence[Entry], workers: int, report: Reporter
) -> Iterator[tuple[Entry, T]]:
    try:
        for done, found in enumerate(zip(entries, stream(make, entries, workers), strict=True), 1):
            yield found
            report("Exporting", done, len(entries))
    except ImageError as error:
        cure = "bring them back, or run `cbir index` if they have changed or gone"
        raise InputError(f"this export needs the photos: {error}; {cure}") from error
