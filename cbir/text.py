"""Reading and showing users' text."""

import unicodedata
from contextlib import suppress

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
    return "".join(ascii(character)[1:-1] if _is_unsafe(character) else character for character in str(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spreadsheet_text(value: object) -> str:
    """A cell that no spreadsheet takes for a formula."""
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _is_unsafe(character: str) -> bool:
    category = unicodedata.category(character)
    return category in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(character) in _BIDI_CONTROLS
