"""Verifying an index, and repairing it from what is intact."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from cbir.declarations import Reads
from cbir.engine.progress import Progress, reporting
from cbir.engine.results import CheckReport, UpdateReport
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.identity import fingerprint
from cbir.engine.updating.backfill import fill_in_thumbnails
from cbir.engine.updating.batches import BatchWriter
from cbir.engine.updating.extraction import Extraction, extract_previews
from cbir.engine.updating.fetching import inputs_of
from cbir.engine.updating.ingest import BATCH, commit, ingest
from cbir.engine.updating.update import PathLike, update
from cbir.errors import ImageError, IndexDamagedError
from cbir.features import Frame
from cbir.locators import Locator
from cbir.parallel import stream, worker_count
from cbir.ranking import Arrays
from cbir.ranking.protocols import WORDS
from cbir.store import Record, Segment, Store, Writer
from cbir.store.jpegs import PREVIEWS, THUMBNAILS
from cbir.store.parts import PartFile, read_unrecorded

_FEATURES_LOST, _PREVIEW_LOST = "its features were lost to damage", "its preview was lost to damage"


def check(
    directory: PathLike, *, repair: bool = False, workers: int | None = None, progress: Progress = False
) -> CheckReport:
    """Verify every checksum of an index. With `repair`, derive or extract again whatever is damaged.

    >>> import cbir, skimage.data
    >>> index = cbir.Index.build("index", [("astronaut", skimage.data.astronaut())])
    >>> cbir.check("index").ok
    True
    """
    (store := Store(directory)).require()
    if not repair:
        faults = store.faults_of_catalogue()
        if store.catalogue not in faults:
            faults |= {store.parts / file.name: fault for file, fault in store.faults(thorough=True).items()}
        return CheckReport([f"{path} {fault}" for path, fault in faults.items()])
    with Writer.locked(store, repairing=True) as writer, reporting(progress) as report:
        faults = store.faults_of_catalogue()
        result = CheckReport([f"{path} {fault}" for path, fault in faults.items()])
        if store.catalogue in faults and store.backup in faults:
            raise IndexDamagedError(f"{result.damage[0]}, and so is its backup; index the photos in a new folder")
        behind = store.catalogue in faults and _restore_catalogue(writer, result)
        writer.begin(renew_backup=store.backup in faults)
        damaged = store.faults(thorough=True)
        result.damage += [f"{store.parts / file.name} {fault}" for file, fault in damaged.items()]
        if result.damage:
            maintenance = Maintenance(writer, worker_count(workers), report)
            _repair_parts(maintenance, set(damaged), result)
            if behind:
                update(maintenance, None)
            result.repaired = True
        return result


def _repair_parts(maintenance: Maintenance, damaged: set[PartFile], result: CheckReport) -> None:
    """Replace the damaged parts. No step loses anything intact, so an interrupted repair can be started again."""
    writer, state = maintenance.writer, maintenance.writer.state
    for model in (model for model in state.every_model if model.file in damaged):
        if model.declared.given:
            result.lost.append(f"the model `{model.name}`, which was given to this index")
        elif model.declared.reads is Reads.TAGS and not state.tagging:  # an older format had the tags in it
            result.lost.append("the given tags; run `cbir words learn` again")
    ruined = [segment for segment in state.segments if segment.features in damaged]
    without_preview = _without_preview(Snapshot(maintenance.store), damaged)
    with writer.commit() as changes:
        for record in without_preview:
            changes.note_problem(record.id, _PREVIEW_LOST, retry=True)
        changes.drop_files(damaged - {segment.features for segment in ruined})
        if any(damaged.intersection(THUMBNAILS.files(segment).values()) for segment in state.segments):
            changes.set_thumbnails_due(True)
    _extract_from_previews(maintenance, ruined, damaged)
    with writer.commit() as changes:
        lost = [record for segment in ruined for record in changes.by_row(segment).values()]
        changes.lose_images(lost, _FEATURES_LOST)
        changes.drop_segments(ruined)
    if undescribable := _undescribable(Snapshot(maintenance.store)):
        with writer.commit() as changes:
            changes.lose_images(undescribable, _FEATURES_LOST)
    again = {record.id: record._replace(problem=_FEATURES_LOST) for record in (*without_preview, *lost, *undescribable)}
    readable = [record for record in again.values() if record.path or record.origin]
    ingest(maintenance, inputs_of(readable, maintenance.extractor), len(readable), UpdateReport())
    maintenance.finish()
    for embeddings in maintenance.embeddings:
        embeddings.fill_in()
    fill_in_thumbnails(maintenance)
    with maintenance.store.reading() as catalogue:
        still = sorted(
            (record for record in catalogue.skipped() if record.id in again), key=lambda record: record.label
        )
        result.lost += [("the preview of " if catalogue.keys_of(record) else "") + record.label for record in still]


def _without_preview(snapshot: Snapshot, damaged: set[PartFile]) -> list[Record]:
    with snapshot.store.reading() as catalogue:
        return [
            record
            for segment in snapshot.state.segments
            if damaged & set(segment.parts.values())
            for row, record in catalogue.by_row(segment).items()
            if record.is_given and PREVIEWS.file_of(segment, row) in damaged
        ]


def _undescribable(snapshot: Snapshot) -> list[Record]:
    """Return the records that have neither words nor descriptors left, and whose pixels are out of reach."""
    vocabulary, records = snapshot.state.models.get(WORDS), []
    for at, segment in enumerate(snapshot.state.segments):
        if not (vocabulary and segment.part(vocabulary)) and not snapshot.table(at).has_descriptors:
            for entry in snapshot.entries_in(at).values():
                try:
                    snapshot.original(entry)
                except ImageError:
                    records.append(entry.record)
    return records


def _restore_catalogue(writer: Writer, result: CheckReport) -> bool:
    """Put the backup in its place. Returns whether that may lack commits, as one from an older format may."""
    store = writer.store
    strays, last_key, behind = store.unaccounted()
    unknown = {
        path: int((arrays["keys"] > last_key).sum()) for path, arrays in _readable(strays) if "keypoints" in arrays
    }
    unknown = {path: count for path, count in unknown.items() if count}
    behind |= len(unknown) > 1  # an interrupted write leaves at most one segment that was never committed
    if behind or unknown:
        writer.set_aside(strays)
        result.set_aside = [str(store.unclaimed / path.name) for path in strays]
    if behind and unknown:
        result.lost.append(
            f"the names of {sum(unknown.values())} image(s) that came after the backup; files in recorded folders are"
            f" indexed again, and the features of all are kept in {store.unclaimed}"
        )
    writer.restore_backup()
    return behind


def _readable(paths: Sequence[Path]) -> Iterator[tuple[Path, Arrays]]:
    for path in paths:
        with suppress(IndexDamagedError, ValueError):
            yield path, read_unrecorded(path)


def _extract_from_previews(maintenance: Maintenance, ruined: Sequence[Segment], damaged: Collection[PartFile]) -> None:
    """Extract entries of these segments again from their previews, unless they still have a file for that."""
    store = maintenance.store
    holders = [
        arrays
        for _, arrays in _readable(sorted(store.unclaimed.glob("*.h5")) if ruined else [])
        if PREVIEWS.content in arrays
    ]
    for segment in ruined:
        own = [store.read(file) for file in PREVIEWS.files(segment).values() if file not in damaged]
        with store.reading() as catalogue:
            named = (
                record for record in catalogue.by_row(segment).values() if record.is_given and not _has_its_file(record)
            )
            wanted = {record: catalogue.keys_of(record) for record in named}
        places = {key: (arrays, row) for arrays in (*holders, *own) for row, key in enumerate(arrays["keys"].tolist())}
        complete = [
            (record, {page: places[key] for page, key in keys.items()})
            for record, keys in wanted.items()
            if all(key in places for key in keys.values())
        ]
        extracted = filter(None, stream(lambda each: _from_previews(maintenance, *each), complete, maintenance.workers))
        while items := list(islice(extracted, BATCH)):
            batch = BatchWriter.of(maintenance).write(
                items, maintenance.writer.state.last_key + 1, store.parts, maintenance.workers
            )
            commit(maintenance.writer, batch, UpdateReport())


def _has_its_file(record: Record) -> bool:
    with suppress(ImageError):
        return record.path is not None and fingerprint(record.path)[1] == record.digest
    return False


def _from_previews(
    maintenance: Maintenance, record: Record, places: dict[Locator, tuple[Arrays, int]]
) -> Extraction | None:
    pages = {
        page: (PREVIEWS.jpeg_in(arrays, row), Frame(*arrays["frames"][row].tolist()))
        for page, (arrays, row) in places.items()
    }
    with suppress(ImageError):
        return extract_previews(maintenance.extractor, maintenance.embedders, record, pages)
    return None
