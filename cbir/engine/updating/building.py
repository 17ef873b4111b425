"""The steps of `Index.build`: create the index or change its options, update it, and rebuild it if asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cbir.engine.progress import Reporter
from cbir.engine.results import UpdateReport
from cbir.engine.segments.upkeep import Upkeep
from cbir.engine.snapshot.pictures import Embedders
from cbir.engine.updating import settings
from cbir.engine.updating.backfill import fill_in_thumbnails
from cbir.engine.updating.ingest import Ingest
from cbir.engine.updating.rebuild import rebuild_with
from cbir.engine.updating.update import Entries, PathLike, update
from cbir.errors import InputError
from cbir.options import BuildOptions
from cbir.store import Store, Writer
from cbir.store.jpegs import THUMBNAILS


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
        globs = [*(() if request.clear_exclude else writer.state.exclude), *request.exclude]
        try:
            updated = update(Upkeep(writer, workers, report), request.paths, globs, request.restore, ingest)
        except InputError:
            if new and not writer.state.segments:
                writer.discard()
            raise
        if rebuild:
            rebuild_with(chosen, Upkeep(writer, workers, report))
        fill_in_thumbnails(Upkeep(writer, workers, report))
    return updated
