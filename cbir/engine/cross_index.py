"""Searching an index for duplicates: within itself, or against other indexes, plain folders and sources."""

import logging
import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from cbir.engine.discovering.copy_groups import Copy, Groups
from cbir.engine.discovering.duplicates import DuplicateFinder, DuplicateOptions
from cbir.engine.discovering.members import FolderSet, identity_on_disk
from cbir.engine.progress import Reporter
from cbir.engine.segments.parts import Parts
from cbir.engine.updating.update import PathLike
from cbir.errors import ImageError, InputError
from cbir.images.finding import Walk
from cbir.locators import WHOLE
from cbir.sources.opening import kind_of_file
from cbir.sources.remote import remember
from cbir.store import Store
from cbir.urls import check_slashes, is_url

if TYPE_CHECKING:
    from cbir.engine.index import Index

_log = logging.getLogger("cbir")


def duplicate_groups(
    index: "Index",
    against: "Sequence[Index | PathLike] | None",
    options: DuplicateOptions,
    workers: int,
    report: Reporter,
) -> Groups:
    def grouped(theirs: Parts | None) -> Groups:
        return index.with_parts(lambda own: DuplicateFinder(own, theirs, options, workers, report).groups())

    def in_folder(folder: Path | str) -> Groups:
        with (
            tempfile.TemporaryDirectory(prefix="cbir-", ignore_cleanup_errors=True) as scratch,
            type(index).build(scratch, [folder], archives=True, workers=workers, progress=report) as other,
        ):
            if not len(other):
                raise InputError(f"{folder} is neither an index nor a folder with images that can be read")
            found, skipped = other.with_parts(grouped), [ImageError(each.id, each.reason) for each in other.skipped]
        moved = partial(replace, index=Path(folder), key=0)
        groups = ([moved(copy) if copy.index == other.directory else copy for copy in group] for group in found)
        return Groups(groups, [*found.unread, *skipped])

    if against is not None and not against:
        raise InputError("`against` names no index; leave it out to find the duplicates within this one")
    others = [_opened(index, each) for each in against or ()]
    for folder in options.prefer:
        if not any(map(FolderSet([folder]).holds, chain.from_iterable(map(_files_of, [index, *others])))):
            raise InputError(f"cannot prefer {folder}: none of the images is in that folder")
    found = [in_folder(each) if isinstance(each, Path | str) else each.with_parts(grouped) for each in others] or [
        grouped(None)
    ]
    unread = {error.name: error for some in found for error in some.unread}
    if (groups := Groups(_without_shared_files(list(chain(*found))), unread.values())).notice:
        _log.warning("%s", groups.notice)
    return groups


def _without_shared_files(groups: list[list[Copy]]) -> list[list[Copy]]:
    """Return the groups with no file redundant that also stays, by another path or in another index or group."""
    files = [copy for group in groups for copy in group if copy.path and copy.locator == WHOLE]
    identities = {copy.path: identity_on_disk(str(copy.path)) for copy in files}
    staying = {identities[copy.path] for copy in files if not copy.redundant}
    return [
        [replace(copy, redundant=False) if identities.get(copy.path) in staying else copy for copy in group]
        for group in groups
    ]


def _files_of(images: "Index | Path | str") -> Iterable[str]:
    if isinstance(images, Path | str):
        return Walk().files(str(images))
    with images.store.reading() as catalogue:
        return [record.path for record in catalogue.indexed() if record.path]


def _opened(index: "Index", other: "Index | PathLike") -> "Index | Path | str":
    """Return another index or, for what has to be indexed first, its path or URL."""
    if isinstance(other, str) and is_url(other):
        return remember(other)
    if isinstance(other, str | os.PathLike):
        check_slashes(other)
        if not (store := Store(other)).exists():
            if not (store.folder.is_dir() or kind_of_file(str(store.folder))):
                raise InputError(f"{store.folder} is neither an index nor a folder")
            return store.folder
        other = type(index).open(other)
    if index.directory.samefile(other.directory):
        raise InputError(f"{other.directory} is this same index; leave it out to find the duplicates within it")
    return other
