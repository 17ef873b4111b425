"""Reading an index while writers change it."""

import gc
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from cbir.engine.results import IndexInfo, Orphan, Skipped
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.snapshot import OutdatedSnapshotError
from cbir.errors import IndexDamagedError
from cbir.parallel import without_library_threads
from cbir.ranking.protocols import TEXT, WORDS
from cbir.store import Store
from cbir.store.failures import damaged
from cbir.store.folder import MAPPERS
from cbir.store.roots import Kind

T = TypeVar("T")


class Reader:
    """Keeps the latest snapshot of an index mapped, and describes it. Many threads may share one."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._parts: Parts | None = None
        self._mapping = threading.Lock()
        MAPPERS[id(self)] = self

    def skipped(self) -> list[Skipped]:
        """Return the files and entries that could not be read, with the reasons."""
        with self.store.reading() as catalogue:
            records = sorted(catalogue.skipped(), key=lambda record: record.label)
        return [Skipped(item.label, Path(item.path) if item.path else None, item.problem or "") for item in records]

    def info(self) -> IndexInfo:
        with self.store.reading() as catalogue:
            folders = sorted(set(map(Path, catalogue.roots.of_kind(Kind.WATCHED))))
            orphans = len(catalogue.orphans())
            sources = [each.label for each in catalogue.listed_by("") if each.is_source and not each.removed]

        def describe(parts: Parts) -> IndexInfo:
            vocabulary = (state := parts.snapshot.state).models.get(WORDS)
            return IndexInfo(
                directory=self.store.folder,
                format_version=self.store.format_version(),
                images=state.live,
                segments=len(state.segments),
                tombstones=sum(len(segment.dead) for segment in state.segments),
                words=2 * len(self.store.read(vocabulary.file)["centroids"]) if vocabulary else 0,
                bytes=self.store.size(),
                options=parts.snapshot.options,
                model=(state.embedder or {}).get("model"),
                model_revision=(state.embedder or {}).get("revision"),
                text_model=state.embedders.get(TEXT, {}).get("model"),
                folders=folders,
                exclude=state.exclude,
                skipped=self.skipped(),
                orphans=orphans,
                sources=sources,
            )

        return self.with_parts(describe)

    def orphans(self) -> list[Orphan]:
        with self.store.reading() as catalogue:
            return [
                Orphan(record.name or Path(record.label), catalogue.metadata_of(record), catalogue.tags_of(record))
                for record in catalogue.orphans()
            ]

    def unmap(self) -> None:
        self._parts = None

    def close(self) -> None:
        """Let go of the mapped files now, so that Windows can delete them."""
        self.unmap()
        gc.collect()  # cached rankers and their parts refer to each other

    @without_library_threads()
    def with_parts(self, use: Callable[[Parts], T]) -> T:
        """Use the latest snapshot, and start over if a writer meanwhile deletes a file or an entry that is needed."""
        while True:
            generation = self.store.generation()
            try:
                with self._mapping:
                    parts = self._parts
                    if parts is None or parts.snapshot.state.generation != generation:
                        parts = self._parts = Parts(Snapshot(self.store, parts.snapshot if parts else None), parts)
                return use(parts)
            except IndexDamagedError:
                if self.store.generation() == generation:
                    raise
            except OutdatedSnapshotError:
                if self.store.generation() == generation:  # so no writer has removed it
                    raise damaged(self.store.catalogue, "has lost an image") from None
