"""Extracting sources on all cores and committing them a batch at a time."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from cbir.engine.results import Skipped, UpdateReport
from cbir.engine.sources import BATCH, Extraction, Source, extract
from cbir.engine.upkeep import Upkeep
from cbir.features import FeatureTable
from cbir.parallel import stream
from cbir.store import FEATURES, segments
from cbir.store.files import Files


def ingest(upkeep: Upkeep, sources: Iterable[Source], total: int | None, report: UpdateReport) -> None:
    batch: list[Extraction] = []
    if total:
        upkeep.report("Extracting", 0, total)
    work = partial(extract, upkeep.extractor, upkeep.embeddings is not None)
    for done, extraction in enumerate(stream(work, sources, upkeep.workers), 1):
        if extraction.unchanged:
            report.unchanged += 1
        else:
            batch.append(extraction)
        if sum(max(1, len(item.pages)) for item in batch) >= BATCH:
            _commit(upkeep, batch, report)
            batch = []
            upkeep.between_batches()
        upkeep.report("Extracting", done, total)
    if batch:
        _commit(upkeep, batch, report)


def _commit(upkeep: Upkeep, batch: list[Extraction], report: UpdateReport) -> None:
    writer = upkeep.writer
    for item in batch:
        if item.problem and item.problem.passing:
            item.pages = []  # keep what the index has until the whole file reads
    images = [(item, page) for item in batch for page in item.pages]
    with writer.store.transaction() as db:
        first_key = segments.last_key(db) + 1
    if images:
        arrays = FeatureTable.join([page.features for _, page in images])
        arrays["keys"] = np.arange(first_key, first_key + len(images))
        arrays["hashes"] = np.array([int.from_bytes((item.digest or b"")[:8]) for item, _ in images], np.uint64)
        features_file = writer.write(FEATURES, arrays)
        derived = upkeep.encode_new(FeatureTable(arrays))
        if upkeep.embeddings:
            inputs = [page.embedding_input for _, page in images if page.embedding_input is not None]
            derived.append(upkeep.embeddings.part_for(inputs))
    with writer.commit() as files:
        segment = segments.add_segment(files.db, len(images), features_file, derived) if images else 0
        row = 0
        for item in batch:
            file = _record(files, item, report)
            for page in item.pages:
                segments.add_image(files.db, first_key + row, file, page.number, segment, row)
                row += 1


def _record(files: Files, item: Extraction, report: UpdateReport) -> int:
    previous = item.previous if item.name is None else files.named(item.name)
    # A failure takes nothing away, unless the file itself has been overwritten with something unreadable.
    if previous and item.problem and not item.pages and (item.problem.passing or item.name is not None):
        file = previous.id
    else:
        report.changed += bool(item.pages and previous and files.keys_of(previous))
        report.added += bool(item.pages and not (previous and files.keys_of(previous)))
        files.delete([previous] if previous else [])
        file = files.insert(item.path, item.name, item.stamp, item.digest)
    if item.problem:
        files.note_problem(file, item.problem.cause, item.problem.passing)
        report.skipped.append(Skipped(item.problem.name, Path(item.path) if item.path else None, item.problem.cause))
    return file
