"""Reading and showing users' text."""

import codecs
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from cbir.errors import InputError

_UNDECODED = re.compile("[\udc80-\udcff]+")
_BIDI_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def read_text(file: Path, encoding: str = "utf-8") -> str:
    """Return the text of a file that is in this encoding, or that names itself UTF-16 by its byte-order mark.

    Nothing is guessed: any bytes read as some Windows code page, so a wrong guess would garble the text unnoticed.
    """
    advice = "save it as CSV UTF-8, or name its encoding, as in --encoding windows-1252 (encoding= in Python)"
    try:
        content = file.read_bytes()
        text = content.decode("utf-16" if content.startswith((codecs.BOM_LE, codecs.BOM_BE)) else encoding)
    except OSError as error:
        raise InputError(f"cannot read {file}: {(error.strerror or '').lower()}") from error
    except LookupError as error:
        raise InputError(f"there is no encoding {encoding!r}; for {file}, {advice}") from error
    except UnicodeError as error:
        raise InputError(f"{file} is not text in {encoding}; {advice}") from error
    if "\0" in text:
        raise InputError(f"{file} is not text in {encoding}; {advice}")
    return text.removeprefix("\ufeff")


def decode_guessing(content: bytes) -> tuple[str, str]:
    """Return text whose encoding nobody can name, such as a file name, with the encoding that ftfy guessed."""
    from ftfy import guess_bytes

    text, encoding = guess_bytes(content)
    return text.removeprefix("\ufeff"), encoding


def composed(name: str) -> str:
    """Return the name in Unicode's form NFC, even where an ASCII locale has left a file name's UTF-8 undecoded."""
    with suppress(UnicodeError):
        name = name.encode(errors="surrogateescape").decode()
    return unicodedata.normalize("NFC", name)


def printable(text: object) -> str:
    """Escape control characters and undecodable bytes, so that a name stays on one line and cannot drive a terminal."""
    if (whole := str(text)).isprintable():
        return whole
    return "".join(ascii(character)[1:-1] if _is_unsafe(character) else character for character in whole)


def readable(name: str) -> str:
    """Return a file name to show. Bytes that are not UTF-8 are read as Windows-1252, as old archives have them.

    >>> readable("caf\\udce9.jpg")
    'café.jpg'
    """
    return printable(
        _UNDECODED.sub(lambda run: run[0].encode(errors="surrogateescape").decode("cp1252", "replace"), composed(name))
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spreadsheet_text(value: object) -> str:
    """Return a cell that no spreadsheet takes for a formula."""
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _is_unsafe(character: str) -> bool:
    category = unicodedata.category(character)
    return category in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(character) in _BIDI_CONTROLS
