"""Creating an index and bringing its paths and entries up to date."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from cbir.engine.progress import Reporter
from cbir.engine.results import UpdateReport
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.snapshot.entries import read_taken
from cbir.engine.snapshot.pictures import Embedders
from cbir.engine.updating import settings
from cbir.engine.updating.annotating import as_stored
from cbir.engine.updating.backfill import fill_in_records, fill_in_thumbnails
from cbir.engine.updating.extraction import ImageInput
from cbir.engine.updating.ingest import Ingest, announce_videos, ingest, sample_first
from cbir.engine.updating.planning import UpdatePlanner
from cbir.errors import ImageError, InputError
from cbir.images import ImageLike, detach, file_of, is_open_file
from cbir.images.finding import Exclusions
from cbir.images.formats import install_advice, missing_extra, suffix_of
from cbir.options import BuildOptions
from cbir.parallel import without_library_threads
from cbir.store import Store, Writer
from cbir.store.jpegs import THUMBNAILS
from cbir.urls import check_slashes, is_url
from cbir.version import __version__

PathLike: TypeAlias = str | os.PathLike[str]
Given: TypeAlias = PathLike | tuple[Any, ImageLike] | tuple[Any, ImageLike, Mapping[str, Any] | None]
Entries: TypeAlias = Iterable[Given] | Given | Mapping[Any, Any]

_log = logging.getLogger("cbir")


def absolute(path: PathLike) -> str:
    if not os.fspath(path) or "\0" in os.fsdecode(path):
        raise InputError(f"{os.fspath(path)!r} is not a path")
    return file_of(path) or ""


@without_library_threads()
def update(
    maintenance: Maintenance,
    entries: Entries | None,
    exclude: Sequence[PathLike] | None = None,
    restore: bool = False,
    ingest: Ingest = ingest,
) -> UpdateReport:
    """Index `entries`, or bring everything recorded up to date if that is None. `exclude` replaces the globs."""
    from cbir.engine.updating.sources import SourceUpdate  # here, so that a search starts without it

    store, report = maintenance.store, UpdateReport()
    recorded = maintenance.writer.state.exclude
    globs = recorded if exclude is None else list(dict.fromkeys(map(_glob_of, exclude)))
    maintenance.writer.collect_garbage()
    with store.reading() as catalogue:
        upgraded, moved = catalogue.last_version() != __version__, catalogue.roots.index_moved
    if upgraded or moved:  # any commit records a move
        with maintenance.writer.commit() as changes:
            if upgraded:
                changes.note_version(__version__)
    fill_in_records(maintenance)
    given: list[str] = []
    if entries is not None:
        ingest(maintenance, _given_images(maintenance, entries, given), None, report)
    exclusions = Exclusions(globs)
    sources = SourceUpdate(maintenance, exclusions, restore, report)
    paths = None if entries is None else sources.take_from(given)
    plan = UpdatePlanner(store, paths, exclusions, restore, report).plan(maintenance.workers)
    if plan.changes_records or globs != recorded:
        with maintenance.writer.commit() as changes:
            changes.set_exclude(globs)
            plan.apply(changes, report)
    announce_videos(plan.extract)
    ingest(maintenance, sample_first(plan.extract), len(plan.extract), report)
    sources.run(paths, plan.archives, ingest)
    for glob in (glob for glob in globs if glob not in recorded and glob not in exclusions.matched):
        report.notices.append(f"the pattern to exclude {glob} matches nothing so far")
    maintenance.finish()
    report.notices += maintenance.notices
    if left := max((embeddings.fill_in() for embeddings in maintenance.embeddings), default=0):
        report.notices.append(
            f"{left} image(s) have no embedding, as their pixels are out of reach; they are found by local features"
            " alone until their files are back or they are added again"
        )
    _announce(report)
    return report


def _glob_of(pattern: object) -> str:
    if not isinstance(pattern, str | os.PathLike):
        raise InputError(f"a pattern to exclude is a text or a path, not {type(pattern).__name__}")
    return os.path.expanduser(os.fsdecode(pattern))


def _given_images(maintenance: Maintenance, entries: Any, locations: list[str]) -> Iterator[ImageInput]:
    """Yield the (id, image) pairs as they come, so that a generator is never held whole, and collect the rest."""
    seen = set()
    for entry in _one_by_one(entries):
        if isinstance(entry, str | os.PathLike):
            locations.append(_location_given(entry))
            continue
        if not isinstance(entry, tuple | list) or len(entry) not in (2, 3):
            raise InputError(
                f"expected a folder, a file, (id, image) or (id, image, metadata), not {type(entry).__name__}"
            )
        name, image, given = str(entry[0]), entry[1], entry[2] if len(entry) == 3 else None
        metadata = None if given is None else as_stored(name, given)
        lacking = [embeddings.lacking for embeddings in maintenance.embeddings]
        with maintenance.store.reading() as catalogue:
            previous = None if name in seen else catalogue.named(name)
            if previous and any(keys.intersection(catalogue.keys_of(previous).values()) for keys in lacking):
                previous = None  # this is the only chance to see its pixels
        seen.add(name)
        content: Any
        try:
            content = None if file_of(image) else detach(image)
        except ImageError as error:
            content = error
        taken = read_taken(image) if isinstance(image, Image.Image) else None
        yield ImageInput(file_of(image), name, content, previous, metadata, taken)


def _location_given(entry: PathLike) -> str:
    """Return an absolute path, or a URL with any credentials that it has."""
    check_slashes(entry)
    if not isinstance(entry, str) or not is_url(entry):
        return absolute(entry)
    if entry.lower().startswith("file://"):
        from urllib.request import url2pathname

        return absolute(url2pathname(entry[len("file://") :].removeprefix("localhost")))
    return entry


def _one_by_one(entries: Any) -> Iterable[Any]:
    if isinstance(entries, Mapping):  # of ids to images, or to (image, metadata)
        return ((name, *value) if isinstance(value, tuple) else (name, value) for name, value in entries.items())
    lone = (
        isinstance(entries, tuple)
        and len(entries) in (2, 3)
        and (_is_content(entries[1]) or isinstance(entries[-1], Mapping))
    )
    several = isinstance(entries, Iterable) and not isinstance(entries, str | os.PathLike) and not _is_content(entries)
    return entries if several and not lone else [entries]


def _is_content(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "buif"
    return isinstance(value, bytes | Image.Image) or is_open_file(value)


def _announce(report: UpdateReport) -> None:
    waiting: Counter[tuple[str, str]] = Counter()
    for skipped in report.skipped:
        if skipped.path and (extra := missing_extra(str(skipped.path))) and skipped.reason == install_advice(extra):
            waiting[suffix_of(str(skipped.path)), skipped.reason] += 1
        else:
            _log.warning("skipped %s: %s", skipped.id, skipped.reason)
    for (suffix, advice), count in waiting.items():
        _log.warning("skipped %d %s file(s): reading them %s", count, suffix, advice)
    for notice in report.notices:
        _log.warning("%s", notice)


@dataclass(frozen=True)
class BuildRequest:
    """The arguments of `Index.build`, which explains them."""

    paths: Entries | None
    options: Mapping[str, Any]
    embedders: Embedders
    exclude: Sequence[PathLike]
    clear_exclude: bool
    restore: bool
    rebuild: bool
    archives: bool | None


@without_library_threads()
def build(store: Store, request: BuildRequest, ingest: Ingest, workers: int, report: Reporter) -> UpdateReport:
    """Carry out the request under the writer's lock. A first build that is refused leaves no index behind."""
    with Writer.locked(store, create=request.paths is not None) as writer:
        new = not store.exists()
        chosen = settings.revised(store, request.options, request.rebuild)
        recorded = chosen if new else BuildOptions(**writer.state.options)
        rebuild = not new and (request.rebuild or chosen.describing != recorded.describing)
        if not (rebuild or chosen.thumbnails) and any(store.rebuilding.rglob(f"{THUMBNAILS.content}-*")):
            writer.discard_rebuild()
        settings.apply(writer, recorded if rebuild else chosen, request.embedders)
        if request.archives is not None:
            with writer.commit() as changes:
                changes.set_seeks_archives(request.archives)
        globs = [*(() if request.clear_exclude else writer.state.exclude), *request.exclude]
        try:
            updated = update(Maintenance(writer, workers, report), request.paths, globs, request.restore, ingest)
        except InputError:
            if new and not writer.state.segments:
                writer.discard()
            raise
        if rebuild:
            from cbir.engine.updating.rebuild import rebuild_with

            rebuild_with(chosen, Maintenance(writer, workers, report))
        fill_in_thumbnails(Maintenance(writer, workers, report))
    return updated
