"""Reading a CSV or TSV whose rows are about images, as a spreadsheet saves it.

The caller knows which cells name an image. That and the headings decide the separator, the image column and the header.
"""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cbir.errors import InputError
from cbir.images.formats import has_image_suffix
from cbir.text import composed, read_text

_SEPARATORS = "\t,;|"
# From the least to the most certain. `_heading_rank` numbers them from 1.
_IMAGE_HEADINGS = (
    re.compile(r"name|item|sku|key|identifier|.+[ _-]id|(item|object)[ _-]?(id|name)", re.IGNORECASE),
    re.compile(r"id|path|(source)?(file|image|img|photo|picture)[ _-]?(file|name|path|id)?", re.IGNORECASE),
)
_FOLDER_HEADING = re.compile(r"folder|directory|dir", re.IGNORECASE)
_CHOOSE_COLUMN = "name the right one with --image-column (image_column= in Python)"


class Row(NamedTuple):
    line: int
    cells: dict[int, str]  # by column, without the empty ones

    def cell(self, column: int) -> str:
        return self.cells.get(column, "")


class Table(NamedTuple):
    file: Path
    lines: list[str]  # as they are written
    header: Row | None
    rows: list[Row]
    column: int  # that names the images
    other_header: Row | None = None  # a row that could as well be the header

    def other_columns(self) -> set[int]:
        """Return the columns that hold something, apart from the image column."""
        return {at for row in self.rows for at in row.cells} - {self.column}

    def check_headings(self) -> None:
        """Refuse a cell under no heading, except in the first column, where pandas and R write row numbers."""
        for row in self.rows:
            for at, cell in row.cells.items():
                if self.header and at not in (0, self.column) and at not in self.header.cells:
                    raise InputError(
                        f"{self.file}, line {row.line}: {cell!r} is under no heading of line {self.header.line}; add"
                        " one, or put quotation marks around a cell that has the separator in it"
                    )


def read_table(
    file: Path,
    is_known: Callable[[str], bool],
    about: str,
    image_column: str | int | None = None,
    encoding: str = "utf-8",
    missing: Container[str] = (),
    images: str = "an indexed image",
) -> Table:
    """Split the file into a header and rows, and find the column that names the images.

    `image_column` is that column's heading, or its number from 1. A cell that is in `missing` counts as empty.
    `images` and `about` say, for error messages, what the columns should hold.
    """
    lines, is_known = io.StringIO(read_text(file, encoding), newline=None).readlines(), cache(is_known)
    wanted = None if image_column is None else composed(str(image_column)).strip().casefold()
    separator = max(_SEPARATORS, key=lambda each: _fit(_split(file, lines, each, missing), is_known, wanted))
    rows = _split(file, lines, separator, missing, strict=True)
    matches = defaultdict(list)  # for each column, the cells that name an image
    for row in rows:
        for at, cell in row.cells.items():
            if len(row.cells) > 1 and is_known(cell):
                matches[at].append(cell)
    readings = [_read_by(Table(file, lines, None, rows, at), is_known, wanted) for at in sorted(matches)]
    if wanted is not None:
        headed = [table for table in readings if _heading(table).casefold() == wanted]
        readings = headed or [table for table in readings if str(table.column + 1) == wanted]
    if not readings:
        where = "one column" if wanted is None else f"the column {image_column}"
        raise InputError(f"no row of {file} has {images} in {where} and its {about} in another")
    table = readings[0] if wanted is not None else _choose(readings, matches)
    return _with_folders(table, is_known)


def _split(file: Path, lines: list[str], separator: str, missing: Container[str], strict: bool = False) -> list[Row]:
    """Return the rows that are not empty. Unless it is `strict`, it stops quietly at a fault in the quoting."""
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), []
    try:
        for cells in reader:
            if filled := {at: cell for at, cell in enumerate(map(str.strip, cells)) if cell and cell not in missing}:
                rows.append(Row(reader.line_num, filled))
    except csv.Error as error:
        if strict:
            raise InputError(f"{file}, line {reader.line_num}: {error}; check its quotation marks") from error
    return rows


def _fit(rows: list[Row], is_known: Callable[[str], bool], wanted: str | None) -> tuple[int, bool, int]:
    """Score a separator by the file names, the image heading and the other known names that it lays bare."""
    cells = {cell for row in rows if len(row.cells) > 1 for cell in row.cells.items()}
    known = [cell for _, cell in cells if is_known(cell)]
    headed = any(_heading_rank(cell, wanted) for row in rows if max(row.cells) for cell in row.cells.values())
    return sum(map(has_image_suffix, known)), headed and bool(known), len(known)


def _heading_rank(cell: str, wanted: str | None = None) -> int:
    """Say how certainly this heading is that of the image column, from 0 up."""
    if composed(cell).casefold() == wanted and not wanted.isdigit():
        return len(_IMAGE_HEADINGS) + 1
    return max((rank for rank, pattern in enumerate(_IMAGE_HEADINGS, 1) if pattern.fullmatch(cell)), default=0)


def _heading(table: Table) -> str:
    return composed(table.header.cell(table.column)) if table.header else ""


def _read_by(table: Table, is_known: Callable[[str], bool], wanted: str | None) -> Table:
    """Separate the titles, the header and the rows, supposing that `table.column` names the images."""
    names = [row.cell(table.column) for row in table.rows]
    known = [at for at, name in enumerate(names) if name and len(table.rows[at].cells) > 1 and is_known(name)]
    first_file = next((at for at, name in enumerate(names) if has_image_suffix(name)), len(names))
    # A number in a title, or the heading itself, may be the name of an image by chance.
    headings = (at for at in range(min(first_file, known[-1])) if _heading_rank(names[at], wanted))
    headed = next((at for at in headings if at <= known[0] or not is_known(names[at])), -1)
    known = [at for at in known if at > headed]
    start = min(first_file, known[0])
    # The first rows may be about images that are not indexed. Their names look like the others.
    shapes = {_shape(names[at]) for at in known}
    while start > headed + 1 and "0" in _shape(names[start - 1]) and _shape(names[start - 1]) in shapes:
        start -= 1
    used = {at for row in table.rows[start:] for at in row.cells} - {0, table.column}

    def merit(row: Row) -> tuple[int, int, bool]:
        name = row.cell(table.column)
        return _heading_rank(name, wanted), len(used.intersection(row.cells)), not (name and is_known(name))

    above = sorted((row for row in table.rows[:start] if max(row.cells)), key=merit)
    if not above:
        return table._replace(rows=table.rows[start:])
    header, other = above[-1], above[-2] if len(above) > 1 else None
    by_words = any("0" not in _shape(names[at]) and not has_image_suffix(names[at]) for at in known)
    in_doubt = other and by_words and merit(other) == merit(header) and not merit(header)[0]
    repeated = {tuple(row.cells.items()) for row in table.rows[:start] if row.line <= header.line}
    rows = [row for row in table.rows if row.line > header.line and tuple(row.cells.items()) not in repeated]
    return table._replace(header=header, rows=rows, other_header=other if in_doubt else None)


def _shape(name: str) -> str:
    """Write each run of letters as `a` and each run of digits as `0`."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", name))


def _choose(readings: list[Table], matches: dict[int, list[str]]) -> Table:
    """Choose among the columns that name images, or raise if nothing but chance speaks for one.

    A column gives way to another that has a clearer heading, or file names where it has none, or the same images.
    """

    def evidence(table: Table) -> tuple[int, bool, int]:
        rank = -1 if _is_row_numbers(table) else _heading_rank(_heading(table))
        return rank, any(map(has_image_suffix, matches[table.column])), len(matches[table.column])

    scores = {table.column: evidence(table) for table in readings}
    best = max(readings, key=lambda table: scores[table.column])
    rank, has_files, _ = scores[best.column]
    alike, rivals = [], []
    for table in readings:
        known, (other_rank, other_files, _) = set(matches[table.column]), scores[table.column]
        pairs = ((row.cell(table.column), row.cell(best.column)) for row in best.rows)
        if all(_stem(cell) == _stem(name) for cell, name in pairs if cell in known):
            alike += [table] if other_files >= has_files and table.header == best.header else []
        elif other_files > has_files or (other_rank, other_files) == (rank, has_files):
            rivals.append(table.column)
    # Numbers match by chance, so they do not win over a heading merely because its images are not indexed.
    if best.header and rank < 1 and all(map(str.isdigit, matches[best.column])):
        rivals += [at for at, cell in best.header.cells.items() if _heading_rank(cell)]
        if rank < 0 and not rivals:
            raise InputError(f"{best.file}: only the row numbers of column 1 are names of images; {_CHOOSE_COLUMN}")
    if rivals:
        headings = best.header.cells if best.header else {}
        columns = " and ".join(headings.get(at, str(at + 1)) for at in sorted({best.column, *rivals}))
        raise InputError(f"{best.file}: the columns {columns} could each name the images; {_CHOOSE_COLUMN}")
    # Of a path and a bare file name, the path tells namesakes apart.
    return max([best, *alike], key=lambda table: any(re.search(r"[/\\]", cell) for cell in matches[table.column]))


def _is_row_numbers(table: Table) -> bool:
    """Say whether the column counts the rows without a heading, as pandas and R write it."""
    if not table.header or table.column or _heading(table):
        return False
    cells = [row.cell(0) for row in table.rows]
    return any(cells == [str(first + at) for at in range(len(cells))] for first in (0, 1))


def _stem(name: str) -> str:
    name = re.split(r"[/\\]", name)[-1].casefold()
    return name.rpartition(".")[0] if has_image_suffix(name) else name


def _with_folders(table: Table, is_known: Callable[[str], bool]) -> Table:
    """Put each row's folder in front of its file name, if a column so headed really holds the folders."""
    for at, heading in table.header.cells.items() if table.header else ():
        if _FOLDER_HEADING.fullmatch(heading):
            paths = ["/".join(filter(None, (row.cell(at).rstrip("/\\"), row.cell(table.column)))) for row in table.rows]
            if any(at in row.cells and is_known(path) for row, path in zip(table.rows, paths, strict=True)):
                rows = [
                    Row(row.line, row.cells | {table.column: path}) for row, path in zip(table.rows, paths, strict=True)
                ]
                return table._replace(rows=rows)
    return table


class MetadataRow(NamedTuple):
    line: int
    image: str
    values: dict[str, str]  # by heading; an empty cell is an empty text


def read_metadata_table(
    file: Path, is_known: Callable[[str], bool], image_column: str | int | None = None, encoding: str = "utf-8"
) -> list[MetadataRow]:
    """Read a table of images and their metadata, which must have a header. Its cells stay text."""
    table = read_table(file, is_known, "metadata", image_column, encoding)
    if not (header := table.header):
        raise InputError(f"{file} has no header; add a first row that names each column")
    if table.other_header:
        raise InputError(
            f"{file}: line {table.other_header.line} or line {header.line} could be the header; give the heading of"
            " the column that names the images with --image-column (image_column= in Python)"
        )
    headings = {at: composed(name) for at, name in header.cells.items() if at != table.column}
    for name, count in Counter(headings.values()).items():
        if count > 1:
            raise InputError(
                f"{file}, line {header.line}: {count} columns are headed {name}; give each its own heading"
            )
    table.check_headings()
    return [
        MetadataRow(row.line, row.cell(table.column), {name: row.cell(at) for at, name in headings.items()})
        for row in table.rows
    ]
