"""The changes that a user asks for: bringing paths and entries up to date, removing, relocating."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from cbir.engine.identity import records_of_file
from cbir.engine.ingest import Ingest
from cbir.engine.results import UpdateReport
from cbir.engine.sources import Source
from cbir.engine.survey import Survey
from cbir.engine.upkeep import Upkeep
from cbir.errors import ImageError, InputError
from cbir.images import ImageLike, detach, file_of
from cbir.images.formats import install_advice, missing_extra, suffix_of
from cbir.store import Writer
from cbir.store.catalogue import put_setting
from cbir.store.files import Files, Record
from cbir.store.roots import Kind, is_within

PathLike: TypeAlias = str | os.PathLike[str]
Entry: TypeAlias = PathLike | tuple[Any, ImageLike]
Entries: TypeAlias = Iterable[Entry] | Entry

_log = logging.getLogger("cbir")


def absolute(path: PathLike) -> str:
    if not os.fspath(path) or "\0" in os.fsdecode(path):
        raise InputError(f"{os.fspath(path)!r} is not a path")
    return file_of(path) or ""


def update(
    upkeep: Upkeep, entries: Entries | None, exclude: Sequence[str], restore: bool, ingest: Ingest
) -> UpdateReport:
    """Index `entries`, or bring everything recorded up to date if that is None."""
    store, report = upkeep.writer.store, UpdateReport()
    upkeep.writer.collect_garbage()
    paths: dict[str, None] = {}
    if entries is not None:
        ingest(upkeep, _named_sources(upkeep, entries, paths), None, report)
    plan = Survey(store, None if entries is None else list(paths), exclude, restore, report).plan(upkeep.workers)
    with store.files() as files:
        index_moved = files.roots.index_moved
    if plan.roots or plan.follow or plan.drop or index_moved or list(exclude) != store.setting("exclude"):
        with upkeep.writer.commit() as files:
            put_setting(files.db, "exclude", list(exclude))
            for path, kind in plan.roots.items():
                files.roots.put(files.db, path, kind)
            files.delete(plan.drop)
            for change in plan.follow:
                files.follow(*change)
    ingest(upkeep, plan.extract, len(plan.extract), report)
    upkeep.finish()
    report.notices += upkeep.notices
    if upkeep.embeddings and (left := upkeep.embeddings.fill_in()):
        report.notices.append(
            f"{left} image(s) have no embedding, as their pixels are out of reach; they are found by local features"
            " alone until their files are back or they are added again"
        )
    _announce(report)
    return report


def _named_sources(upkeep: Upkeep, entries: Any, paths: dict[str, None]) -> Iterator[Source]:
    """Yield the (id, image) pairs as they come, so that a generator is never held whole, and collect the paths."""
    lone_pair = isinstance(entries, tuple) and len(entries) == 2 and _is_content(entries[1])
    if lone_pair or isinstance(entries, str | os.PathLike) or _is_content(entries) or not isinstance(entries, Iterable):
        entries = [entries]
    seen = set()
    for entry in entries:
        if isinstance(entry, str | os.PathLike):
            paths[absolute(entry)] = None
            continue
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise InputError(f"expected a folder, a file or an (id, image) pair, not {type(entry).__name__}")
        name, image = str(entry[0]), entry[1]
        lacking = upkeep.embeddings.lacking if upkeep.embeddings else set()
        with upkeep.writer.store.files() as files:
            previous = None if name in seen else files.named(name)
            if previous and lacking.intersection(files.keys_of(previous)):
                previous = None  # this is the only chance to see its pixels
        seen.add(name)
        content: Any
        try:
            content = None if file_of(image) else detach(image)
        except ImageError as error:
            content = error
        yield Source(file_of(image), name, content, previous)


def _is_content(value: object) -> bool:
    return isinstance(value, bytes | Image.Image) or (isinstance(value, np.ndarray) and value.dtype.kind in "buif")


def _announce(report: UpdateReport) -> None:
    waiting: Counter[tuple[str, str]] = Counter()
    for skipped in report.skipped:
        if skipped.path and (extra := missing_extra(str(skipped.path))) and skipped.reason == install_advice(extra):
            waiting[suffix_of(str(skipped.path)), skipped.reason] += 1
        else:
            _log.warning("skipped %s: %s", skipped.id, skipped.reason)
    for (suffix, advice), count in waiting.items():
        _log.warning("skipped %d %s file(s): reading them %s", count, suffix, advice)
    for notice in report.notices:
        _log.warning("%s", notice)


def remove(writer: Writer, targets: Iterable[PathLike]) -> None:
    """Remove ids, files and folders: all of them or, if one is unknown, none."""
    with writer.commit() as files:
        found = [(target, _matches(files, target)) for target in targets]
        for target, records in found:
            if not records and not files.roots.at(absolute(target)):
                raise InputError(f"{target} is not in the index; nothing was removed")
        for target, records in found:
            if any(record.name is not None for record in records):
                files.delete(records)
            elif len(records) == 1 and not is_within(os.path.dirname(records[0].label), absolute(target)):
                files.keep_out(records[0])
            else:
                files.delete(records)
                _remove_folder(files, absolute(target))


def _matches(files: Files, target: PathLike) -> list[Record]:
    if named := files.named(str(target)):
        return [named]
    path = absolute(target)
    return list(files.under([path]).values()) or records_of_file(files, path)[:1]


def _remove_folder(files: Files, folder: str) -> None:
    for root in files.roots:
        if is_within(root.path, folder):
            files.roots.forget(files.db, root)
    if files.roots.standing(folder) == Kind.WATCHED:
        files.roots.put(files.db, folder, Kind.REMOVED)


def relocate(writer: Writer, old: PathLike, new: PathLike) -> None:
    """Point the recorded folders at or below `old` to `new`."""
    old, new = absolute(old), absolute(new)
    if not os.path.isdir(new):
        raise InputError(f"cannot relocate to {new}: it is not a folder")
    with writer.commit() as files:
        moving = [root for root in files.roots if is_within(root.path, old)]
        # Nothing under `old` and something under `new` is the same command run again.
        if not moving and not any(is_within(root.path, new) for root in files.roots):
            recorded = ", ".join(root.path for root in list(files.roots)[:5]) or "none"
            raise InputError(f"no recorded folder is at or below {old}; the recorded folders are: {recorded}")
        indexed_there = files.under([new])
        records = files.under([old]).values() if moving else ()
        moved = {os.path.join(new, os.path.relpath(record.label, old)) for record in records}
        files.delete(record for path, record in indexed_there.items() if path in moved and not is_within(path, old))
        # In an order that never moves a root onto one that has yet to move.
        for root in sorted(moving, key=lambda root: len(root.path), reverse=len(new) > len(old)):
            files.roots.move(files.db, root, os.path.normpath(os.path.join(new, os.path.relpath(root.path, old))))
