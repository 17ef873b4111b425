"""Results as Arrow tables: one row for each image, with one plain type in each column."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np

from cbir.engine.discovering.copy_groups import Copy, Groups
from cbir.engine.hit import Hit, Identified
from cbir.engine.results import Place
from cbir.engine.snapshot import Entry
from cbir.errors import InputError
from cbir.filters import text_of
from cbir.images.formats import install_advice


def _columns(text: str) -> dict[str, str]:
    return dict(column.split(":") for column in text.split())


_IMAGE = "id:string path:string page:int32 seconds:double key:int64"
_BOX = "x:double y:double width:double height:double"
_ENTRY_COLUMNS = _columns(f"{_IMAGE} width:int32 height:int32 bytes:int64 taken:timestamp[s]")
_COLUMNS: dict[type, dict[str, str]] = {
    Hit: _columns(
        f"rank:int32 {_IMAGE} score:double probability:double likely:bool verified:bool mirrored:bool inliers:int32"
        f" example:int32 occurrences:int32 {_BOX} taken:timestamp[s] link:string"
    ),
    Identified: _columns(
        f"rank:int32 id:string path:string key:int64 probability:double likely:bool {_BOX} alternatives:string"
    ),
    Copy: _columns(
        f"rank:int32 {_IMAGE} best:bool score:double relation:string reason:string redundant:bool width:int32"
        " height:int32 bytes:int64 index:string"
    ),
    Place: _columns(f"{_IMAGE} x:int32 y:int32 width:int32 height:int32"),
    object: _columns(f"rank:int32 {_IMAGE}"),
}
_NUMBERED_AS: dict[type, str] = {Hit: "query", Identified: "query", Place: "motif"}


def arrow() -> Any:
    if not find_spec("pyarrow"):
        raise InputError(f"a table {install_advice('sources')}")
    import pyarrow

    return pyarrow


def to_arrow(results: Any) -> Any:
    """Return a `pyarrow.Table` of hits, identified entries, duplicates, motifs, groups or an index's images.

    Each image has one row. A list of lists gets a first column, `query`, `group` or `motif`, that counts from 1.
    Each name in the metadata gets a column, as `metadata.NAME` if a fixed column has that name. Where its values are
    lists, objects or of several types, they are JSON text.
    """
    if hasattr(results, "with_parts"):
        entries = results.with_parts(lambda parts: parts.snapshot.entries(parts.snapshot.live.nonzero()[0], True))
        return table_of_entries(sorted(entries.values(), key=lambda entry: entry.order))
    if not isinstance(results, Iterable) or isinstance(results, str | bytes | Mapping):
        raise InputError(f"to_arrow takes a list of results or an index, not {type(results).__name__}")
    listed = list(results)
    nested = isinstance(results, Groups) or any(isinstance(each, list | tuple) for each in listed)
    groups = [each or () for each in listed] if nested else [listed]  # a query that failed has None
    found = [(number, rank, each) for number, group in enumerate(groups, 1) for rank, each in enumerate(group, 1)]
    kinds = {type(each) if type(each) in _COLUMNS else object for *_, each in found}
    if len(kinds) > 1 or not all(hasattr(each, "id") or isinstance(each, str | os.PathLike) for *_, each in found):
        raise InputError("to_arrow takes one kind of result at a time: hits, duplicates, motifs or groups")
    kind = kinds.pop() if kinds else Copy if isinstance(results, Groups) else Hit
    first = _NUMBERED_AS.get(kind, "group")
    columns = ({first: "int32"} if nested else {}) | _COLUMNS[kind]
    rows = [{first: number, "rank": rank, **_cells(each, columns)} for number, rank, each in found]
    return _table(columns, rows, [getattr(each, "metadata", {}) for *_, each in found])


def table_of_entries(entries: Sequence[Entry], **more: Any) -> Any:
    """Return a table of indexed images, with `more` columns before their metadata."""
    sizes = ({"width": each.size[0], "height": each.size[1], "bytes": each.record.stamp.size} for each in entries)
    rows = [_cells(entry, _ENTRY_COLUMNS) | size for entry, size in zip(entries, sizes, strict=True)]
    return _table(_ENTRY_COLUMNS, rows, [entry.metadata for entry in entries], more)


def _cells(result: Any, columns: Iterable[str]) -> dict[str, Any]:
    if isinstance(result, str | os.PathLike):  # as `duplicates` gives them
        return {"id": result, "path": None if isinstance(result, str) else result}
    cells = {name: getattr(result, name) for name in columns if hasattr(result, name)}
    if (outline := getattr(result, "outline", None)) is not None:
        box = [*outline.min(axis=0).tolist(), *np.ptp(outline, axis=0).tolist()]
        cells |= zip(_columns(_BOX), box, strict=True)
    if isinstance(result, Hit):
        cells["occurrences"] = len(result.outlines)
    elif isinstance(result, Identified):
        cells["alternatives"] = "; ".join(name for name, _ in result.alternatives)
    elif isinstance(result, Copy):
        cells |= {"relation": ", ".join(result.relation), "best": result.relation[0] in ("best", "sharpest")}
    elif isinstance(result, Place):
        cells |= zip(_columns(_BOX), result.box, strict=True)
    return cells


def _table(
    columns: Mapping[str, str],
    rows: Sequence[Mapping[str, Any]],
    metadata: Sequence[Mapping[str, Any]],
    more: Mapping[str, Any] | None = None,
) -> Any:
    pa, arrays = arrow(), {}
    for name, kind in columns.items():
        values = (row.get(name) for row in rows)
        arrays[name] = pa.array(list(map(_text, values) if kind == "string" else values), pa.type_for_alias(kind))
    arrays |= more or {}
    for name in (names := dict.fromkeys(name for own in metadata for name in own)):
        heading = name
        while heading in arrays or (heading != name and heading in names):
            heading = f"metadata.{heading}"
        arrays[heading] = _array_of([own.get(name) for own in metadata])
    return pa.table(arrays)


def _array_of(values: list[Any]) -> Any:
    pa, kinds = arrow(), {type(value) for value in values if value is not None}
    if kinds in ({bool}, {int}, {float}, {int, float}):
        with suppress(OverflowError, pa.ArrowInvalid):  # a number of over 64 bits stays exact as text
            return pa.array(values)
    return pa.array([None if value is None else text_of(value) for value in values], pa.string())


def _text(value: object) -> str | None:
    """Return a path or a text as valid UTF-8, which a file's name need not be."""
    return None if value is None else str(value).encode(errors="backslashreplace").decode()
