"""Verifying an index, and repairing it from the photos."""

from cbir.engine.progress import Progress, reporting
from cbir.engine.results import CheckReport, UpdateReport
from cbir.engine.segments.upkeep import Upkeep
from cbir.engine.updating.ingest import ingest
from cbir.engine.updating.sources import Source
from cbir.engine.updating.update import PathLike, update
from cbir.errors import IndexDamagedError
from cbir.parallel import worker_count
from cbir.ranking.protocols import WORDS
from cbir.store import Record, Segment, Store, Writer

_LOST = "its features were lost to damage"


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
        if fault := store.catalogue_fault():
            return CheckReport([f"{store.catalogue} {fault}"])
        return CheckReport([f"{store.parts / part.name} {fault}" for part, fault in store.faults(True).items()])
    with Writer.locked(store, mending=True) as writer, reporting(progress) as report:
        result = CheckReport()
        if restored := store.catalogue_fault():
            result.damage.append(f"{store.catalogue} {restored}")
            if store.catalogue_fault(backup=True):
                raise IndexDamagedError(f"{result.damage[0]}, and so is its backup; index the photos in a new folder")
            writer.restore_backup()
        given = [model for model in store.state().every_model if model.declared.given]
        lost = _drop_damaged(writer, result)
        if result.damage:
            upkeep = Upkeep(writer, worker_count(workers), report)
            sources = [Source(record.path, record.name, previous=record) for record in lost if record.path]
            ingest(upkeep, sources, len(sources), UpdateReport())
            upkeep.finish()
            if upkeep.embeddings:
                upkeep.embeddings.fill_in()
            if restored:  # the backup may be older than the last commit
                update(upkeep, None)
            with store.reading() as catalogue:
                result.lost = sorted({item.label for item in catalogue.skipped()} & {item.label for item in lost})
                if not set(given) <= set(catalogue.state().every_model):
                    result.lost.append("the learned words; run `cbir words learn` again")
            result.repaired = True
        return result


def _drop_damaged(writer: Writer, result: CheckReport) -> list[Record]:
    """Forget damaged files, and return the records whose features went with them."""
    store = writer.store
    faults = store.faults(thorough=True)
    result.damage += [f"{store.parts / part.name} {fault}" for part, fault in faults.items()]
    if not faults:
        return []
    vocabulary = (state := store.state()).models.get(WORDS)

    def is_ruined(segment: Segment) -> bool:
        words = segment.part(vocabulary) if vocabulary and vocabulary.file not in faults else None
        searchable = any(part and part not in faults for part in (words, segment.held))
        return segment.features in faults or not (state.options["keep_descriptors"] or searchable)

    ruined = list(filter(is_ruined, state.segments))
    with writer.commit() as changes:
        lost = {record.id: record for segment in ruined for record in changes.in_segment(segment)}
        for record in lost.values():
            changes.drop_images(record)
            changes.note_problem(record.id, _LOST, passing=True)  # so that any later update tries it again
        changes.drop_segments(ruined)
        changes.drop_files(faults)
    return [record._replace(problem=_LOST) for record in lost.values()]
