"""Reading a table of images and their keywords."""

import ast
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cbir.errors import InputError
from cbir.keywords.lexicon import keyword
from cbir.keywords.tables import Lines, read_table

_BETWEEN_KEYWORDS = re.compile(r"[,;|\n]")
_BETWEEN_WORDS = re.compile(r"[,;|\s]")
_KEYWORD_HEADING = re.compile(r"((key[ _-]?)?words?|tags?|labels?|subjects?)[ _-]?\d*")
_PHRASE_OR_KEYWORD = re.compile(r'\s*"([^"]*)"|([^,;|\n]+)')
_PHRASE_OR_WORD = re.compile(r'"([^"]*)"|([^,;|\s]+)')
_LIST = re.compile(r"""\[(.*)\]|\{(.*)\}|c?\((\s*['"].*)\)|set\(\)|character\(0\)|\(\)""", re.DOTALL)
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"' r"|'(?:[^'\\]|\\.)*'")
# What R, pandas, Excel and databases write for an empty cell.
_NOTHING = {"NA", "<NA>", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N"}


class TagRow(NamedTuple):
    line: int
    image: str
    keywords: list[str]


def read_tags(file: Path, is_known: Callable[[str], bool]) -> list[TagRow]:
    written, above, rows, column = read_table(file, is_known, "keywords", _NOTHING)
    wanted = _keyword_columns(file, above, rows, column)
    cells = [[cell for at, cell in enumerate(row) if at in wanted and cell] for _, row in rows]
    # Quotes mark a phrase, unless the program that saved the file put them around every cell.
    phrases = [
        len(tags) == 1 and f'"{tags[0]}"' in written[number - 1] and f'"{row[column]}"' not in written[number - 1]
        for (number, row), tags in zip(rows, cells, strict=True)
    ]
    by_spaces = _spaces_separate([tags for tags, phrase in zip(cells, phrases, strict=True) if not phrase])
    return [
        TagRow(number, row[column], [word for cell in tags for word in _keywords(cell, by_spaces and not phrase)])
        for (number, row), tags, phrase in zip(rows, cells, phrases, strict=True)
    ]


def _spaces_separate(rows: list[list[str]]) -> bool:
    """They do in a file that mostly has no other separator, unless it has one keyword a row and a few are phrases."""
    plain = [
        keyword(row[0]).split()
        for row in rows
        if len(row) == 1 and not _BETWEEN_KEYWORDS.search(row[0]) and not _LIST.fullmatch(row[0])
    ]
    spaced, single = [words for words in plain if len(words) > 1], [words[0] for words in plain if len(words) == 1]
    if sum(map(bool, rows)) - len(plain) >= len(spaced):
        return False
    stand_alone = set(single).issuperset
    return len(spaced) >= len(single) or 2 * sum(map(stand_alone, spaced)) > len(spaced)


def _keywords(cell: str, by_spaces: bool) -> list[str]:
    if listed := _LIST.fullmatch(cell):  # as Python, JSON, R or PostgreSQL print one
        cell, by_spaces = "".join(filter(None, listed.groups())), False
        if not re.search(r"\w", _STRING.sub("", cell)):
            return [word for literal in _STRING.findall(cell) if (word := keyword(_unescaped(literal)))]
    found = (_PHRASE_OR_WORD if by_spaces else _PHRASE_OR_KEYWORD).findall(cell)
    return [word for phrase, bare in found if (word := keyword(phrase or bare))]


def _unescaped(literal: str) -> str:
    try:
        return json.loads(literal) if literal.startswith('"') else ast.literal_eval(literal)
    except (ValueError, SyntaxError):
        return literal[1:-1]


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
