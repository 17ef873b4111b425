"""Taking images out of an index, and following folders that have moved."""

import logging
import os
from collections.abc import Iterable, Iterator

from cbir.engine.segments.compaction import erase_pictures
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.snapshot.identity import records_of_image, same_file
from cbir.engine.snapshot.names import as_locations
from cbir.engine.updating.backfill import phashes_of
from cbir.engine.updating.update import PathLike, absolute
from cbir.errors import InputError, StorageError
from cbir.images.finding import archive_kind
from cbir.store import Catalogue, Changes, Record, Writer
from cbir.store.roots import Kind, is_within, lineage
from cbir.text import composed
from cbir.urls import is_url, shown

_log = logging.getLogger("cbir")


def remove(maintenance: Maintenance, targets: Iterable[object]) -> None:
    """Remove ids, files and folders: all of them or, if one is unknown or the disk is full, none."""
    with (writer := maintenance.writer).commit() as changes:
        remove_in(writer, changes, targets)
        erase_pictures(writer, changes, maintenance.workers)
    writer.collect_garbage()
    try:
        maintenance.finish(purge=False)  # purging can take a while, so it waits for the next update
    except StorageError as error:
        _log.warning("removed, but compacting the index has to wait for the next update: %s", error)


def remove_in(writer: Writer, changes: Changes, targets: Iterable[object]) -> None:
    """Do the removal within a commit."""
    listed = [(target, _listed_at(changes, target)) for target in targets]
    found = [each for target, records in listed if (each := _found(changes, target, required=not records))]
    for _, records in listed:
        _remove_listed(changes, records)
    unhashed = [record for path, records in found for record in records if path and record.phash is None]
    changes.note_phashes(phashes_of(writer.store, unhashed, workers=1))
    for path, records in found:
        changes.keep_out(records)
        if path is None:
            changes.delete(records)
        elif not records or any(is_within(os.path.dirname(record.label), path) for record in records):
            _remove_folder(changes, path, records)
    writer.discard_rebuild()  # it may hold them too
    for results in writer.store.cached_results:
        results.unlink(missing_ok=True)


def _listed_at(catalogue: Catalogue, target: object) -> list[Record]:
    """Return the sources and items that a target names, with all that they list."""
    if (named := catalogue.named(str(target))) and named.is_given:
        return []
    return next(filter(None, map(catalogue.listed_below, as_locations(target))), [])


def _remove_listed(changes: Changes, records: list[Record]) -> None:
    """Keep sources and items out. What a removed source lists is forgotten."""
    changes.keep_out(records)
    sources = {record.label for record in records if record.is_source}
    changes.delete(record for record in records if record.gone or (record.origin and record.origin.source in sources))


def forget_orphans(writer: Writer, paths: Iterable[PathLike] | None) -> int:
    """Delete the metadata and tags of the orphans at or below `paths`, or of all. Return how many there were."""
    with writer.commit() as changes:
        below = {path: _orphans_below(changes, path) for path in map(_spelled, paths or ())}
        for path in (path for path in below if not below[path]):
            raise InputError(f"there is no orphan at or below {path}; nothing was forgotten")
        changes.delete(chosen := set(changes.orphans()) if paths is None else set().union(*below.values()))
    return len(chosen)


def _spelled(path: PathLike) -> str:
    return shown(path) if is_url(path) else absolute(path)


def _orphans_below(catalogue: Catalogue, path: str) -> list[Record]:
    below = [orphan for orphan in catalogue.orphans() if is_within(composed(orphan.label), composed(path))]
    return list(dict.fromkeys([*below, *(each for each in catalogue.listed_below(path) if each.gone)]))


def _found(catalogue: Catalogue, target: object, required: bool) -> tuple[str | None, list[Record]] | None:
    """Return a target's path as the index spells it, or None for an id, and its records. Sources are left aside."""
    if named := catalogue.named(str(target)):
        return (None, [named]) if named.is_given else None
    if isinstance(target, str | os.PathLike) and not is_url(target) and (required or not _is_member(target)):
        for path in _spellings(catalogue, absolute(target)):
            records = list(catalogue.under([path]).values()) or records_of_image(catalogue, path)[:1]
            if not (records and records[0].path == path):  # a file that has taken an orphan's name goes alone
                records += _orphans_below(catalogue, path)
            records = [record for record in records if not record.origin]
            if records or catalogue.roots.at(path) or (not required and os.path.isdir(path)):
                return None if records and records[0].name is not None else path, records
    if required:
        raise InputError(f"{shown(target)} is not in the index; nothing was removed")
    return None


def _is_member(target: PathLike) -> bool:
    """Return whether a path leads into an archive, from where no ".." may lead out again."""
    return any(map(archive_kind, lineage(os.fsdecode(target)))) and not os.path.isdir(target)


def _spellings(catalogue: Catalogue, path: str) -> Iterator[str]:
    """Yield the path, then its recorded equals: through a link, or with accents composed otherwise, as on a Mac."""
    yield path
    recorded = {
        folder
        for known in (*catalogue.under(None), *(root.path for root in catalogue.roots))
        for folder in lineage(known)
    }
    yield from sorted(known for known in recorded if composed(known) == composed(path))
    if os.path.isdir(path):
        yield from sorted(known for known in recorded if same_file(known, path))


def _remove_folder(changes: Changes, folder: str, records: list[Record]) -> None:
    changes.delete(changes.listed_below(folder))  # the folder keeps its archives out
    inner = [root for root in changes.roots if is_within(root.path, folder)]
    watched = changes.roots.standing(os.path.dirname(folder)) == Kind.WATCHED
    if watched or any(os.path.lexists(record.label) for record in records):
        for root in inner:
            changes.roots.put(root.path, Kind.ANCHOR)
        changes.roots.put(folder, Kind.REMOVED)
    else:  # it is gone for good, so there is nothing to keep out
        changes.delete(records)
        for root in inner:
            changes.roots.forget(root)


def relocate(writer: Writer, old: PathLike, new: PathLike) -> None:
    """Point the recorded folders and archives at or below `old` to `new`."""
    old, new = absolute(old), absolute(new)
    if not os.path.isdir(new) and not (os.path.isfile(new) and archive_kind(new) and archive_kind(old)):
        raise InputError(f"cannot relocate to {new}: it is not a folder")
    with writer.commit() as changes:
        sources = changes.move_sources(old, new) or changes.listed_below(new)
        moving = [root for root in changes.roots if is_within(root.path, old)]
        # Nothing under `old` and something under `new` is the same command run again.
        if not (moving or sources) and not any(is_within(root.path, new) for root in changes.roots):
            recorded = ", ".join(root.path for root in list(changes.roots)[:5]) or "none"
            raise InputError(f"no recorded folder is at or below {old}; the recorded folders are: {recorded}")
        indexed_there = changes.under([new])
        records = changes.under([old]).values() if moving else ()
        moved = {os.path.join(new, os.path.relpath(record.label, old)) for record in records}
        changes.retire(record for path, record in indexed_there.items() if path in moved and not is_within(path, old))
        # In an order that never moves a root onto one that has yet to move.
        for root in sorted(moving, key=lambda root: len(root.path), reverse=len(new) > len(old)):
            changes.roots.move(root, os.path.normpath(os.path.join(new, os.path.relpath(root.path, old))))
