"""Walking folders for image files."""

import fnmatch
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from cbir.images.formats import is_image_file, suffix_of
from cbir.text import composed

_BINS = (
    r"\.Trash(es|-\d+)?|\$RECYCLE\.BIN|RECYCLER|[@#.]recycle|\.dtrash|\.globalTrash|\.(trashed|pending)-\d+-.*"
    r"|Network Trash Folder|files_trashbin|\.deleted|\.sync|\.dropbox\.cache"
)
_SNAPSHOTS = r"[#.~]snapshots?|@Recently-Snapshot|@sharesnap|\.zfs|\.stversions|files_versions|\.git"
_THUMBNAILS = r"\.(sh_)?thumbnails|\.thumbs|@eaDir|\.@__thumb|\.wdmc|Thumbs\.db"
_SYSTEM_FILES = r"\._.*|__MACOSX|\.AppleDouble|\.DS_Store|System Volume Information|lost\+found|desktop\.ini"
_TAR_SUFFIXES = (".tar", ".cbt", ".tgz", ".tbz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")
_ARCHIVES = {"zip": (".zip", ".cbz"), "tar": _TAR_SUFFIXES, "parquet": (".parquet",)}
_LITTER = re.compile("|".join((_BINS, _SNAPSHOTS, _THUMBNAILS, _SYSTEM_FILES)), re.IGNORECASE | re.DOTALL)


def archive_kind(name: str) -> str | None:
    """Return the kind of archive that a file's name says it is. A Parquet file counts as one."""
    return next((kind for kind, suffixes in _ARCHIVES.items() if name.lower().endswith(suffixes)), None)


def is_litter(path: str) -> bool:
    """Return whether a file or folder is a bin, a snapshot, a cache of thumbnails or a system's own file."""
    folder, name = os.path.split(path)
    if name == "Trash":  # a desktop's bin, and not a person's photos of trash
        return folder.endswith(os.path.join(".local", "share")) or os.path.isdir(os.path.join(path, "info"))
    return _LITTER.fullmatch(name) is not None or (name == "thumbnails" and os.path.basename(folder) == ".cache")


class Exclusions:
    """Globs for files and folders to leave out. Letter case and the way that accents are composed do not matter."""

    def __init__(self, globs: Iterable[str]) -> None:
        plain = {glob: _folded(re.sub(r"^(\./|\*+/)+", "", glob.replace(os.sep, "/"))).rstrip("/") for glob in globs}
        # Brackets are common in names, so they also stand for themselves.
        self._globs = [(glob, form) for glob, text in plain.items() for form in {text, text.replace("[", "[[]")}]
        self.matched: set[str] = set()  # those that have matched something

    def __bool__(self) -> bool:
        return bool(self._globs)

    def match(self, path: str, root: str) -> bool:
        """Return whether `path`, or a folder between it and `root`, is excluded. Folders above `root` never count."""
        return bool(self.matching(path, [""], root))

    def matching(self, start: str, endings: Sequence[str], root: str) -> set[int]:
        """Return the positions of the excluded ones among many paths that start alike."""
        folded, places = list(map(_folded, endings)), set[int]()
        for glob, form in self._globs:
            # A glob with a slash may begin with the root's own name.
            above = "" if os.path.isabs(form) else (os.path.dirname(root) if "/" in form else root).rstrip(os.sep)
            head, fits = _folded(start[len(above) :]), _pattern(form).match
            if found := {at for at, ending in enumerate(folded) if fits(head + ending)}:
                self.matched.add(glob)
                places |= found
        return places


def _folded(text: str) -> str:
    return (text if text.isascii() else composed(text)).replace(os.sep, "/").casefold()


@lru_cache(1024)
def _pattern(glob: str) -> re.Pattern[str]:
    """Return a pattern for what the glob names, and for all below that."""
    glob = glob if os.path.isabs(glob) else f"*/{glob}"
    return re.compile("|".join(map(fnmatch.translate, (glob, f"{glob}/*"))))


@dataclass
class Walk:
    """One pass over some folders. It enters each folder once, by its real path where it has the choice."""

    skip: Callable[[str], bool] = lambda path: False
    archives: list[str] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)  # other files, by extension
    unreadable: dict[str, str] = field(default_factory=dict)  # folders, with the cause
    mounts: list[str] = field(default_factory=list)  # linked or mounted subfolders, which can be unplugged
    _entered: set[tuple[int, int]] = field(default_factory=set)

    def avoid(self, folder: os.PathLike[str]) -> None:
        """Never enter `folder`, by any path."""
        status = os.stat(folder)
        self._entered.add((status.st_dev, status.st_ino))

    def files(self, *folders: str) -> Iterator[str]:
        """Yield the image files in a repeatable order."""
        for entry in self.entries(*folders):
            if archive_kind(entry.name):
                self.archives.append(entry.path)
            elif is_image_file(entry.path):
                yield entry.path
            else:
                self.passed_over[suffix_of(entry.name)] += 1

    def entries(self, *folders: str) -> Iterator[os.DirEntry[str]]:
        """Yield all that is neither a folder nor litter."""
        queue: deque[tuple[str, int | None]] = deque((folder, None) for folder in folders)
        while queue:
            folder, parent_device = queue.popleft()
            try:
                status = os.stat(folder)
                if status.st_ino and (status.st_dev, status.st_ino) in self._entered:
                    continue
                self._entered.add((status.st_dev, status.st_ino))
                with os.scandir(folder) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError as error:
                self.unreadable[folder] = (error.strerror or str(error)).lower()
                continue
            if parent_device is not None and (status.st_dev != parent_device or os.path.islink(folder)):
                self.mounts.append(folder)
            subfolders = []
            for entry in entries:
                if is_litter(entry.path) or self.skip(entry.path):
                    continue
                if entry.is_symlink() and os.path.isdir(entry.path):
                    queue.append((entry.path, status.st_dev))
                elif entry.is_dir(follow_symlinks=False):
                    subfolders.append((entry.path, status.st_dev))
                else:
                    yield entry
            queue.extendleft(reversed(subfolders))
