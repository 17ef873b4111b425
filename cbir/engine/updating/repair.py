"""Verifying an index, and repairing it from what is intact."""

from cbir.declarations import Reads
from cbir.engine.progress import Progress, reporting
from cbir.engine.results import CheckReport, UpdateReport
from cbir.engine.segments.upkeep import Upkeep
from cbir.engine.snapshot import Snapshot
from cbir.engine.updating.backfill import fill_in_thumbnails
from cbir.engine.updating.ingest import ingest
from cbir.engine.updating.rescue import rescue, restore_catalogue
from cbir.engine.updating.sources import Source
from cbir.engine.updating.update import PathLike, update
from cbir.errors import ImageError, IndexDamagedError
from cbir.parallel import worker_count
from cbir.ranking.protocols import WORDS
from cbir.store import Record, Store, Writer
from cbir.store.jpegs import PREVIEWS, THUMBNAILS
from cbir.store.parts import PartFile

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
    with Writer.locked(store, mending=True) as writer, reporting(progress) as report:
        faults = store.faults_of_catalogue()
        result = CheckReport([f"{path} {fault}" for path, fault in faults.items()])
        if store.catalogue in faults and store.backup in faults:
            raise IndexDamagedError(f"{result.damage[0]}, and so is its backup; index the photos in a new folder")
        behind = store.catalogue in faults and restore_catalogue(writer, result)
        writer.begin(renew_backup=store.backup in faults)
        damaged = store.faults(thorough=True)
        result.damage += [f"{store.parts / file.name} {fault}" for file, fault in damaged.items()]
        if result.damage:
            upkeep = Upkeep(writer, worker_count(workers), report)
            _mend(upkeep, set(damaged), result)
            if behind:
                update(upkeep, None)
            result.repaired = True
        return result


def _mend(upkeep: Upkeep, damaged: set[PartFile], result: CheckReport) -> None:
    """Each step is a commit that loses nothing intact, so a repair that is interrupted can be run again."""
    writer, state = upkeep.writer, upkeep.writer.state
    for model in (model for model in state.every_model if model.file in damaged):
        if model.declared.given:
            result.lost.append(f"the model `{model.name}`, which was given to this index")
        elif model.declared.reads is Reads.TAGS and not state.tagging:  # an older format had the tags in it
            result.lost.append("the given tags; run `cbir words learn` again")
    ruined = [segment for segment in state.segments if segment.features in damaged]
    without_preview = _without_preview(Snapshot(upkeep.store), damaged)
    with writer.commit() as changes:
        for record in without_preview:
            changes.note_problem(record.id, _PREVIEW_LOST, passing=True)
        changes.drop_files(damaged - {segment.features for segment in ruined})
        if any(damaged.intersection(THUMBNAILS.files(segment).values()) for segment in state.segments):
            changes.set_thumbnails_due(True)
    rescue(upkeep, ruined, damaged)
    with writer.commit() as changes:
        lost = [record for segment in ruined for record in changes.by_row(segment).values()]
        changes.lose_images(lost, _FEATURES_LOST)
        changes.drop_segments(ruined)
    if undescribable := _undescribable(Snapshot(upkeep.store)):
        with writer.commit() as changes:
            changes.lose_images(undescribable, _FEATURES_LOST)
    again = {record.id: record._replace(problem=_FEATURES_LOST) for record in (*without_preview, *lost, *undescribable)}
    sources = [Source(record.path, record.name, previous=record) for record in again.values() if record.path]
    ingest(upkeep, sources, len(sources), UpdateReport())
    upkeep.finish()
    for embeddings in upkeep.embeddings:
        embeddings.fill_in()
    fill_in_thumbnails(upkeep)
    with upkeep.store.reading() as catalogue:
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
            if record.name is not None and PREVIEWS.file_of(segment, row) in damaged
        ]


def _undescribable(snapshot: Snapshot) -> list[Record]:
    """Those with neither words nor descriptors left, whose pixels are not at hand either."""
    vocabulary, records = snapshot.state.models.get(WORDS), []
    for at, segment in enumerate(snapshot.state.segments):
        if not (vocabulary and segment.part(vocabulary)) and not snapshot.table(at).has_descriptors:
            for entry in snapshot.entries_in(at).values():
                try:
                    snapshot.original(entry)
                except ImageError:
                    records.append(entry.record)
    return records
