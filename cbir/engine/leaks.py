"""Searching an index for duplicates: within itself, or against other indexes and plain folders."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from cbir.engine.discovering.duplicates import Grouping, Wanted
from cbir.engine.discovering.groups import Groups
from cbir.engine.editing import Editing
from cbir.engine.progress import Reporter
from cbir.engine.segments.parts import Parts
from cbir.engine.updating.update import PathLike
from cbir.errors import ImageError, InputError
from cbir.store import Store

_log = logging.getLogger("cbir")


def duplicate_groups(
    index: Editing, against: Sequence[Editing | PathLike] | None, wanted: Wanted, workers: int, report: Reporter
) -> Groups:
    def grouped(theirs: Parts | None) -> Groups:
        return index.with_parts(lambda own: Grouping(own, theirs, wanted, workers, report).groups())

    def in_folder(folder: Path) -> Groups:
        with (
            tempfile.TemporaryDirectory(prefix="cbir-", ignore_cleanup_errors=True) as scratch,
            Editing.build(scratch, [folder], workers=workers, progress=report) as other,
        ):
            if not len(other):
                raise InputError(f"{folder} is neither an index nor a folder with images that can be read")
            found, skipped = other.with_parts(grouped), [ImageError(each.id, each.reason) for each in other.skipped]
        moved = partial(replace, index=folder, key=0)
        groups = ([moved(copy) if copy.index == other.directory else copy for copy in group] for group in found)
        return Groups(groups, [*found.unread, *skipped])

    if against is not None and not against:
        raise InputError("`against` names no index; leave it out to find the duplicates within this one")
    others = [_opened(index, each) for each in against or ()]
    found = [in_folder(each) if isinstance(each, Path) else each.with_parts(grouped) for each in others] or [
        grouped(None)
    ]
    unread = {error.name: error for some in found for error in some.unread}
    if (groups := Groups((group for some in found for group in some), unread.values())).notice:
        _log.warning("%s", groups.notice)
    return groups


def _opened(index: Editing, other: Editing | PathLike) -> Editing | Path:
    if not isinstance(other, Editing):
        if not (store := Store(other)).exists():
            if not store.folder.is_dir():
                raise InputError(f"{store.folder} is neither an index nor a folder")
            return store.folder
        other = Editing.open(other)
    if index.directory.samefile(other.directory):
        raise InputError(f"{other.directory} is this same index; leave it out to find the duplicates within it")
    return other
