"""Verifying an index, and repairing it from the photos."""

from pathlib import Path

from cbir.engine.ingest import ingest
from cbir.engine.progress import Progress, reporting
from cbir.engine.results import CheckReport, UpdateReport
from cbir.engine.sources import Source
from cbir.engine.update import PathLike, update
from cbir.engine.upkeep import Upkeep
from cbir.errors import IndexDamagedError
from cbir.options import BuildOptions
from cbir.parallel import worker_count
from cbir.ranking.protocols import TAGGER, WORDS
from cbir.store import Segment, Store, Writer, catalogue, segments
from cbir.store.files import Record

_LOST = "its features were lost to damage"


def check(
    directory: PathLike, *, repair: bool = False, workers: int | None = None, progress: Progress = False
) -> CheckReport:
    """Verify every checksum of an index. With `repair`, derive or extract again whatever is damaged."""
    store = Store(directory)
    store.require()
    if not repair:
        if fault := _catalogue_fault(store.catalogue):
            return CheckReport([f"{store.catalogue} {fault}"])
        return CheckReport([f"{store.parts / part.name} {fault}" for part, fault in store.faults(True).items()])
    with Writer.locked(store) as writer, reporting(progress) as report:
        result = CheckReport()
        if restored := _catalogue_fault(store.catalogue):
            result.damage.append(f"{store.catalogue} {restored}")
            if _catalogue_fault(store.backup):
                raise IndexDamagedError(f"{result.damage[0]}, and so is its backup; index the photos in a new folder")
            writer.restore_backup()
        had_words, lost = TAGGER in store.snapshot().models, _drop_damaged(writer, result)
        if result.damage:
            upkeep = Upkeep(writer, worker_count(workers), report)
            sources = [Source(record.path, record.name, previous=record) for record in lost if record.path]
            ingest(upkeep, sources, len(sources), UpdateReport())
            upkeep.finish()
            if upkeep.embeddings:
                upkeep.embeddings.fill_in()
            if restored:  # the backup may be older than the last commit
                update(upkeep, None, store.setting("exclude"), restore=False, ingest=ingest)
            with store.files() as files:
                missing = {record.label for record in files.skipped()}
            result.lost = sorted(missing.intersection(record.label for record in lost))
            if had_words and TAGGER not in store.snapshot().models:
                result.lost.append("the learned words; run `cbir words learn` again")
            result.repaired = True
        return result


def _catalogue_fault(path: Path) -> str | None:
    if not path.exists():
        return "is missing"
    try:
        with catalogue.transaction(path) as db:
            if db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
                return "fails SQLite's integrity check"
            for name in ("options", "exclude", "location"):
                catalogue.setting(db, name)
            live = {segment.id: segment.live for segment in segments.read_snapshot(db).segments if segment.live}
            if live != dict(db.execute("SELECT segment, count(*) FROM images GROUP BY segment")):
                return "lists other images than its segments hold"
    except IndexDamagedError:
        return "cannot be read"
    return None


def _drop_damaged(writer: Writer, result: CheckReport) -> list[Record]:
    """Forget damaged files, and return the records whose features went with them."""
    store = writer.store
    faults = store.faults(thorough=True)
    result.damage += [f"{store.parts / part.name} {fault}" for part, fault in faults.items()]
    if not faults:
        return []
    snapshot, kept = store.snapshot(), BuildOptions(**store.setting("options")).keep_descriptors
    vocabulary = snapshot.models.get(WORDS)

    def is_ruined(segment: Segment) -> bool:
        words = segment.part(vocabulary) if vocabulary and vocabulary.file not in faults else None
        return segment.features in faults or not (
            kept or any(part and part not in faults for part in (words, segment.held))
        )

    ruined = list(filter(is_ruined, snapshot.segments))
    with writer.commit() as files:
        lost = {record.id: record for segment in ruined for record in files.in_segment(segment.id)}
        for record in lost.values():
            files.drop_images(record)
            files.note_problem(record.id, _LOST, passing=True)  # so that any later update tries it again
        segments.drop_segments(files.db, ruined)
        for part in faults:
            segments.drop_derived(files.db, part)
    return [record._replace(problem=_LOST) for record in lost.values()]
