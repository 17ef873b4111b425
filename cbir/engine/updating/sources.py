"""Bringing the items of archives, buckets and manifests up to date.

A source is a record too. It is marked to be read again until its last item is committed, and only then gets its
version. An item leaves the index only when a whole listing of its source lacks it.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from typing import Any, NamedTuple

from cbir.engine.results import Skipped, UpdateReport
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.snapshot.identity import fingerprint
from cbir.engine.updating.extraction import ImageInput
from cbir.engine.updating.fetching import fetched
from cbir.engine.updating.ingest import Ingest
from cbir.errors import ImageError, InputError
from cbir.filters import json_of
from cbir.images.finding import Exclusions
from cbir.images.formats import suffix_of
from cbir.parallel import stream
from cbir.sources.opening import SOURCES, kind_of_file, probe, start_afresh
from cbir.sources.protocols import LIMITS, Item, Kind, Source, attempt
from cbir.sources.remote import remember
from cbir.store import Catalogue, Origin, Record, Stamp
from cbir.store.roots import is_within
from cbir.urls import is_url


class _Listed(NamedTuple):
    """An input on its way to extraction."""

    source: ImageInput
    unfetched: bool = False
    numbered: bool = False  # as in `Item`


class SourceUpdate:
    """One update's work on sources. `restore` lets a name undo a removal."""

    def __init__(self, maintenance: Maintenance, exclusions: Exclusions, restore: bool, report: UpdateReport) -> None:
        self._maintenance, self._store, self._writer = maintenance, maintenance.store, maintenance.writer
        self._exclusions, self._restore, self._report = exclusions, restore, report
        self._named: dict[str, None] = {}
        self._met: set[str] = set()  # the sources and URLs of this update, as several may lead to one
        self._failures: dict[str, ImageError] = {}  # of those that gave nothing, and of which the index has nothing
        self._fruitful: set[str] = set()  # those that have listed something
        self._retired: list[str] = []  # the ids of new orphans
        self._kept = defaultdict[str, dict[str, int]](dict)  # by the cause, how many images each unread source has

    def take_from(self, given: Sequence[str]) -> list[str]:
        """Note which of these paths and URLs are sources, and return the others."""
        paths: dict[str, None] = {}
        with self._store.reading() as catalogue:
            for location in given:
                known = (record := catalogue.named(location)) and record.origin and not os.path.isdir(location)
                location = remember(location) if is_url(location) and not known else location
                (self._named if known or is_url(location) or kind_of_file(location) else paths)[location] = None
        return list(paths)

    def run(self, paths: Sequence[str] | None, archives: Sequence[str], ingest: Ingest) -> None:
        """Update the named sources and the `archives` in folders, or all that are recorded if `paths` is None."""
        with self._store.reading() as catalogue:
            recorded = [record.label for record in catalogue.listed_by("") if not record.gone] if paths is None else []
            local = catalogue.sources() if paths is None else [*_sources_below(catalogue, paths)]
            self._seeks_archives = catalogue.seeks_archives()
            self._removed = {record.digest: record.label for record in catalogue.removed_items()}
        tops = dict.fromkeys([*map(self._restored, self._named), *recorded], "")
        tops |= {path: os.path.dirname(path) for path in archives if path not in tops}
        lost = [record for record in local if _was_found_in_folder(record) and record.label not in tops]
        if not tops and not lost:
            return
        start_afresh()
        for record in lost:
            self._settle_lost(record)
        with closing(stream(self._fetched, self._listings(tops), LIMITS.fetchers, _has_all)) as listed:
            ingest(self._maintenance, filter(None, map(self._admitted, listed)), None, self._report)
        for cause, counts in self._kept.items():
            first, more = next(iter(counts)), f" and {len(counts) - 1:,} more" * (len(counts) > 1)
            self._report.notices.append(
                f"cannot read {first}{more}: {cause}; {'their' if more else 'its'} {sum(counts.values())} indexed"
                " image(s) are kept. `cbir remove` what is gone for good"
            )
        if self._retired:
            with self._writer.commit() as changes:  # again, as identical items may have come in since
                records = filter(None, map(changes.named, self._retired))
                if orphans := changes.retire(record for record in records if record.gone and not record.removed):
                    notice = f"kept the metadata and tags of {orphans} item(s) that have left the index"
                    self._report.notices.append(f"{notice}; see `cbir orphans`")
        if self._named and not paths and self._named.keys() <= self._failures.keys():
            with self._writer.commit() as changes:
                changes.delete(filter(None, map(changes.named, self._failures)))
            raise InputError(str(next(iter(self._failures.values()))))

    def _record_of(self, location: str) -> Record | None:
        with self._store.reading() as catalogue:
            return catalogue.named(location)

    def _restored(self, location: str) -> str:
        """Undo the removal of what the user names, and return the source to list for it."""
        if not (record := self._record_of(location)) or not record.origin:
            return location
        lister = self._record_of(record.origin.source) if record.origin.kind != Kind.FILE else None
        if record.removed and self._restore:
            self._removed.pop(record.digest, None)
            with self._writer.commit() as changes:
                changes.delete([record])
                if lister:
                    changes.note_problem(lister.id, None, retry=True)
        elif record.removed:
            self._report.notices.append(f"{location} was removed and stays out; add it by name to bring it back")
        return lister.label if lister and not record.is_source else location

    def _settle_lost(self, record: Record) -> None:
        """Drop an archive that is excluded, or deleted from a folder that still shows others of its files."""
        folder = os.path.dirname(record.label)
        if os.path.lexists(record.label):
            deleted = self._exclusions.match(record.label, self._top_of(record.label))
        else:
            with self._store.reading() as catalogue:
                siblings = [*catalogue.listed_by(folder), *catalogue.under([folder]).values()]
            deleted = any(os.path.isfile(each.label) and not each.absent for each in siblings)
        if deleted:
            self._retire([record])
        elif not record.removed:
            self._failed(record.label, folder, "", ImageError(record.label, "it is missing", transient=True))

    def _top_of(self, location: str) -> str:
        """Return the folder from which the patterns to exclude apply."""
        with self._store.reading() as catalogue:
            around = [] if is_url(location) else catalogue.roots.around(location)
        return around[-1].path if around else os.path.dirname(location)

    def _listings(self, tops: Mapping[str, str]) -> Iterator[_Listed]:
        """Yield what has changed in these sources, which map to the folders that they were found in."""

        def look(location: str) -> tuple[str, Record | None, Item | ImageError | None]:
            if (record := self._record_of(location)) and record.removed:
                return location, record, None
            known = (record.origin.kind, record.origin.version) if record and record.origin and not record.retry else ()
            return location, record, attempt(probe, location, *known)

        with closing(stream(look, tops, LIMITS.fetchers, lambda location: not is_url(location))) as looked:
            for location, record, found in looked:
                if isinstance(found, ImageError):
                    self._failed(location, tops[location], "", found)
                elif found and found.address is None:
                    yield from self._visit(found, tops[location], self._top_of(location))
                elif found and not self._is_met(found):
                    yield from self._changes(found, "", record, {})

    def _is_met(self, item: Item) -> bool:
        met = item.id in self._met
        self._met.add(item.id)
        return met

    def _visit(self, item: Item, lister: str, top: str) -> Iterator[_Listed]:
        """Yield what has changed in one source, and last the source's own new version."""
        if self._is_met(item) or ((record := self._record_of(item.id)) and record.removed):
            return
        content = item.content if isinstance(item.content, bytes) else None
        try:
            with closing(SOURCES[item.kind](item.id, item.version, content)) as source:
                lister = lister and _lister_of(record, lister)
                origin = Origin(lister, item.kind, None, source.version())
                with self._store.reading() as catalogue:
                    settled = origin.version and record and record.origin == origin and not record.retry
                    if (count := catalogue.settled_in(item.id) if settled else None) is not None:
                        self._report.unchanged += count
                        return
                if origin.version or not (record and record.is_source):
                    record = self._begin(item.id, origin._replace(version=""), None)
                yield from self._contents(source, top)
            if record and (record.origin != origin or record.retry):
                yield _Listed(ImageInput(None, item.id, None, record, origin=origin))
        except ImageError as error:
            self._failed(item.id, lister, item.kind, error)

    def _begin(self, location: str, origin: Origin, problem: str | None) -> Record | None:
        """Record a source as one that the next update must list."""
        with self._writer.commit() as changes:
            if (record := changes.named(location)) and not record.is_source:
                changes.renew(record, None, Stamp(), None)
            file = record.id if record else changes.insert(None, location, Stamp(), None)
            changes.note_origin(file, origin)
            changes.note_problem(file, problem, retry=True)
            return changes.named(location)

    def _contents(self, source: Source, top: str) -> Iterator[_Listed]:
        """Yield the changes among a source's items, and retire those that have gone."""
        with self._store.reading() as catalogue:
            left = {record.label: record for record in catalogue.listed_by(source.location)}
            metadata, had = catalogue.listed_metadata(source.location), any(not each.gone for each in left.values())

        unread = 0  # archives in a folder

        def wanted(name: str, version: str) -> bool:
            return not (_is_current(left.get(name), version) or self._exclusions.match(name, top))

        for item in source.items(wanted):
            if item.address is not None or item.kind == Kind.IIIF or self._seeks_archives or item.id in left:
                self._fruitful.add(source.location)
            else:
                source.passed_over[suffix_of(item.id)] += 1
                unread += 1
                continue
            if self._exclusions.match(item.id, top):
                continue
            record = left.pop(item.id, None)
            if item.address is not None:
                if item.kind != Kind.FILE or not self._is_met(item):
                    record = record or self._record_of(item.id)
                    yield from self._changes(
                        item, source.location, record, metadata.get(record.id if record else 0, {})
                    )
            else:
                yield from self._visit(item, source.location, top)
        self._report.archives += unread
        self._report.notices += source.notices
        for suffix, count in source.passed_over.items():
            self._report.passed_over[suffix] = self._report.passed_over.get(suffix, 0) + count
        if source.location not in self._fruitful:
            if had:
                raise ImageError(source.location, "it shows none of the images that it had", transient=True)
            if source.location in self._named:
                advice = f"; add --archives (archives=True) to read the {unread} archive(s) there" * bool(unread)
                raise ImageError(source.location, f"it holds no images{advice}")
        self._retire([record for record in left.values() if not record.gone])

    def _changes(
        self, item: Item, lister: str, record: Record | None, metadata: Mapping[str, str]
    ) -> Iterator[_Listed]:
        """Yield an item's input, unless the index has it just so."""
        if record and record.removed and not item.numbered:
            return
        origin = Origin(_lister_of(record, lister), item.kind, item.address, item.version)
        stated = _as_stored(item.metadata)
        source = ImageInput(None, item.id, item.content, record, stated, origin=origin, modified=item.modified)
        if not record or not _is_current(record, item.version):
            yield _Listed(source, item.content is None, item.numbered)
        elif not record.removed and (record.origin != origin or stated != metadata):
            yield _Listed(replace(source, content=None))
        else:
            self._report.unchanged += not (record.removed or record.problem)

    def _fetched(self, listed: _Listed) -> _Listed:
        return (
            listed if _has_all(listed) else listed._replace(source=fetched(listed.source, self._maintenance.extractor))
        )

    def _admitted(self, listed: _Listed) -> ImageInput | None:
        """Return the input, unless it is a removed picture under another id.

        A row that now holds another picture does not pass the old one's metadata, tags or removal on to it.
        """
        source, previous = listed.source, listed.source.previous
        if not isinstance(source.content, bytes) or not (self._removed or (listed.numbered and previous)):
            return None if previous and previous.removed else source
        stamp, digest = fingerprint(source.content)
        if previous and previous.digest == digest:
            return None if previous.removed else source
        if previous and listed.numbered:
            with self._store.reading() as catalogue:
                at_stake = previous.removed or catalogue.is_annotated(previous)
            if at_stake:
                with self._writer.commit() as changes:
                    earlier = changes.rename(previous, f"{previous.label} (earlier, {previous.id})")
                    changes.note_gone([earlier])
                self._retired.append(earlier.label)
                source = replace(source, previous=None)
        if digest not in self._removed:
            return source
        what = f"{source.label} is {self._removed[digest]}, which was removed,"
        self._report.notices.append(f"{what} and stays out; add it by name to bring it back")
        with self._writer.commit() as changes:
            if not (record := changes.named(source.label)):
                changes.insert(None, source.label, Stamp(), None)
            changes.keep_out(records := list(filter(None, [record or changes.named(source.label)])))
            changes.follow(records[0], None, stamp, digest)
            changes.note_origin(records[0].id, source.origin)
        return None

    def _retire(self, records: Sequence[Record]) -> None:
        """Take out items, and sources with all that they list. A removed item is remembered by its content."""
        if not records:
            return
        with self._writer.commit() as changes:
            inner = [each for record in records if record.is_source for each in changes.listed_below(record.label)]
            leaving = [record for record in dict.fromkeys([*records, *inner]) if not record.gone]
            items = [record for record in leaving if not record.removed and not record.is_source]
            changes.retire(items)
            changes.note_gone(record for record in leaving if record.removed and not record.is_source)
            changes.delete(record for record in leaving if record.is_source and not record.removed)
            self._retired += [record.label for record in items if changes.is_annotated(record)]
        self._report.removed += sum(not record.problem for record in items)

    def _failed(self, location: str, lister: str, kind: str, error: ImageError) -> None:
        """Report a source that cannot be read, or not to its end. All that the index has of it stays."""
        with self._store.reading() as catalogue:
            record = catalogue.named(location)
            below = catalogue.listed_below(location)
            count = sum(not (each.is_source or each.removed or each.gone or each.problem) for each in below)
        if count:
            self._kept[error.cause][location] = count
        if not count or not error.transient:
            self._report.skipped.append(Skipped(location, None, error.cause))
            if not record or record.is_source:
                self._begin(location, Origin(_lister_of(record, lister), kind, None, ""), error.cause)
        if not count and location not in self._fruitful:
            self._failures[location] = error


def _has_all(listed: _Listed) -> bool:
    return not listed.unfetched


def _lister_of(record: Record | None, lister: str) -> str:
    """Return the source that a record belongs to. Of several that list it, that is the first."""
    return record.origin.source if record and record.origin else lister


def _is_current(record: Record | None, version: str) -> bool:
    return bool(version and record and record.origin and record.origin.version == version and not record.retry)


def _was_found_in_folder(record: Record) -> bool:
    return bool(record.origin and record.origin.source == os.path.dirname(record.label) and not is_url(record.label))


def _sources_below(catalogue: Catalogue, paths: Sequence[str]) -> Iterator[Record]:
    folders = [path for path in paths if not os.path.isfile(path)]
    for record in catalogue.sources() if folders else ():
        if any(is_within(record.label, folder) for folder in folders):
            yield record


def _as_stored(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Return a source's metadata with each value as JSON. One that JSON cannot hold, such as NaN, is left out."""
    stored = {}
    for name, value in metadata.items():
        plain = (
            value.isoformat() if isinstance(value, date | time) else str(value) if isinstance(value, Decimal) else value
        )
        with suppress(InputError):
            if value is not None and name and json_of(name):
                stored[name] = json_of(plain)
    return stored
