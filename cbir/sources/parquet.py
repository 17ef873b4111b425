"""Parquet files with a column of encoded pictures: plain bytes, or Hugging Face's pair of `bytes` and `path`."""

import json
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any

from cbir.errors import ImageError
from cbir.images.formats import FORMATS
from cbir.sources.protocols import (
    LIMITS,
    Item,
    Kind,
    Source,
    Wanted,
    attempt,
    check_length,
    require,
    too_compressed,
    unpacking,
)
from cbir.sources.remote import open_file
from cbir.urls import is_url, public

_PICTURE_ROWS, _PLAIN_ROWS = 16, 1024  # that are decoded at a time
_BUFFER_BYTES = 1 << 20  # without one, pyarrow reads a row group's whole column


class Parquet(Source):
    """A picture's address is its column and row. Its id ends with its `path`, or else with its row's number."""

    _cursor: tuple[tuple[str, int], int, list[Any], Iterator[Any]] | None = None  # where, first row, values, the rest

    @cached_property
    def _file(self) -> Any:
        require("pyarrow", self.location)
        import pyarrow.parquet as pq

        file = self._opened.enter_context(open_file(self.location))
        return pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)

    @cached_property
    def _starts(self) -> list[int]:
        """The first row of each row group, and the number of rows."""
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        return [0, *accumulate(group.num_rows for group in groups)]

    def items(self, wanted: Wanted) -> Iterator[Item]:
        require("pyarrow", self.location)
        with unpacking(self.location):
            columns = self._picture_columns()
            plain = [field.name for field in self._file.schema_arrow if _is_plain(field.type)]
            for column, path in columns.items():
                for number, row in enumerate(self._rows([*plain, path] if path else plain)):
                    name = (row.pop(column, None) or {}).get("path") or ""
                    own = public(name) if is_url(name) else name or str(number)
                    label = self._id_of(f"{column}/{own}" if len(columns) > 1 else own)
                    address = json.dumps([column, number])
                    content = attempt(self.read, address) if wanted(label, self._version) else None
                    numbered = not name or self._names[own] > 1
                    yield Item(label, Kind.PARQUET, address, self._version, row, 0, numbered, content)

    def _picture_columns(self) -> dict[str, str | None]:
        """Return the columns of pictures, each with the field that names them if there is one."""
        from pyarrow import types

        columns = {}
        for field in self._file.schema_arrow:
            inner = {each.name: each.type for each in field.type} if types.is_struct(field.type) else {}
            if _is_binary(inner.get("bytes", field.type)):
                columns[field.name] = f"{field.name}.path" if "path" in inner else None
        if len(columns) > 1:
            columns = {name: path for name, path in columns.items() if self._starts_with_pictures(name)}
        if not columns:
            raise ImageError(self.location, "it has no column of image bytes")
        return columns

    def _starts_with_pictures(self, column: str) -> bool:
        rows = range(min(_PICTURE_ROWS, self._starts[-1]))
        values = (attempt(self.read, json.dumps([column, row])) for row in rows)
        heads = [value[:1024] for value in values if isinstance(value, bytes)]
        return not heads or any(row.distinct and row.matches(head) for head in heads for row in FORMATS)

    def _rows(self, columns: list[str]) -> Iterator[dict[str, Any]]:
        for group in range(self._file.num_row_groups):
            self._check_ratio(group)
            for batch in self._file.iter_batches(_PLAIN_ROWS, [group], columns, use_threads=False):
                yield from batch.to_pylist() if columns else ({} for _ in range(batch.num_rows))

    def _check_ratio(self, number: int) -> None:
        group = self._file.metadata.row_group(number)
        columns = [group.column(at) for at in range(group.num_columns)]
        excess = sum(each.total_uncompressed_size - LIMITS.max_ratio * each.total_compressed_size for each in columns)
        if excess > LIMITS.allowance_bytes:
            raise too_compressed(self.location)

    def read(self, address: str, side: int | None = None) -> bytes:
        column, row = json.loads(address)
        with unpacking(self.location):
            value = self._value(column, row)
        if not (content := value["bytes"] if isinstance(value, dict) else value):
            raise ImageError(self.location, "its row holds no image bytes")
        check_length(self.location, len(content))
        return content

    def _value(self, column: str, row: int) -> Any:
        """Return one cell. Reading goes on from the last, unless that lies later or in another row group."""
        group, cursor, self._cursor = bisect(self._starts, row) - 1, self._cursor, None
        if not cursor or cursor[0] != (column, group) or cursor[1] > row:
            batches = self._file.iter_batches(_PICTURE_ROWS, [group], [column], use_threads=False)
            cursor = (column, group), self._starts[group], [], batches
        place, first, values, batches = cursor
        while row >= first + len(values):
            first, values = first + len(values), next(batches).column(0)
        self._cursor = place, first, values, batches
        return values[row - first].as_py()


def _is_binary(kind: Any) -> bool:
    from pyarrow import types

    return types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind)


def _is_plain(kind: Any) -> bool:
    """Return whether a column holds single values or lists of texts, and not bytes, vectors or records."""
    from pyarrow import types

    if types.is_list(kind) or types.is_large_list(kind):
        return types.is_string(kind.value_type) or types.is_large_string(kind.value_type)
    if types.is_dictionary(kind):
        return _is_plain(kind.value_type)
    return not (types.is_nested(kind) or _is_binary(kind) or types.is_fixed_size_binary(kind))
