"""Reading a CSV or TSV of images and their keywords, as a spreadsheet saves it.

Which cells name an indexed image is known, so that decides the separator, the column and where the rows begin.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cbir.errors import InputError
from cbir.images.formats import has_image_suffix
from cbir.keywords.lexicon import keyword

_SEPARATORS = "\t,;|"
_BETWEEN_KEYWORDS = re.compile(r"[,;|\n]")
_BETWEEN_WORDS = re.compile(r"[,;|\s]")
_KEYWORD_HEADING = re.compile(r"((key[ _-]?)?words?|tags?|labels?|subjects?)[ _-]?\d*")

Lines = list[tuple[int, list[str]]]


class TagRow(NamedTuple):
    line: int
    image: str
    keywords: list[str]


def read_tags(file: Path, is_known: Callable[[str], bool]) -> list[TagRow]:
    try:
        text = file.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {file}: {(error.strerror or '').lower()}") from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{file} is not UTF-8 text; save it as CSV UTF-8")

    def recognised(separator: str) -> Counter[int]:
        lines = _lines(file, text, separator, strict=False)
        return Counter(
            at for _, cells in lines if len(cells) > 1 for at, cell in enumerate(cells) if cell and is_known(cell)
        )

    counts = {separator: recognised(separator) for separator in _SEPARATORS}
    separator = max(counts, key=lambda separator: counts[separator].total())
    if not counts[separator]:
        raise InputError(f"no row of {file} has an indexed image in one column and its keywords in another")
    lines, column = _lines(file, text, separator, strict=True), counts[separator].most_common(1)[0][0]
    lines = [(number, cells + [""] * (column + 1 - len(cells))) for number, cells in lines]
    first = next(
        at for at, (_, cells) in enumerate(lines) if is_known(cells[column]) or has_image_suffix(cells[column])
    )
    rows = [(number, cells) for number, cells in lines[first:] if cells not in (above for _, above in lines[:first])]
    wanted = _keyword_columns(file, lines[:first], rows, column)
    cells = [[cell for at, cell in enumerate(row) if at in wanted and cell] for _, row in rows]
    # Spaces separate keywords only in a file that mostly has no other way to.
    listed = sum(len(row) > 1 or bool(_BETWEEN_KEYWORDS.search("".join(row))) for row in cells)
    spaced = sum(len(row) == 1 and " " in row[0] and not _BETWEEN_KEYWORDS.search(row[0]) for row in cells)
    split = (_BETWEEN_KEYWORDS if listed >= spaced else _BETWEEN_WORDS).split
    return [
        TagRow(number, row[column], [word for cell in tags for word in map(keyword, split(cell)) if word])
        for (number, row), tags in zip(rows, cells, strict=True)
    ]


def _lines(file: Path, text: str, separator: str, strict: bool) -> Lines:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{file}, line {reader.line_num}: {error}; check its quotation marks") from error
    return [(number, cells) for number, cells in lines if any(cells)]


def _keyword_columns(file: Path, above: Lines, rows: Lines, image_column: int) -> set[int]:
    width = max(len(cells) for _, cells in rows)
    filled = {at for _, cells in rows for at, cell in enumerate(cells) if cell and at != image_column}
    header = next((cells for _, cells in reversed(above) if cells[image_column] and sum(map(bool, cells)) > 1), [])
    if named := [at for at, name in enumerate(header) if _KEYWORD_HEADING.fullmatch(keyword(name))]:
        following = next((at for at in range(named[-1] + 1, len(header)) if header[at]), width)
        return {*named, *range(named[-1], following)} - {image_column}
    worded = {at for at in filled if any(re.search(r"[^\W\d]", "".join(cells[at : at + 1])) for _, cells in rows)}
    if len(headings := [header[at] for at in sorted(worded) if at < len(header) and header[at]]) > 1:
        raise InputError(f"{file} has the columns {', '.join(headings)}; name the one with the keywords `keywords`")
    lists = (sum(bool(_BETWEEN_WORDS.search("".join(cells[at : at + 1]))) for _, cells in rows) for at in worded)
    if len(worded) > 1 and not headings and 2 * max(lists) > len(rows):
        raise InputError(f"{file} has several columns of text; add a header that names the right one `keywords`")
    return worded
