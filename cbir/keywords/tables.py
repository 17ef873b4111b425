"""Reading a CSV or TSV whose rows are about images, as a spreadsheet saves it.

Which cells name an indexed image is known, so that decides the separator, the column and where the rows begin.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple

from cbir.errors import InputError
from cbir.images.formats import has_image_suffix
from cbir.text import decoded

_SEPARATORS = "\t,;|"
_WRONG_CODE_PAGE = re.compile(r"[^\0-\x7f]{4}")  # no Western word has as many accents in a row

Lines = list[tuple[int, list[str]]]  # each with its number


class Table(NamedTuple):
    written: list[str]  # the file's lines as they are
    above: Lines  # titles and the header
    rows: Lines
    column: int  # that names the images


def read_table(
    file: Path,
    is_known: Callable[[str], bool],
    about: str,
    nothing: Container[str] = (),
    images: str = "an indexed image",
) -> Table:
    """`images` and `about` say what the columns hold. A cell that is one of `nothing` counts as empty."""
    try:
        text, encoding = decoded(file.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {file}: {(error.strerror or '').lower()}") from error
    except UnicodeError as error:
        raise InputError(f"{file} is damaged text ({error})") from error
    if "\0" in text or (not encoding.startswith("utf") and _WRONG_CODE_PAGE.search(text)):
        raise InputError(f"{file} is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8")
    written = io.StringIO(text, newline=None).readlines()

    def recognised(separator: str) -> Counter[int]:
        """For each column, how many images it names."""
        lines = (cells for _, cells in _lines(file, written, separator, nothing, strict=False) if len(cells) > 1)
        named = {(at, cell) for cells in lines for at, cell in enumerate(cells) if cell and is_known(cell)}
        return Counter(sorted(at for at, _ in named))

    counts = {separator: recognised(separator) for separator in _SEPARATORS}
    separator = max(counts, key=lambda separator: counts[separator].total())
    if not counts[separator]:
        raise InputError(f"no row of {file} has {images} in one column and its {about} in another")
    lines, column = _lines(file, written, separator, nothing, strict=True), counts[separator].most_common(1)[0][0]
    lines = [(number, cells + [""] * (column + 1 - len(cells))) for number, cells in lines]
    first = next(
        at for at, (_, cells) in enumerate(lines) if is_known(cells[column]) or has_image_suffix(cells[column])
    )
    repeated = {tuple(cells) for _, cells in lines[:first]}
    return Table(written, lines[:first], [row for row in lines[first:] if tuple(row[1]) not in repeated], column)


def _lines(file: Path, written: list[str], separator: str, nothing: Container[str], strict: bool) -> Lines:
    reader = csv.reader(written, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        lines = [
            (reader.line_num, ["" if cell.strip() in nothing else cell.strip() for cell in cells]) for cells in reader
        ]
    except csv.Error as error:
        raise InputError(f"{file}, line {reader.line_num}: {error}; check its quotation marks") from error
    return [(number, cells) for number, cells in lines if any(cells)]
