"""`Index`, the public face of the engine."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from PIL import Image

from cbir.engine import settings, update
from cbir.engine.cluster import Client, check_workers, connected
from cbir.engine.cluster_ingest import ClusterIngest
from cbir.engine.copies import search_copies
from cbir.engine.duplicates import Grouping
from cbir.engine.ingest import Ingest, ingest
from cbir.engine.links import COMPARED_SIDE
from cbir.engine.pairs import image_pairs
from cbir.engine.pictures import reduced
from cbir.engine.progress import Progress, reporting
from cbir.engine.results import Copy, Hit, IndexInfo, Skipped, UpdateReport
from cbir.engine.search import glimpse_of, own_keys, search_features
from cbir.engine.semantic import choose_embedder, switch_on
from cbir.engine.update import Entries, PathLike
from cbir.engine.upkeep import Upkeep
from cbir.engine.view import View
from cbir.errors import IndexDamagedError, InputError
from cbir.images import ImageLike, Region, detach, load
from cbir.options import BuildOptions, SearchOptions, whole_number
from cbir.parallel import stream, worker_count
from cbir.ranking import RANKERS
from cbir.ranking.protocols import WORDS
from cbir.store import Store, Writer
from cbir.store.roots import Kind

if TYPE_CHECKING:
    from cbir.engine.words import Words

T = TypeVar("T")


class Index:
    """A searchable collection of images in a folder on disk. Get one from `build` or `open`.

    Searches may run on many threads, and always see the latest commit of any writer.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._view: View | None = None
        self._view_lock = threading.Lock()
        self.last_update: UpdateReport | None = None

    @classmethod
    def open(cls, directory: PathLike) -> Self:
        store = Store(directory)
        store.require_whole()
        return cls(store)

    @classmethod
    def build(
        cls,
        directory: PathLike,
        paths: Entries | None = None,
        *,
        semantic: bool | str | Path = False,
        preset: str | None = None,
        max_side: int | None = None,
        features: int | None = None,
        detector: str | None = None,
        descriptor: str | PathLike | None = None,
        affine: bool | None = None,
        canonical: bool | None = None,
        kmeans: str | None = None,
        vocabulary: PathLike | None = None,
        colour_constancy: str | None = None,
        exclude: Iterable[str] = (),
        clear_exclude: bool = False,
        restore: bool = False,
        workers: int | None = None,
        progress: Progress = False,
        client: Client | None = None,
    ) -> Self:
        """Create the index in `directory`, or bring it up to date.

        `paths` holds folders, files and (id, image) pairs; without it, everything recorded is updated.
        `semantic` adds embeddings from the default model, a hub name or a folder, and the index then keeps them.
        `preset` to `colour_constancy` are the fields of `BuildOptions`.
        `exclude` adds globs to the recorded ones, which
        `clear_exclude` first empties. With `restore`, a removed file or folder that `paths` names comes back.
        `client` is a Dask client or a scheduler's address, whose workers then do the extraction.
        """
        asked: dict[str, Any] = {
            "preset": preset,
            "max_side": max_side,
            "features": features,
            "detector": detector,
            "affine": affine,
        }
        asked |= {"descriptor": descriptor and os.fspath(descriptor), "canonical": canonical, "kmeans": kmeans}
        asked |= {"vocabulary": vocabulary and update.absolute(vocabulary), "colour_constancy": colour_constancy}
        index, workers = cls(store := Store(directory)), worker_count(workers)
        settings.check(store, asked)
        embedder = choose_embedder(store, semantic)
        with (
            connected(client) as client,
            Writer.locked(store, create=paths is not None) as writer,
            reporting(progress) as report,
        ):
            if not (new := not store.exists()):
                store.require_whole()
            settings.apply(writer, asked)
            if embedder:
                switch_on(writer, embedder)
            globs = [] if clear_exclude else store.setting("exclude")
            globs = list(dict.fromkeys([*globs, *([exclude] if isinstance(exclude, str) else exclude)]))
            try:
                index.last_update = update.update(
                    Upkeep(writer, workers, report), paths, globs, restore, _ingest(client)
                )
            except InputError:
                if new and not store.snapshot().segments:
                    writer.discard()
                raise
        return index

    def add(
        self, paths: Entries, *, workers: int | None = None, progress: Progress = False, client: Client | None = None
    ) -> UpdateReport:
        """Index folders, files and (id, image) pairs. A removed file or folder comes back when it is named here."""
        with connected(client) as client, self._writing(workers, progress) as upkeep:
            self.last_update = update.update(upkeep, paths, self._store.setting("exclude"), True, _ingest(client))
        return self.last_update

    def remove(self, paths: Iterable[PathLike] | PathLike) -> int:
        """Take ids, files or folders out of the index, and keep them out at later updates. Returns the image count."""
        with self._writing(None, False) as upkeep:
            before = len(self)
            update.remove(upkeep.writer, [paths] if isinstance(paths, str | os.PathLike) else list(paths))
            upkeep.finish()
            return before - len(self)

    def relocate(self, old: PathLike, new: PathLike) -> None:
        """Follow photos whose folder or mount point has changed from `old` to `new`."""
        with Writer.locked(self._store) as writer:
            update.relocate(writer, old, new)

    def search(
        self,
        image: ImageLike,
        k: int | None = 10,
        *,
        region: Region | None = None,
        method: str = "asmk",
        mirror: bool = True,
        verify: bool = True,
        expand: bool = True,
        refine: bool = True,
        stop_early: bool = True,
        exclude_self: bool = False,
        verified_only: bool = False,
        semantic: bool | None = None,
        assignment: str | None = None,
        idf: str | None = None,
        neighbours: str | None = None,
        distance: str | None = None,
        expansion: str = SearchOptions.expansion,
        augment: bool = False,
        words: str | Iterable[str] | None = None,
        copies: bool = False,
        client: Client | None = None,
    ) -> list[Hit]:
        """Up to `k` hits, best first, for an image or its `region` (x, y, width, height). See `SearchOptions`.

        `k=None, verified_only=True` gives every match. `copies` keeps only copies of the very same picture.
        """
        options = SearchOptions(
            *(method, mirror, verify, expand, refine, stop_early, exclude_self, verified_only, semantic),
            *(assignment, idf, neighbours, distance, expansion, augment),
            words if words is None or isinstance(words, str) else ",".join(words),
        )
        k = None if k is None else whole_number("k", k, 1)
        RANKERS[method].check(options)
        if copies and (not verify or words or options.ranking != SearchOptions().ranking):
            raise InputError(
                "copies are found and verified in a way of their own; leave the method and stages as they are"
            )
        start = self.with_view(lambda view: view)
        picture = start.extractor.read(image, region)
        features, origin = start.extractor.extract_query(picture), (picture.left, picture.top)
        excluded = own_keys(self._store, image) if exclude_self else None
        if copies:
            seen = reduced(image, COMPARED_SIDE, region=region)
            return self.with_view(lambda view: search_copies(view, features, seen, k, mirror, excluded))
        glimpse = glimpse_of(start, image, region, features.frame, options)
        with connected(client) as client:
            if client is not None and start.snapshot.live:
                check_workers(client, self._store.catalogue)
                self.with_view(lambda view: view.ranker(options))  # derived once here, not by every worker
            return self.with_view(
                lambda view: search_features(self._store, view, features, k, options, origin, excluded, glimpse, client)
            )

    def search_many(
        self, images: Iterable[ImageLike], k: int | None = 10, *, workers: int | None = None, **options: Any
    ) -> list[list[Hit]]:
        """`search` for each image, on all cores, in order."""
        if isinstance(images, str | bytes | os.PathLike | Image.Image):
            raise InputError("search_many takes a list of images; use search for one")
        copies = map(_snapshot_of, images)
        with connected(options.pop("client", None)) as client:
            search = partial(self.search, k=k, client=client, **options)
            return list(stream(search, copies, worker_count(workers)))

    def duplicates(self, **options: Any) -> list[list[Path | str]]:
        """The paths of `duplicate_groups`, with the id for an image without a file. A file is in a group once."""
        groups = [
            list(dict.fromkeys(copy.path or copy.id for copy in group)) for group in self.duplicate_groups(**options)
        ]
        return [group for group in groups if len(group) > 1 or options.get("against") is not None]

    def duplicate_groups(
        self,
        *,
        against: "Index | PathLike | None" = None,
        scene: bool = False,
        workers: int | None = None,
        progress: Progress = False,
    ) -> list[list[Copy]]:
        """Groups of copies of one picture, each with its least cropped, largest copy first.

        `against` gives only the groups that span this index and another. `scene` also joins other views of a thing.
        """
        other = against if against is None or isinstance(against, Index) else Index.open(against)
        if other is not None and self.directory.samefile(other.directory):
            raise InputError(f"{other.directory} is this same index; leave it out to find the duplicates within it")

        def group(own: View, theirs: View | None) -> list[list[Copy]]:
            with reporting(progress) as report:
                return Grouping(own, theirs, scene, worker_count(workers), report).groups()

        return self.with_view(lambda own: group(own, None) if other is None else other.with_view(partial(group, own)))

    def pairs(
        self,
        k: int = 20,
        *,
        verified_only: bool = False,
        root: PathLike | None = None,
        workers: int | None = None,
        progress: Progress = False,
    ) -> list[tuple[str, str]]:
        """Each image with its `k` best unmirrored neighbours, named relative to `root` as COLMAP and hloc expect."""
        k, folder = whole_number("k", k, 1), None if root is None else update.absolute(root)
        with reporting(progress) as report:
            return self.with_view(
                lambda view: image_pairs(view, k, verified_only, folder, worker_count(workers), report)
            )

    @property
    def words(self) -> "Words":
        """Learning keywords, predicting them and searching by them."""
        from cbir.engine.words import Words

        return Words(self.with_view)

    @property
    def directory(self) -> Path:
        return self._store.folder

    @property
    def options(self) -> BuildOptions:
        return BuildOptions(**self._store.setting("options"))

    @property
    def skipped(self) -> list[Skipped]:
        """The files and entries that could not be read, with the reasons."""
        with self._store.files() as files:
            records = sorted(files.skipped(), key=lambda record: record.label)
        return [Skipped(item.label, Path(item.path) if item.path else None, item.problem or "") for item in records]

    def info(self) -> IndexInfo:
        with self._store.files() as files:
            folders = sorted({Path(root.path) for root in files.roots if root.kind == Kind.WATCHED})

        def describe(view: View) -> IndexInfo:
            snapshot = view.snapshot
            vocabulary = snapshot.models.get(WORDS)
            return IndexInfo(
                directory=self.directory,
                format_version=self._store.format_version(),
                images=snapshot.live,
                segments=len(snapshot.segments),
                tombstones=sum(len(segment.dead) for segment in snapshot.segments),
                words=2 * len(self._store.read(vocabulary.file)["centroids"]) if vocabulary else 0,
                bytes=sum(part.size for part in snapshot.files()) + self._store.catalogue.stat().st_size,
                options=self.options,
                model=view.semantic and view.semantic["model"],
                model_revision=view.semantic and view.semantic["revision"],
                folders=folders,
                exclude=self._store.setting("exclude"),
                skipped=self.skipped,
            )

        return self.with_view(describe)

    def close(self) -> None:
        """Let go of the mapped files. A later call maps them again."""
        self._view = None

    def __len__(self) -> int:
        return self._store.snapshot().live

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Index.open({str(self.directory)!r})"

    @contextmanager
    def _writing(self, workers: int | None, progress: Progress) -> Iterator[Upkeep]:
        with Writer.locked(self._store) as writer, reporting(progress) as report:
            self._store.require_whole()
            yield Upkeep(writer, worker_count(workers), report)

    def with_view(self, use: Callable[[View], T]) -> T:
        """Use the latest snapshot, and start over if a writer retires one of its files before it is mapped."""
        while True:
            generation = self._store.setting("generation")
            try:
                with self._view_lock:
                    view = self._view
                    if view is None or view.snapshot.generation != generation:
                        view = self._view = View(self._store, view)
                return use(view)
            except IndexDamagedError:
                if self._store.setting("generation") == generation:
                    raise


def _ingest(client: Client | None) -> Ingest:
    return ingest if client is None else ClusterIngest(client)


def _snapshot_of(image: ImageLike) -> ImageLike:
    """The image as it is now, as its owner may change it while it waits its turn. A PIL image keeps its file name."""
    if not isinstance(image, Image.Image):
        return detach(image)
    copy: Any = Image.fromarray(load(image, colour=True).pixels)
    copy.filename = getattr(image, "filename", None)
    return copy
