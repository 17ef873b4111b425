"""Extracting sources on all cores and committing them a batch at a time."""

import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np

from cbir.engine.results import Skipped, UpdateReport
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.updating.batches import Batch, BatchWriter
from cbir.engine.updating.extraction import Extraction, ImageInput, extract_in_chunks
from cbir.images.formats import is_readable_video
from cbir.store import Changes, Record, Writer

_log = logging.getLogger("cbir")
BATCH = 128  # images: the most work that a crash can undo
_MIN_FILES_TO_SHUFFLE, _SHUFFLED_FILES = 1024, 16_384
T = TypeVar("T")
Ingest: TypeAlias = Callable[[Maintenance, Iterable[ImageInput], int | None, UpdateReport], None]


def sample_first(sources: list[T]) -> list[T]:
    """Move a random sample to the front of a long list, as an update trains its vocabulary on what comes first."""
    if len(sources) <= _MIN_FILES_TO_SHUFFLE:
        return sources
    sample = np.random.default_rng(0).permutation(len(sources))[:_SHUFFLED_FILES]
    return [sources[at] for at in (*sample, *np.setdiff1d(np.arange(len(sources)), sample))]


def announce_videos(sources: Iterable[ImageInput]) -> None:
    """Say how many videos are about to be read, as a few can take longer than all the photos around them."""
    paths = [source.path for source in sources if source.path and is_readable_video(source.path)]
    if paths:
        megabytes = sum(os.path.getsize(path) for path in paths if os.path.isfile(path)) / 1e6
        _log.warning(
            "about to read %d video(s), of %s MB; --exclude can leave them out", len(paths), f"{megabytes:,.1f}"
        )


def ingest(maintenance: Maintenance, sources: Iterable[ImageInput], total: int | None, report: UpdateReport) -> None:
    extractions = extract_in_chunks(maintenance.extractor, maintenance.embedders, sources, maintenance.workers)
    store_extractions(maintenance, extractions, total, report)


def store_extractions(
    maintenance: Maintenance, extractions: Iterable[Extraction], total: int | None, report: UpdateReport
) -> None:
    """Write and commit extractions in batches.

    Compaction and retraining come after each `BATCH` of them, whatever they held, so that a cluster trains at the same
    moments.
    """
    store, waiting = maintenance.store, list[Extraction]()

    def flush() -> None:
        if waiting:
            batch = BatchWriter.of(maintenance).write(
                waiting, maintenance.writer.state.last_key + 1, store.parts, maintenance.workers
            )
            commit(maintenance.writer, batch, report)
            waiting.clear()

    if total:
        maintenance.report("Extracting", 0, total)
    files, chunks = 0, 0
    for done, extraction in enumerate(extractions, 1):
        waiting.append(extraction)
        if done % BATCH == 0 or sum(_weight(item, maintenance.options.features) for item in waiting) >= BATCH:
            flush()
        if done % BATCH == 0:
            maintenance.compact_and_retrain()
        if extraction.continues or extraction.chunks_left:
            chunks = chunks if extraction.continues else extraction.chunks_left
            maintenance.report("A long file", chunks - extraction.chunks_left, chunks)
        maintenance.report("Extracting", files := files + (not extraction.chunks_left), total)
    flush()


def _weight(item: Extraction, usual_features: int) -> int:
    """Return an extraction's size in images. A printed page has the features of several."""
    return sum(max(1, len(page.features.keypoints) // usual_features) for page in item.pages)


def commit(writer: Writer, batch: Batch, report: UpdateReport) -> None:
    """Commit a batch, unless it changes nothing."""
    report.unchanged += sum(item.unchanged and _is_indexed(item.previous) for item in batch.items)
    if not all(item.unchanged and item.metadata is None and item.origin is None for item in batch.items):
        with writer.commit() as changes:
            enter(changes, batch, report)


def _is_indexed(record: Record | None) -> bool:
    return record is not None and not (record.is_source or record.removed or record.problem)


def enter(changes: Changes, batch: Batch, report: UpdateReport) -> None:
    """Add a batch's segment, records and images to a commit."""
    images, row = sum(len(item.keys) for item in batch.items), 0
    segment = changes.add_segment(images, batch.own, batch.derived) if images else 0
    for item in batch.items:
        file = item.previous.id if item.unchanged and item.previous else _record(changes, item, report)
        if item.origin:
            _note_listing(changes, file, item)
        elif item.metadata is not None and (item.keys or item.unchanged):
            changes.annotate({file: item.metadata}, replace=True)
        for locator, key in item.keys.items():
            changes.add_image(key, file, locator, segment, row)
            row += 1


def _note_listing(changes: Changes, file: int, item: Extraction) -> None:
    """Record what its source says of an item. One that could not be fetched keeps what it had."""
    if item.previous and item.problem and item.problem.transient:
        return
    changes.note_origin(file, item.origin)
    if item.metadata is not None:
        changes.set_listed_metadata(file, item.metadata)
    if item.origin and item.origin.address is None:  # a source, all of whose items are in by now
        changes.note_problem(file, None, retry=False)


def _record(changes: Changes, item: Extraction, report: UpdateReport) -> int:
    previous = item.previous if item.name is None else changes.named(item.name)
    given = item.name is not None and not item.origin
    if item.continues:
        file = (
            previous if item.name is not None and previous else changes.under([item.path or ""])[item.path or ""]
        ).id
    # A failure takes nothing away, unless the file itself has been overwritten with something unreadable.
    elif previous and item.problem and not item.keys and (item.problem.transient or given):
        file = previous.id
    else:
        report.changed += bool(item.keys and previous and changes.keys_of(previous))
        report.added += bool(item.keys and not (previous and changes.keys_of(previous)))
        if previous:
            changes.renew(previous, item.path, item.stamp, item.digest)
        file = previous.id if previous else changes.insert(item.path, item.name, item.stamp, item.digest)
        if given and previous and previous.origin:
            changes.note_origin(file, None)
        changes.note_taken({file: item.taken})
        changes.note_phashes({} if item.phash is None else {file: item.phash})
    if item.continues or item.chunks_left:  # until its last chunk, it is one that the next update must read again
        changes.note_problem(file, None, retry=item.chunks_left > 0)
    if item.problem:
        changes.note_problem(file, item.problem.cause, item.problem.transient)
        report.skipped.append(Skipped(item.problem.name, Path(item.path) if item.path else None, item.problem.cause))
    return file
