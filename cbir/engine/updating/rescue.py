"""Recovering from a lost catalogue or lost features, without deleting anything that might still be of use."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from cbir.engine.results import CheckReport, UpdateReport
from cbir.engine.segments.upkeep import Upkeep
from cbir.engine.snapshot.identity import fingerprint
from cbir.engine.updating import ingest
from cbir.engine.updating.batches import BatchWriter
from cbir.engine.updating.sources import Extraction, extract_previews
from cbir.errors import ImageError, IndexDamagedError
from cbir.features import Frame
from cbir.locators import Locator
from cbir.parallel import stream
from cbir.ranking import Arrays
from cbir.store import Record, Segment, Writer
from cbir.store.jpegs import PREVIEWS
from cbir.store.parts import PartFile, read_unrecorded


def restore_catalogue(writer: Writer, result: CheckReport) -> bool:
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


def rescue(upkeep: Upkeep, ruined: Sequence[Segment], damaged: Collection[PartFile]) -> None:
    """Extract entries of these segments again from their previews, unless they still have a file for that."""
    store = upkeep.store
    holders = [
        arrays
        for _, arrays in _readable(sorted(store.unclaimed.glob("*.h5")) if ruined else [])
        if PREVIEWS.content in arrays
    ]
    for segment in ruined:
        own = [store.read(file) for file in PREVIEWS.files(segment).values() if file not in damaged]
        with store.reading() as catalogue:
            named = (
                record
                for record in catalogue.by_row(segment).values()
                if record.name is not None and not _has_its_file(record)
            )
            wanted = {record: catalogue.keys_of(record) for record in named}
        places = {key: (arrays, row) for arrays in (*holders, *own) for row, key in enumerate(arrays["keys"].tolist())}
        complete = [
            (record, {page: places[key] for page, key in keys.items()})
            for record, keys in wanted.items()
            if all(key in places for key in keys.values())
        ]
        extracted = filter(None, stream(lambda each: _from_previews(upkeep, *each), complete, upkeep.workers))
        while items := list(islice(extracted, ingest.BATCH)):
            batch = BatchWriter.of(upkeep).write(items, upkeep.writer.state.last_key + 1, store.parts, upkeep.workers)
            ingest.commit(upkeep.writer, batch, UpdateReport())


def _has_its_file(record: Record) -> bool:
    with suppress(ImageError):
        return record.path is not None and fingerprint(record.path)[1] == record.digest
    return False


def _from_previews(upkeep: Upkeep, record: Record, places: dict[Locator, tuple[Arrays, int]]) -> Extraction | None:
    pages = {
        page: (PREVIEWS.jpeg_in(arrays, row), Frame(*arrays["frames"][row].tolist()))
        for page, (arrays, row) in places.items()
    }
    with suppress(ImageError):
        return extract_previews(upkeep.extractor, upkeep.embedders, record, pages)
    return None
