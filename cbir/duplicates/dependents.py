"""What would be lost or broken with a file, outside its own bytes, and whether the file itself is there to stay."""

import ctypes
import glob
import hashlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path

from cbir.duplicates.contents import UNREAD, Item, unique
from cbir.images.finding import Walk, is_litter
from cbir.images.formats import format_of, has_image_suffix
from cbir.text import composed

# Folders that are indexed, as they may be a person's own, but whose files may well be deleted without notice.
_TEMPORARY = re.compile(r"trash|recycle bin|recently deleted|\.cache|backups\.backupdb", re.IGNORECASE)
# Folders whose files belong to a program, which breaks without them and may replace them.
_PACKAGE = re.compile(
    r".*\.((migrated)?(photos?|ap)library|lrlibrary|lrdata|cocatalog|library|fcpbundle|imovielibrary|theater"
    r"|app|bundle|framework|xcassets|pages|key|numbers|rtfd|textbundle|scriv)|iphoto library|\.picasaoriginals",
    re.IGNORECASE | re.DOTALL,
)
_SIDECAR_FOLDERS = (".comments", ".AppleDouble", "NKSC_PARAM", "CaptureOne/Settings*")
_NUMBERED_TAKEOUT = re.compile(r"([^.]*)(\..*)(\(\d+\))\.json")  # a.jpg(1).json belongs to a(1).jpg
_LARGEST_CATALOGUE = 16 * 2**20  # bytes of a file that is searched for the names of the images beside it
# Extended attributes that the system keeps for itself.
_SYSTEM_ATTRIBUTES = re.compile(
    rb"(security|system|trusted|btrfs)\.|user\.DOSATTRIB|com\.apple\.(quarantine|provenance|macl|lastuseddate)"
)


def is_discarded(path: str) -> bool:
    """Return whether a file lies in a bin, a snapshot or a cache, by the given path or by its real one."""
    return any(is_litter(place) or _TEMPORARY.fullmatch(name) for place, name in _places(path))


def why_borrowed(path: str) -> str:
    """Return why a file may neither be deleted nor be relied on in place of another, or nothing."""
    if os.path.islink(path):
        return "it is a link"
    return next((f"it belongs to {name}" for _, name in _places(path) if _PACKAGE.fullmatch(name)), "")


def _places(path: str) -> Iterator[tuple[str, str]]:
    """Yield the path and name of a file and of each folder above it, by the given path and by its real one."""
    for place in dict.fromkeys((path, os.path.realpath(path))):
        while (split := os.path.split(place))[1]:
            yield place, split[1]
            place = split[0]


class Dependents:
    """Finds what depends on files, as the disk is now. Links are sought under `roots` and beside each file."""

    def __init__(self, roots: Iterable[str]) -> None:
        self._roots, self._folder = list(roots), cache(_Folder)

    @cached_property
    def _link_targets(self) -> set[str]:
        return {_folded(os.path.realpath(entry.path)) for entry in Walk().entries(*self._roots) if entry.is_symlink()}

    def of(self, path: str) -> frozenset[Item]:
        """Return the items that depend on a file. Equal sidecars and attributes give equal items."""
        try:
            folder, real = self._folder(os.path.dirname(path)), _folded(os.path.realpath(path))
            items = {*folder.dependents(os.path.basename(path)), *_extended_attributes(path)}
            if real in self._link_targets or real in folder.link_targets:
                items.add(unique("link from elsewhere"))
            if os.stat(path).st_nlink > 1:
                items.add(unique("hard link"))
        except OSError:
            return frozenset([unique(UNREAD)])
        return frozenset(items)


class _Folder:
    """One listing of a folder, and of the subfolders in which programs keep its sidecars."""

    def __init__(self, folder: str) -> None:
        self._by_stem: dict[str, list[tuple[str, str]]] = defaultdict(list)  # each file's name and path
        with os.scandir(folder) as listing:
            own = list(listing)
        self.link_targets = {_folded(os.path.realpath(entry.path)) for entry in own if entry.is_symlink()}
        below = (path for each in _SIDECAR_FOLDERS for path in glob.glob(f"{glob.escape(folder)}/{each}/*"))
        for path in [*(entry.path for entry in own if entry.is_file()), *filter(os.path.isfile, below)]:
            name = _NUMBERED_TAKEOUT.sub(r"\1\3\2.json", _folded(os.path.basename(path)))
            if name.startswith("._") or ".AppleDouble" in path:
                name = f"{name.removeprefix('._')}.appledouble"
            self._by_stem[name.partition(".")[0]].append((name, path))

    @cached_property
    def _catalogues(self) -> bytes:
        """The content of the text files that belong to no one image, such as .picasa.ini or captions.csv."""
        lone = (files for files in self._by_stem.values() if not any(format_of(path) for _, path in files))
        paths = (Path(path) for files in lone for _, path in files if not is_litter(path))
        texts = (path.read_bytes() for path in paths if path.stat().st_size <= _LARGEST_CATALOGUE)
        return b"\n".join(text for text in texts if b"\0" not in text).lower()

    def dependents(self, file_name: str) -> Iterator[Item]:
        name = _folded(file_name)
        stem = os.path.splitext(name)[0]
        for other, path in self._by_stem[name.partition(".")[0]]:
            if other == name or not other.startswith(f"{stem}."):
                continue
            if not has_image_suffix(other):
                with open(path, "rb") as file:
                    ending = other.removeprefix(name if other.startswith(f"{name}.") else stem)
                    yield "sidecar", (ending, hashlib.file_digest(file, "sha256").digest())
            elif _is_video(other) != _is_video(name):  # else the still could go in one folder and the film in another
                yield unique("Live Photo")
        if (mention := os.fsencode(file_name).lower()) in self._catalogues and re.search(
            rb"(?<![\w-])" + re.escape(mention), self._catalogues
        ):
            yield unique("mention in a file beside it")


def _is_video(name: str) -> bool:
    return has_image_suffix(name) and (found := format_of(name)) is not None and found.extra == "video"


def _folded(text: str) -> str:
    return composed(text).casefold()


def _extended_attributes(path: str) -> Iterator[Item]:
    """Yield the tags, ratings and comments that file managers keep beside a file's content.

    `os.listxattr` exists only on Linux. The C functions of macOS take further arguments, which Linux's ignore.
    """
    if sys.platform in ("linux", "darwin"):
        file, room = os.fsencode(path), ctypes.c_size_t(2**16)
        library, buffer = _c_library(), ctypes.create_string_buffer(room.value)
        length = library.listxattr(file, buffer, room, 0)
        for name in buffer.raw[: max(length, 0)].split(b"\0")[:-1]:
            if not _SYSTEM_ATTRIBUTES.match(name):
                length = library.getxattr(file, name, buffer, room, 0, 0)
                yield "extended attribute", (name, buffer.raw[:length] if length >= 0 else object())


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)
