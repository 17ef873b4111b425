"""Reading and showing users' text."""

import re
import unicodedata
from contextlib import suppress

_UNDECODED = re.compile("[\udc80-\udcff]+")
_BIDI_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def decoded(content: bytes) -> tuple[str, str]:
    """The text and its encoding: UTF-16 after its mark, else UTF-8 if it is valid, else the Western code page."""
    from ftfy import guess_bytes

    text, encoding = guess_bytes(content)
    return text.removeprefix("\ufeff"), encoding


def composed(name: str) -> str:
    """With its accents in one form, even where an ASCII locale has left a file name's UTF-8 undecoded."""
    with suppress(UnicodeError):
        name = name.encode(errors="surrogateescape").decode()
    return unicodedata.normalize("NFC", name)


def printable(text: object) -> str:
    """On one line, with control characters and undecodable bytes escaped, so that a name cannot drive a terminal."""
    if (whole := str(text)).isprintable():
        return whole
    return "".join(ascii(character)[1:-1] if _is_unsafe(character) else character for character in whole)


def readable(name: str) -> str:
    """For a person to recognise. Bytes that are not UTF-8 are read in the Western code page, as old archives have them.

    >>> readable("caf\\udce9.jpg")
    'café.jpg'
    """
    return printable(
        _UNDECODED.sub(lambda run: run[0].encode(errors="surrogateescape").decode("cp1252", "replace"), composed(name))
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spreadsheet_text(value: object) -> str:
    """A cell that no spreadsheet takes for a formula."""
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _is_unsafe(character: str) -> bool:
    category = unicodedata.category(character)
    return category in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(character) in _BIDI_CONTROLS
