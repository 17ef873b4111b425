"""Extracting every image again with other options, beside the index, which goes on answering until the switch.

The new parts grow as an index of their own in `rebuild/`, under the same keys. That is what makes it resumable.
"""

import logging
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from cbir.engine.results import UpdateReport
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.snapshot import Entry, Snapshot
from cbir.engine.snapshot.pictures import Embedders
from cbir.engine.updating.extraction import Extraction, extract_in_chunks, extract_previews
from cbir.engine.updating.fetching import inputs_of
from cbir.engine.updating.ingest import sample_first, store_extractions
from cbir.engine.updating.settings import apply, renewed
from cbir.errors import Error, ImageError, InputError
from cbir.options import BuildOptions, offered
from cbir.parallel import stream
from cbir.store import Record, Store, Writer

_log = logging.getLogger("cbir")


def rebuild_with(options: BuildOptions, maintenance: Maintenance) -> None:
    """Rebuild an index that is up to date. Nothing changes unless each image has a readable file or a preview."""
    old, records = Snapshot(maintenance.store), defaultdict[Record, list[Entry]](list)
    for entry in sorted(old.entries().values(), key=lambda entry: entry.order):
        records[entry.record].append(entry)
    _require_pixels(old, records)
    embedders = renewed(old.state.embedders)
    with Writer.locked(_resumable(maintenance.writer, options, embedders), create=True) as writer:
        apply(writer, options, embedders)
        fresh = Maintenance(writer, maintenance.workers, maintenance.report)
        done = {entry.key for entry in Snapshot(writer.store).entries().values()}
        waiting = sample_first([entries for entries in records.values() if entries[-1].key not in done])
        store_extractions(fresh, _extractions(old, fresh, waiting, done), len(waiting), UpdateReport())
        fresh.finish()
    maintenance.writer.take_over(writer.store)
    values = ((name, getattr(options, name), getattr(old.options, name)) for name in offered(options))
    if changed := [f"{name} {new} (was {was})" for name, new, was in values if new != was]:
        _log.warning("rebuilt with %s", ", ".join(changed))


def _require_pixels(old: Snapshot, records: dict[Record, list[Entry]]) -> None:
    errors = []
    for entries in records.values():
        try:
            old.original(entries[0])
        except ImageError as error:
            errors.append(error)
    if errors:
        raise InputError(
            f"cannot rebuild {old.store.folder}, as {len(errors)} image(s) cannot be read, such as {errors[0].name}"
            f" ({errors[0].cause}); bring them back, add them again or `cbir remove` them. The index works as before"
        )


def _resumable(writer: Writer, options: BuildOptions, embedders: Embedders) -> Store:
    """Return the store of an unfinished rebuild if it is whole and has these options, and otherwise an empty one."""
    with suppress(Error):
        begun = Snapshot(store := Store(writer.store.rebuilding))
        if (begun.options, begun.state.embedders) == (options, embedders) and not store.faults(thorough=True):
            return store
    writer.discard_rebuild()
    return Store(writer.store.rebuilding)


def _extractions(
    old: Snapshot, fresh: Maintenance, waiting: list[list[Entry]], done: Container[int]
) -> Iterator[Extraction]:
    """Extract each record again, from its file or its previews. `waiting` holds each record's entries."""
    filed, previewed = list[list[Entry]](), list[list[Entry]]()
    for entries in waiting:
        (previewed if isinstance(old.source(entries[0]), bytes) else filed).append(entries)

    def from_previews(entries: list[Entry]) -> Extraction:
        previews = {entry.locator: (old.preview(entry.position), entry.frame) for entry in entries}
        return extract_previews(fresh.extractor, fresh.embedders, entries[0].record, previews)

    filed.sort(key=lambda entries: entries[0].key if entries[0].record.origin else 0)  # an archive reads best in order
    sources = (
        replace(source, previous=None) for source in inputs_of([each[0].record for each in filed], fresh.extractor)
    )
    items = chain(
        extract_in_chunks(fresh.extractor, fresh.embedders, sources, fresh.workers),
        stream(from_previews, previewed, fresh.workers),
    )
    for entries in (*filed, *previewed):
        yield from _under_their_keys(items, entries, done)


def _under_their_keys(items: Iterator[Extraction], entries: list[Entry], done: Container[int]) -> Iterator[Extraction]:
    """Yield the chunks of one record with their old keys. In the rebuild, the record's id is its name."""
    name, begun, left = str(entries[0].record.id), entries[0].key in done, iter(entries)
    for item in items:
        if item.problem and (item.problem.transient or not (item.pages or item.continues)):
            raise InputError(f"{item.problem}; mend or `cbir remove` it, and the same command carries on from here")
        paired = zip(item.pages, left, strict=False)  # pages beyond those that it had wait for a change
        pages = [page._replace(key=entry.key) for page, entry in paired if entry.key not in done]
        continues = item.continues or begun
        yield replace(item, name=name, previous=None, origin=None, pages=pages, problem=None, continues=continues)
        if not item.chunks_left:
            return
