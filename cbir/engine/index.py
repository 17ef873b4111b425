"""`Index`, the public face of the engine."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from PIL import Image

from cbir.engine.cluster.connection import Client, connected
from cbir.engine.cluster.ingest import ingest_on
from cbir.engine.cluster.search import scorer_on
from cbir.engine.discovering.copies import search_copies
from cbir.engine.discovering.pairs import image_pairs
from cbir.engine.keywords.predictions import KeywordQuery
from cbir.engine.progress import Progress, reporting
from cbir.engine.results import Copy, Hit, IndexInfo, Skipped, UpdateReport
from cbir.engine.searching.search import search
from cbir.engine.segments.parts import Parts
from cbir.engine.segments.upkeep import Upkeep
from cbir.engine.snapshot import Snapshot
from cbir.engine.updating import removing, settings
from cbir.engine.updating.dating import record_capture_times
from cbir.engine.updating.rebuild import rebuild_with
from cbir.engine.updating.update import Entries, PathLike, absolute, update
from cbir.errors import IndexDamagedError, InputError
from cbir.images import ImageLike, Region, detach, excerpt_of, load
from cbir.options import BuildOptions, Narrowing, SearchOptions, offered, whole_number
from cbir.parallel import stream, worker_count
from cbir.ranking import RANKERS
from cbir.ranking.protocols import WORDS
from cbir.store import Store, Writer
from cbir.store.roots import Kind

if TYPE_CHECKING:
    from cbir.engine.keywords.front import Keywords

T = TypeVar("T")


class Index:
    """A searchable collection of images in a folder on disk. Get one from `build` or `open`.

    Searches may run on many threads, and always see the latest commit of any writer.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._parts: Parts | None = None
        self._mapping = threading.Lock()
        self.last_update: UpdateReport | None = None

    @classmethod
    def open(cls, directory: PathLike) -> Self:
        """Open an existing index. It changes nothing, and maps its files at the first search.

        >>> from skimage import data
        >>> Index.build("index", [("cat", data.chelsea())]).close()
        >>> with Index.open("index") as index:
        ...     len(index)
        1
        """
        (store := Store(directory)).require_whole()
        return cls(store)

    @classmethod
    def build(
        cls,
        directory: PathLike,
        paths: Entries | None = None,
        *,
        semantic: bool | str | Path = False,
        exclude: Iterable[PathLike] | PathLike = (),
        clear_exclude: bool = False,
        restore: bool = False,
        rebuild: bool = False,
        workers: int | None = None,
        progress: Progress = False,
        client: Client | None = None,
        **options: Any,
    ) -> Self:
        """Create the index in `directory`, or bring it up to date.

        `paths` holds folders, files and (id, image) pairs; without it, everything recorded is updated.
        `semantic` adds embeddings from the default model, a hub name or a folder, and the index then keeps them.
        `exclude` adds globs to the recorded ones, which `clear_exclude` first empties.
        With `restore`, a removed file or folder that `paths` names comes back.
        `rebuild` then extracts every image again, with today's defaults and the `options` given.
        `client` is a Dask client or a scheduler's address, whose workers then do the extraction.
        `options` are the fields of `cbir.options.BuildOptions`, such as `preset` and `max_side`.

        >>> from skimage import data
        >>> index = Index.build("index", [("cat", data.chelsea()), ("cup", data.coffee())], max_side=320)
        >>> len(index), index.last_update.added, index.options.max_side
        (2, 2, 320)
        """
        for name in options.keys() - offered(BuildOptions):
            raise TypeError(f"Index.build() got an unexpected keyword argument {name!r}")
        index, workers = cls(store := Store(directory)), worker_count(workers)
        embedder = settings.prepare(store, options, semantic, rebuild)
        with (
            connected(client) as client,
            Writer.locked(store, create=paths is not None) as writer,
            reporting(progress) as report,
        ):
            new = not store.exists()
            chosen, rebuild = settings.revised(store, options, rebuild), rebuild and not new
            settings.apply(writer, index.options if rebuild else chosen, embedder)
            globs = [*(() if clear_exclude else writer.state.exclude), *_listed(exclude)]
            try:
                index.last_update = update(Upkeep(writer, workers, report), paths, globs, restore, ingest_on(client))
            except InputError:
                if new and not writer.state.segments:
                    writer.discard()
                raise
            record_capture_times(Upkeep(writer, workers, report))
            if rebuild:
                rebuild_with(chosen, Upkeep(writer, workers, report))
        return index

    def add(
        self, paths: Entries, *, workers: int | None = None, progress: Progress = False, client: Client | None = None
    ) -> UpdateReport:
        """Index folders, files and (id, image) pairs. A removed file or folder comes back when it is named here.

        >>> from skimage import data
        >>> index = Index.build("index", [("pet", data.chelsea())])
        >>> report = index.add([("pet", data.horse()), ("cup", data.coffee())])
        >>> report.changed, report.added
        (1, 1)
        """
        with connected(client) as client, self._writing(workers, progress) as upkeep:
            self.last_update = report = update(upkeep, paths, restore=True, ingest=ingest_on(client))
        return report

    def remove(self, paths: Any) -> int:
        """Take ids, files or folders out of the index, and keep them out at later updates. Returns the image count.

        >>> from skimage import data
        >>> index = Index.build("index", [("cat", data.chelsea()), ("cup", data.coffee())])
        >>> index.remove("cup"), len(index)
        (1, 1)
        """
        with self._writing(None, False) as upkeep:
            before = len(self)
            removing.remove(upkeep.writer, _listed(paths))
            upkeep.finish(purge=False)  # that can take a while, so it waits for the next update
            return before - len(self)

    def relocate(self, old: PathLike, new: PathLike) -> None:
        """Follow photos whose folder or mount point has changed from `old` to `new`.

        >>> from skimage import data
        >>> os.mkdir("old"), Image.fromarray(data.chelsea()).save("old/cat.png")
        (None, None)
        >>> index = Index.build("index", ["old"])
        >>> os.rename("old", "new")
        >>> index.relocate("old", "new")
        >>> index.search(data.chelsea())[0].path.parent.name
        'new'
        """
        with Writer.locked(self.store) as writer:
            removing.relocate(writer, old, new)

    def search(
        self,
        image: ImageLike,
        k: int | None = 10,
        *,
        region: Region | None = None,
        page: int | None = None,
        seconds: float | None = None,
        client: Client | None = None,
        **options: Any,
    ) -> list[Hit]:
        """Up to `k` hits, best first, for an image or its `region`: (x, y, width, height) in pixels.

        `image` is a path, bytes, an open file, a PIL image or an array of (height, width) or (height, width, 3 or 4).
        `page`, from 1, chooses a page of a PDF or TIFF, and `seconds` a frame of a video; the default is the first.
        `options` are the fields of `cbir.options.SearchOptions`. `k=None, verified_only=True` gives every match.

        >>> from skimage import data
        >>> index = Index.build("index", [("astronaut", data.astronaut()), ("cup", data.coffee())])
        >>> [hit] = index.search(data.astronaut()[:, ::-1], region=(200, 0, 200, 300), verified_only=True)
        >>> hit.id, hit.mirrored, round(hit.outline[0, 0], -1).item()
        ('astronaut', True, 310.0)
        """
        chosen, k = SearchOptions(**options), None if k is None else whole_number("k", k, 1)
        RANKERS[chosen.method].check(chosen)
        image = excerpt_of(image, page, seconds)

        def answer(parts: Parts) -> list[Hit]:
            query = KeywordQuery(parts, image, region, chosen)
            return search_copies(query, k) if chosen.copies else search(query, k, scorer_on(client, parts, chosen))

        with connected(client) as client:
            return self.with_parts(answer)

    def search_many(
        self, images: Iterable[ImageLike], k: int | None = 10, *, workers: int | None = None, **options: Any
    ) -> list[list[Hit]]:
        """`search` for each image, on all cores, in order.

        >>> from skimage import data
        >>> index = Index.build("index", [("astronaut", data.astronaut()), ("cup", data.coffee())])
        >>> [hits[0].id for hits in index.search_many([data.coffee(), data.astronaut()])]
        ['cup', 'astronaut']
        """
        if isinstance(images, str | bytes | os.PathLike | Image.Image):
            raise InputError("search_many takes a list of images; use search for one")
        with connected(options.pop("client", None)) as client:
            each = partial(self.search, k=k, client=client, **options)
            return list(stream(each, map(_as_it_is_now, images), worker_count(workers)))

    def duplicates(self, **options: Any) -> list[list[Path | str]]:
        """The paths of `duplicate_groups`, with the id for an image without a file. A file is in a group once.

        >>> from skimage import data
        >>> cup = data.coffee()
        >>> index = Index.build("index", [("crop", cup[50:, 80:]), ("cup", cup), ("cat", data.chelsea())])
        >>> index.duplicates()
        [['cup', 'crop']]
        """
        groups = [
            list(dict.fromkeys(copy.path or copy.id for copy in group)) for group in self.duplicate_groups(**options)
        ]
        return [group for group in groups if len(group) > 1 or options.get("against") is not None]

    def duplicate_groups(
        self,
        *,
        against: "Index | PathLike | Iterable[Index | PathLike] | None" = None,
        scene: bool = False,
        workers: int | None = None,
        progress: Progress = False,
    ) -> list[list[Copy]]:
        """Groups of copies of one picture, each with its least cropped, largest copy first.

        `against` gives only the groups that span this index and another, for each other one in turn.
        `scene` also joins other views of a thing.

        >>> from skimage import data
        >>> index = Index.build("index", [("cup", data.coffee()), ("the same", data.coffee())])
        >>> [(copy.id, copy.relation) for copy in index.duplicate_groups()[0]]
        [('cup', ('best',)), ('the same', ('identical',))]
        """
        from cbir.engine.discovering.duplicates import Grouping

        others = [
            each if isinstance(each, Index) else Index.open(each)
            for each in ([] if against is None else _listed(against))
        ]
        if against is not None and not others:
            raise InputError("`against` names no index; leave it out to find the duplicates within this one")
        for other in others:
            if self.directory.samefile(other.directory):
                raise InputError(f"{other.directory} is this same index; leave it out to find the duplicates within it")

        def between(own: Parts, theirs: Parts | None) -> list[list[Copy]]:
            with reporting(progress) as report:
                return Grouping(own, theirs, scene, worker_count(workers), report).groups()

        def groups(own: Parts) -> list[list[Copy]]:
            return (
                [group for other in others for group in other.with_parts(partial(between, own))]
                if others
                else between(own, None)
            )

        return self.with_parts(groups)

    def pairs(
        self,
        k: int = 20,
        *,
        verified_only: bool = False,
        root: PathLike | None = None,
        workers: int | None = None,
        progress: Progress = False,
        **narrowing: Any,
    ) -> list[tuple[str, str]]:
        """Each image with its `k` best unmirrored neighbours, named relative to `root` as COLMAP and hloc expect.

        >>> from skimage import data
        >>> view = data.astronaut()
        >>> index = Index.build("index", [("left", view[:, :350]), ("right", view[:, 150:]), ("cup", data.coffee())])
        >>> index.pairs(verified_only=True)
        [('left', 'right')]
        """
        k, folder, workers = whole_number("k", k, 1), None if root is None else absolute(root), worker_count(workers)
        among = Narrowing(**narrowing)
        with reporting(progress) as report:
            return self.with_parts(lambda parts: image_pairs(parts, k, verified_only, folder, among, workers, report))

    @property
    def words(self) -> "Keywords":
        """Learning keywords, predicting them and searching by them."""
        from cbir.engine.keywords.front import Keywords

        return Keywords(self.with_parts)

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

        >>> from skimage import data
        >>> info = Index.build("index", [("cat", data.chelsea()), ("junk", b"no picture")]).info()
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Index.open({str(self.directory)!r})"

    @contextmanager
    def _writing(self, workers: int | None, progress: Progress) -> Iterator[Upkeep]:
        with Writer.locked(self.store) as writer, reporting(progress) as report:
            yield Upkeep(writer, worker_count(workers), report)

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


def _listed(one_or_many: Any) -> Sequence[Any]:
    return (
        list(one_or_many) if isinstance(one_or_many, Iterable) and not isinstance(one_or_many, str) else [one_or_many]
    )


def _as_it_is_now(image: ImageLike) -> ImageLike:
    """Its owner may change it while it waits its turn. A PIL image keeps its file name."""
    if not isinstance(image, Image.Image):
        return detach(image)
    copy: Any = Image.fromarray(load(image, colour=True).pixels)
    copy.filename = getattr(image, "filename", None)
    return copy
