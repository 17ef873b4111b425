"""Writing an export: whole or not at all, and never over someone's own file."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from cbir.atomic import atomic_write
from cbir.engine.discovering.pairs import listed_names
from cbir.engine.exporting.descriptors import Vectors
from cbir.engine.exporting.hloc import group_of, write_group
from cbir.engine.exporting.tables import arrow, table_of_entries
from cbir.engine.progress import Reporter
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.errors import ImageError, InputError, StorageError
from cbir.options import Filter
from cbir.parallel import stream
from cbir.ranking.protocols import EMBEDDINGS
from cbir.version import __version__

_MARK = "cbir_export"  # the attribute that shows a file to be an export, and holds the version
_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
_GROUP_ROWS = 1024  # of a Parquet file, which are in memory together
_CHUNK_ROWS = 64  # whole rows, and few enough for HDF5's cache, as they are written one at a time

_log = logging.getLogger("cbir")


def export(
    parts: Parts,
    file: Path,
    method: str | None,
    hloc: bool,
    root: str | None,
    filters: Filter,
    workers: int,
    report: Reporter,
) -> int:
    """Write a vector for each image or, for hloc, its local features. Return the number of images written."""
    as_table = _is_table(file, hloc)
    if as_table:
        arrow()  # before any slow work
    _check_target(file, as_table)
    snapshot = parts.snapshot
    if hloc:
        names = listed_names(snapshot, root, filters)
        entries = sorted(snapshot.entries(names).values(), key=lambda entry: names[entry.position])
    elif root:
        raise InputError("a root is for the names that hloc reads; without hloc, ids are written whole")
    else:
        method = method or ("embedding" if EMBEDDINGS in snapshot.state.models else "vlad")
        entries = sorted(snapshot.entries(snapshot.filtered(filters).nonzero()[0]).values(), key=attrgetter("order"))
    if not entries:
        raise InputError("there is no image to export")
    vectors = Vectors(parts, method) if method else None

    def each(describe: Callable[[Entry], Any]) -> Iterator[tuple[Entry, Any]]:
        for done, described in enumerate(zip(entries, stream(describe, entries, workers), strict=True), 1):
            yield described
            report("Exporting", done, len(entries))

    try:
        if vectors and as_table:
            with atomic_write(file) as temporary:
                return _write_table(temporary, vectors, entries, each(vectors.of))
        # Through a Python file, so that a full disk is an ordinary error.
        with atomic_write(file) as temporary, open(temporary, "x+b") as raw, h5py.File(raw, "w") as content:
            content.attrs[_MARK] = __version__
            if vectors and not hloc:
                return _write_vectors(content, vectors, each(vectors.of), len(entries))
            for entry, group in each(partial(group_of, snapshot, vectors)):
                write_group(content, names[entry.position], group)
            return len(entries)
    except ImageError as error:
        cure = "bring them back, or run `cbir index` if they have changed or gone"
        raise InputError(f"this export needs the photos: {error}; {cure}") from error
    except OSError as error:
        raise StorageError(f"cannot write {file}: {(error.strerror or str(error)).lower()}") from error


def _is_table(file: Path, hloc: bool) -> bool:
    """Return whether the name asks for Parquet and not HDF5, or refuse it if it asks for neither."""
    if (suffix := file.suffix.lower()) in _HDF5_SUFFIXES or (suffix == ".parquet" and not hloc):
        return suffix == ".parquet"
    raise InputError(f"cannot export to {file}: end the name in .h5{'' if hloc else ' or .parquet'}")


def _check_target(file: Path, as_table: bool) -> None:
    """Refuse a name that cannot be written, and any existing file but an empty one or an earlier export."""
    if not file.parent.is_dir():
        raise InputError(f"cannot write {file}: the folder {file.parent} does not exist")
    if not file.exists() or (file.is_file() and not file.stat().st_size):
        return
    if as_table:
        import pyarrow.parquet as pq

        with suppress(OSError, ValueError):
            if file.is_file() and _MARK.encode() in (pq.read_schema(file).metadata or {}):
                return
    with suppress(OSError):
        if file.is_file():
            with h5py.File(file, "r") as content:
                if _MARK in content.attrs:
                    return
    raise InputError(f"{file} exists and is not an export made by cbir; choose another name")


def _write_table(file: Path, vectors: Vectors, entries: list[Entry], described: Iterable[tuple[Entry, Any]]) -> int:
    """Write a row for each image that has a vector, a row group at a time, and return how many have."""
    pa = arrow()
    import pyarrow.parquet as pq

    mirrored = pa.array([vectors.is_mirrored(entry) for entry in entries])
    table, written = table_of_entries(entries, mirrored=mirrored, vector=pa.nulls(len(entries))), 0
    found = ((at, vector) for at, (_, vector) in enumerate(described) if vector is not None)
    with ExitStack() as stack:
        while some := dict(islice(found, _GROUP_ROWS)):
            rows = np.array(list(some.values()), np.float32)
            column = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
            group = table.take(list(some)).set_column(table.column_names.index("vector"), "vector", column)
            if not written:
                schema = group.schema.with_metadata({_MARK: __version__, "method": vectors.method})
                writer = stack.enter_context(pq.ParquetWriter(stack.enter_context(open(file, "xb")), schema))
            writer.write_table(group)
            written += len(some)
    return _counted(vectors, written, len(entries))


def _counted(vectors: Vectors, written: int, count: int) -> int:
    """Return the number of rows that were written, with a warning or an error if images were left out."""
    if not written:
        raise InputError(f"no image has a vector for {vectors.method}, so there is nothing to export")
    if written < count:
        _log.warning("left out %d image(s) with no vector, being blank or unread", count - written)
    return written


def _write_vectors(content: h5py.File, vectors: Vectors, described: Iterable[tuple[Entry, Any]], count: int) -> int:
    """Write a row for each of the `count` images that has a vector, and return how many have."""
    kept = list[Entry]()
    for entry, vector in described:
        if vector is not None:
            if not kept:
                chunk = min(count, _CHUNK_ROWS), len(vector)
                rows = content.create_dataset("vectors", (count, len(vector)), np.float32, chunks=chunk)
            rows[len(kept)] = vector
            kept.append(entry)
    written = _counted(vectors, len(kept), count)
    rows.resize(written, axis=0)
    content.attrs["method"] = vectors.method
    content["ids"] = np.array([_as_bytes(entry) for entry in kept], h5py.string_dtype())
    content["mirrored"] = np.array([vectors.is_mirrored(entry) for entry in kept])
    content["pages"] = np.array([entry.page or 0 for entry in kept], np.int32)
    content["seconds"] = np.array([np.nan if entry.seconds is None else entry.seconds for entry in kept])
    return written


def _as_bytes(entry: Entry) -> bytes:
    if "\0" in entry.id:
        raise InputError(f"HDF5 cannot hold the id {entry.id!r}; give the entry another")
    return os.fsencode(entry.id) if entry.record.name is None else entry.id.encode(errors="surrogateescape")
