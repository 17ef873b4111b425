"""Reading the list of paths for `--from`, as a shell, an editor, a file manager or a spreadsheet saves it."""

import csv
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from urllib.parse import unquote_to_bytes

from cbir.cli.common import notify
from cbir.errors import InputError
from cbir.images.formats import has_image_suffix
from cbir.text import decode_guessing
from cbir.urls import is_url

_QUOTED = re.compile(r"\"(.*)\"|'(.*)'|\u201c(.*)\u201d|\u2018(.*)\u2019")
_FILE_URL = re.compile(r"file:(?://(?:localhost)?(?=/))?(/.*)", re.IGNORECASE)
_SEPARATORS = "\t,;|"


def read_listing(file: str) -> list[str]:
    """The paths, spelled as they are on disk. One that is not there is kept, for the update to name."""
    try:
        text, encoding = decode_guessing(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the list {file}: {(error.strerror or '').lower()}") from error
    except UnicodeError as error:
        raise InputError(f"the list {file} is damaged text ({error})") from error
    if "\0" in text:
        raise InputError(f"the list {file} is not text with one path a line; save it as such")
    disk, paths = _Disk(), list[str]()
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        if not line.strip(f' "{_SEPARATORS}'):
            continue
        if path := next(filter(None, map(disk.find, _readings(line, encoding))), None) or _url_in(line):
            paths.append(path)
        elif photo := next(filter(has_image_suffix, map(_bare, (line, *_cells(line)))), None):
            paths.append(photo)
        elif paths or re.search(r"[/\\]", line):
            paths.append(_bare(line.strip(_SEPARATORS)))
        else:
            notify(f"{file}, line {number}: took {line.strip()!r} for a heading, as there is no such file or folder")
    if not paths:
        raise InputError(f"the list {file} names no paths")
    return paths


def _url_in(line: str) -> str | None:
    """Return a line's URL, unless the row also names a photo on the disk, of which that may be only the origin.

    A comma may be part of a URL, as in IIIF, so only one after an image's name ends it.
    """
    cells = [_bare(cell) for cell in (line.partition("\t")[0], *_cells(line))]
    urls = [cell for cell in cells if is_url(cell)]
    if not urls or (not is_url(cells[0]) and any(has_image_suffix(cell) and "://" not in cell for cell in cells)):
        return None
    return min(filter(has_image_suffix, urls), key=len, default=urls[0])


def _readings(line: str, encoding: str) -> Iterator[str]:
    """What the line may mean, the most literal first, as a file can really be named with quotes or spaces."""
    yield _os_text(line)
    if not encoding.startswith("utf"):  # from `find`, on a disk whose names are in several encodings
        with suppress(UnicodeError):
            yield os.fsdecode(line.encode(encoding))
    for name in (line, *_cells(line)):
        # Not just any cell: the start of a name with a comma in it may be the name of a folder.
        if has_image_suffix(bare := _bare(name)) or name.strip(f' "{_SEPARATORS}') == line.strip(f' "{_SEPARATORS}'):
            yield bare
            yield bare.replace("\\", "/")


def _cells(line: str) -> Iterator[str]:
    """Of the line as a row of a table, by each separator."""
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            yield from filter(None, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))


def _bare(name: str) -> str:
    """Without spaces and quotes around it, and as a path if it is a file's URL."""
    name = name.strip()
    if quoted := _QUOTED.fullmatch(name):
        name = quoted[quoted.lastindex or 0]
    if url := _FILE_URL.fullmatch(name):
        return re.sub(r"^/(?=[A-Za-z]:)", "", os.fsdecode(unquote_to_bytes(url[1])))
    return _os_text(name)


def _os_text(name: str) -> str:
    """In a form that can be passed to the system, even under a locale that lacks its letters."""
    return os.fsdecode(name.encode(errors="surrogatepass"))


class _Disk:
    """Finds a file whose name reads the same, but is stored with its accents apart or in another encoding."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, list[str]]] = {}

    def find(self, path: str) -> str | None:
        if os.path.lexists(path := os.path.expanduser(path)):
            return path
        found = ""
        for name in PurePath(path).parts:
            if not os.path.lexists(os.path.join(found, name)):
                alike = () if name.isascii() else self._names_in(found).get(_reading_of(name), ())
                if len(alike) != 1:
                    return None
                name = alike[0]
            found = os.path.join(found, name)
        return found

    def _names_in(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._folders:
            names = self._folders[folder] = {}
            with suppress(OSError):
                for name in os.listdir(folder or "."):
                    names.setdefault(_reading_of(name), []).append(name)
        return self._folders[folder]


def _reading_of(name: str) -> str:
    with suppress(UnicodeError):
        name = decode_guessing(os.fsencode(name))[0]
    return unicodedata.normalize("NFC", name)
