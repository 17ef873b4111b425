"""What an index holds, and its latest snapshot."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self, TypeVar

from cbir.engine.results import IndexInfo, Item, Skipped, UpdateReport
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.items import item_of
from cbir.engine.snapshot.names import record_named
from cbir.engine.updating.update import PathLike
from cbir.errors import IndexDamagedError, InputError, UnknownEntryError
from cbir.features.embedding import Function, is_function, supply
from cbir.options import BuildOptions
from cbir.ranking.protocols import TEXT, WORDS
from cbir.store import Store
from cbir.store.roots import Kind

T = TypeVar("T")


class Holdings:
    """The part of `Index` that opens it and reads its catalogue."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._parts: Parts | None = None
        self._mapping = threading.Lock()
        self.last_update: UpdateReport | None = None

    @classmethod
    def open(cls, directory: PathLike, *, semantic: Function | None = None) -> Self:
        """Open an existing index. It changes nothing, and maps its files at the first search.

        `semantic` is the embedding function that it was built with, if it was.

        >>> import cbir
        >>> from skimage import data
        >>> cbir.Index.build("index", [("cat", data.chelsea())]).close()
        >>> with cbir.Index.open("index") as index:
        ...     len(index)
        1
        """
        (store := Store(directory)).require_whole()
        if semantic is not None:
            if not (callable(semantic) and (record := store.state().embedder) and is_function(record)):
                raise InputError("`semantic` here takes a function, and only for an index that was built with it")
            supply(record, semantic)
        return cls(store)

    @property
    def directory(self) -> Path:
        return self.store.folder

    @property
    def options(self) -> BuildOptions:
        return BuildOptions(**self.store.state().options)

    @property
    def skipped(self) -> list[Skipped]:
        """The files and entries that could not be read, with the reasons."""
        with self.store.reading() as catalogue:
            records = sorted(catalogue.skipped(), key=lambda record: record.label)
        return [Skipped(item.label, Path(item.path) if item.path else None, item.problem or "") for item in records]

    def info(self) -> IndexInfo:
        """What the index holds, and how it was built.

        >>> import cbir
        >>> from skimage import data
        >>> info = cbir.Index.build("index", [("cat", data.chelsea()), ("junk", b"no picture")]).info()
        >>> info.images, [item.id for item in info.skipped]
        (1, ['junk'])
        """
        with self.store.reading() as catalogue:
            folders = sorted(set(map(Path, catalogue.roots.of_kind(Kind.WATCHED))))

        def describe(parts: Parts) -> IndexInfo:
            vocabulary = (state := parts.snapshot.state).models.get(WORDS)
            return IndexInfo(
                directory=self.directory,
                format_version=self.store.format_version(),
                images=state.live,
                segments=len(state.segments),
                tombstones=sum(len(segment.dead) for segment in state.segments),
                words=2 * len(self.store.read(vocabulary.file)["centroids"]) if vocabulary else 0,
                bytes=sum(part.size for part in state.files()) + self.store.catalogue.stat().st_size,
                options=parts.snapshot.options,
                model=(state.embedder or {}).get("model"),
                model_revision=(state.embedder or {}).get("revision"),
                text_model=state.embedders.get(TEXT, {}).get("model"),
                folders=folders,
                exclude=state.exclude,
                skipped=self.skipped,
            )

        return self.with_parts(describe)

    def close(self) -> None:
        """Let go of the mapped files. A later call maps them again."""
        self._parts = None

    def __len__(self) -> int:
        return self.store.state().live

    def __getitem__(self, name: object) -> Item:
        """What it holds under an id, or at a path.

        >>> import cbir
        >>> from skimage import data
        >>> index = cbir.Index.build("index", [("cat", data.chelsea(), {"age": 3}), ("cup", data.coffee())])
        >>> index["cat"].metadata, "dog" in index, list(index)
        ({'age': 3}, False, ['cat', 'cup'])
        """
        with self.store.reading() as catalogue:
            if not (record := record_named(catalogue, name)):
                raise UnknownEntryError(f"{name} is not in the index")
            return item_of(catalogue, record)

    def __contains__(self, name: object) -> bool:
        with self.store.reading() as catalogue:
            return record_named(catalogue, name) is not None

    def __iter__(self) -> Iterator[str]:
        """The ids as they are now, in order. A file of several pages comes once."""
        with self.store.reading() as catalogue:
            return iter(sorted(record.label for record in catalogue.indexed()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Index.open({str(self.directory)!r})"

    def with_parts(self, use: Callable[[Parts], T]) -> T:
        """Use the latest snapshot, and start over if a writer retires one of its files before it is mapped."""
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
