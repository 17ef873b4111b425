"""Reading a table of images and their metadata. Its cells stay text."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cbir.errors import InputError
from cbir.images.formats import has_image_suffix
from cbir.keywords.tables import Table, read_table
from cbir.text import composed

_IMAGE_HEADING = re.compile(r"^(file|image|photo|picture|item|sku)$|(\b|_|file)(id|name|path)$", re.IGNORECASE)


class MetadataRow(NamedTuple):
    line: int
    image: str
    values: dict[str, str]  # by heading; an empty cell is an empty text


def read_metadata_table(file: Path, is_known: Callable[[str], bool]) -> list[MetadataRow]:
    table = read_table(file, is_known, "metadata")
    line, header = _header(file, table)
    names = {at: composed(name) for at, name in enumerate(header) if name and at != table.column}
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise InputError(f"{file}, line {line}: {count} columns are headed {name}; give each its own heading")
    rows = [(number, cells) for number, cells in table.above + table.rows if number > line]
    for number, cells in rows:
        # A first column without a heading holds the row numbers that pandas and R write.
        if stray := [cell for at, cell in enumerate(cells) if cell and at not in (0, table.column, *names)]:
            raise InputError(
                f"{file}, line {number}: {stray[0]!r} is under no heading of line {line}; add one, or put quotation"
                " marks around a cell that has the separator in it"
            )
    return [
        MetadataRow(number, cells[table.column], {name: "".join(cells[at : at + 1]) for at, name in names.items()})
        for number, cells in rows
    ]


def _header(file: Path, table: Table) -> tuple[int, list[str]]:
    """Titles may come before it, and after it rows whose ids are not in the index, which look no different."""
    used = {at for _, cells in table.rows for at, cell in enumerate(cells) if cell} - {table.column}

    def merit(row: tuple[int, list[str]]) -> tuple[int, bool]:
        named = used.intersection(at for at, cell in enumerate(row[1]) if cell)
        return len(named), bool(_IMAGE_HEADING.search(row[1][table.column]))

    above = [row for row in table.above if any(cell for at, cell in enumerate(row[1]) if at != table.column)]
    if not above:
        raise InputError(f"{file} has no header; add a first row that names each column")
    by_file_names = has_image_suffix(table.rows[0][1][table.column])  # so an unknown image was told from a title
    return max(reversed(above) if by_file_names else above, key=merit)
