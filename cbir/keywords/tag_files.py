"""Reading a table of images and their keywords."""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cbir.errors import InputError
from cbir.keywords.lexicon import keyword
from cbir.keywords.tables import Table, read_table

_BETWEEN_KEYWORDS = re.compile(r"[,;|\n]")
_BETWEEN_WORDS = re.compile(r"[,;|\s]")
_KEYWORD_HEADING = re.compile(r"((key[ _-]?)?words?|tags?|labels?|subjects?)[ _-]?\d*")
_PHRASE_OR_KEYWORD = re.compile(r'\s*"([^"]*)"|([^,;|\n]+)')
_PHRASE_OR_WORD = re.compile(r'"([^"]*)"|([^,;|\s]+)')
_LIST = re.compile(r"""\[(.*)\]|\{(.*)\}|c?\((\s*['"].*)\)|set\(\)|character\(0\)|\(\)""", re.DOTALL)
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"' r"|'(?:[^'\\]|\\.)*'")
# What R, pandas, Excel and databases write for an empty cell.
_MISSING = {"NA", "<NA>", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N"}


class TagRow(NamedTuple):
    line: int
    image: str
    keywords: list[str]


def read_tags(
    file: Path, is_known: Callable[[str], bool], image_column: str | int | None = None, encoding: str = "utf-8"
) -> list[TagRow]:
    """Read each row's image and keywords. A header is optional."""
    table = read_table(file, is_known, "keywords", image_column, encoding, _MISSING)
    wanted = _keyword_columns(table)
    cells = [[cell for at, cell in row.cells.items() if at in wanted] for row in table.rows]
    # Quotes mark a phrase, unless the program that saved the file put them around every cell.
    phrases = [
        len(tags) == 1
        and f'"{tags[0]}"' in (line := table.lines[row.line - 1])
        and f'"{row.cell(table.column)}"' not in line
        for row, tags in zip(table.rows, cells, strict=True)
    ]
    by_spaces = _spaces_separate([tags for tags, phrase in zip(cells, phrases, strict=True) if not phrase])
    return [
        TagRow(
            row.line,
            row.cell(table.column),
            [word for cell in tags for word in _keywords(cell, by_spaces and not phrase)],
        )
        for row, tags, phrase in zip(table.rows, cells, phrases, strict=True)
    ]


def _spaces_separate(rows: list[list[str]]) -> bool:
    """Say whether spaces separate keywords in this file.

    They do if it mostly has no other separator, unless it has one keyword a row and a few of those are phrases.
    """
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


def _keyword_columns(table: Table) -> set[int]:
    """Return the columns headed as keywords, with any unheaded ones that follow, or else the columns of text."""
    header = table.header.cells if table.header else {}
    if named := [at for at, name in header.items() if _KEYWORD_HEADING.fullmatch(keyword(name))]:
        following = min((at for at in header if at > named[-1]), default=math.inf)
        return {at for at in table.other_columns() if at in named or named[-1] < at < following}
    cells = [(at, cell) for row in table.rows for at, cell in row.cells.items() if at != table.column]
    worded = {at for at, cell in cells if re.search(r"[^\W\d]", cell)}
    if len(headings := [header[at] for at in sorted(worded) if at in header]) > 1:
        raise InputError(
            f"{table.file} has the columns {', '.join(headings)}; name the one with the keywords `keywords`"
        )
    lists = Counter(at for at, cell in cells if at in worded and _BETWEEN_WORDS.search(cell))
    if len(worded) > 1 and not headings and 2 * max(lists.values(), default=0) > len(table.rows):
        raise InputError(f"{table.file} has several columns of text; add a header that names the right one `keywords`")
    return worded
