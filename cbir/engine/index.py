"""`Index`, the public face of the engine."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from cbir.engine.cluster.connection import Client, connected
from cbir.engine.cluster.ingest import ingest_on
from cbir.engine.cluster.search import scorer_on
from cbir.engine.discovering.copy_groups import Groups
from cbir.engine.discovering.pairs import image_pairs
from cbir.engine.examples import Example, Examples, listed, search_by_examples
from cbir.engine.hit import Hit, Identified
from cbir.engine.keywords.predictions import search_text
from cbir.engine.notebooks import Hits
from cbir.engine.progress import Progress, reporting
from cbir.engine.reader import Reader
from cbir.engine.results import GroupMember, IndexInfo, Item, MetadataReport, Orphan, Place, Skipped, UpdateReport
from cbir.engine.searching.batch import search_each
from cbir.engine.searching.query import query_image
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot.entries import item_of
from cbir.engine.snapshot.names import record_named
from cbir.engine.updating import annotating, removing, settings
from cbir.engine.updating.update import BuildRequest, Entries, PathLike, absolute, build, update
from cbir.errors import InputError, UnknownEntryError
from cbir.features.embedding import Function
from cbir.images import ImageLike, Region
from cbir.options import BuildOptions, Filter, SearchOptions, offered, whole_number
from cbir.parallel import taking_turns, worker_count
from cbir.ranking import EMBEDDERS, RANKERS
from cbir.store import Store, Writer
from cbir.urls import shown

if TYPE_CHECKING:
    from cbir.engine.keywords.words import Keywords


T = TypeVar("T")


class Index:
    """A searchable collection of images in a folder on disk. Get one from `build` or `open`.

    Searches may run on many threads, and always see the latest commit of any writer.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.last_update: UpdateReport | None = None
        self._reader = Reader(store)

    @classmethod
    def build(
        cls,
        directory: PathLike,
        paths: Entries | None = None,
        *,
        semantic: settings.Choice = False,
        text: bool | str | Path = False,
        exclude: Iterable[PathLike] | PathLike = (),
        clear_exclude: bool = False,
        restore: bool = False,
        rebuild: bool = False,
        archives: bool | None = None,
        workers: int | None = None,
        progress: Progress = False,
        client: Client | None = None,
        **options: Any,
    ) -> Self:
        """Create the index in `directory`, or bring it up to date.

        `paths` holds folders, files and (id, image) or (id, image, metadata), or maps ids to images.
        It also takes archives, Parquet files, IIIF manifests and URLs. Without it, everything recorded is updated.
        With `archives`, those that lie in folders are read too, from now on.
        `semantic` adds embeddings from the default model, a hub name or a folder, and the index then keeps them.
        It may also be your own function from an RGB array to a vector, which `open` must then be given too.
        `text` likewise adds those of a model that lets `search` take a `text`.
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
        options |= {"semantic": semantic, "text": text}
        choices = {part: options.pop(EMBEDDERS[part].option, False) for part in EMBEDDERS}
        for name in options.keys() - offered(BuildOptions):
            raise TypeError(f"Index.build() got an unexpected keyword argument {name!r}")
        if client and any(map(callable, choices.values())):
            raise InputError("a function as `semantic` runs in this process, so it cannot go with a `client`")
        index, workers = cls(store := Store(directory)), worker_count(workers)
        embedders = settings.prepare(store, options, choices, rebuild)
        request = BuildRequest(paths, options, embedders, _listed(exclude), clear_exclude, restore, rebuild, archives)
        with connected(client) as client, reporting(progress) as report:
            index.last_update = build(store, request, ingest_on(client), workers, report)
        return index

    @classmethod
    def open(cls, directory: PathLike, *, semantic: Function | None = None) -> Self:
        """Open an existing index. It changes nothing, and maps its files at the first search.

        `semantic` is the embedding function that it was built with, if it was.

        >>> from skimage import data
        >>> Index.build("index", [("cat", data.chelsea())]).close()
        >>> with Index.open("index") as index:
        ...     len(index)
        1
        """
        (store := Store(directory)).require_whole()
        if semantic is not None:
            settings.supply_function(store, semantic)
        return cls(store)

    def add(
        self, paths: Entries, *, workers: int | None = None, progress: Progress = False, client: Client | None = None
    ) -> UpdateReport:
        """Index `paths`, as `build` takes them. A removed file or folder comes back when it is named here.

        >>> from skimage import data
        >>> index = Index.build("index", [("pet", data.chelsea())])
        >>> report = index.add([("pet", data.horse()), ("cup", data.coffee())])
        >>> report.changed, report.added
        (1, 1)
        """
        with connected(client) as client, self._writing(workers, progress) as maintenance:
            self.last_update = report = update(maintenance, paths, restore=True, ingest=ingest_on(client))
        return report

    def watch(
        self,
        stop: threading.Event | None = None,
        *,
        workers: int | None = None,
        updated: Callable[[UpdateReport], object] = lambda report: None,
    ) -> None:
        """Keep the index current with its local folders, until `stop` is set. It needs the watch extra.

        `updated` is called after each update. Other writers get their turns in between.
        """
        from cbir.engine.updating.watching import watch

        def update_paths(paths: list[str]) -> None:
            with self._writing(workers, False) as maintenance:
                self.last_update = report = update(maintenance, paths)
            updated(report)

        watch(self.store, update_paths, stop or threading.Event())

    def remove(self, paths: Any) -> int:
        """Take ids, files or folders out of the index, and keep them out at later updates. Returns the image count.

        >>> from skimage import data
        >>> index = Index.build("index", [("cat", data.chelsea()), ("cup", data.coffee())])
        >>> index.remove("cup"), len(index)
        (1, 1)
        """
        with self._writing(None, False) as maintenance:
            before = len(self)
            removing.remove(maintenance, _listed(paths))
            return before - len(self)

    def relocate(self, old: PathLike, new: PathLike) -> None:
        """Follow photos whose folder or mount point has changed from `old` to `new`.

        >>> from skimage import data
        >>> import os, PIL.Image
        >>> os.mkdir("old"), PIL.Image.fromarray(data.chelsea()).save("old/cat.png")
        (None, None)
        >>> index = Index.build("index", ["old"])
        >>> os.rename("old", "new")
        >>> index.relocate("old", "new")
        >>> index.search(data.chelsea())[0].path.parent.name
        'new'
        """
        with Writer.locked(self.store) as writer:
            removing.relocate(writer, old, new)

    def annotate(self, name: Any, metadata: Mapping[str, Any]) -> None:
        """Set some of the metadata of an id or a file. None deletes a value, and those that are not named stay.

        >>> from skimage import data
        >>> index = Index.build("index", [("cat", data.chelsea(), {"age": 3, "lost": True, "name": "Chelsea"})])
        >>> index.annotate("cat", {"age": 4, "lost": None})
        >>> index["cat"].metadata
        {'age': 4, 'name': 'Chelsea'}
        """
        with Writer.locked(self.store) as writer:
            annotating.annotate(writer, name, metadata)

    def load_metadata(
        self, table: PathLike, *, image_column: str | int | None = None, encoding: str = "utf-8"
    ) -> MetadataReport:
        """`annotate` each image that a CSV or TSV file names with the other cells of its row, as text.

        `image_column` is the heading, or the number from 1, of the column that names the images. It is needed only if
        that is ambiguous.
        """
        with Writer.locked(self.store) as writer:
            return annotating.load_table(writer, Path(table).expanduser(), image_column, encoding)

    def forget_orphans(self, paths: PathLike | Iterable[PathLike] | None = None) -> int:
        """Delete the metadata and tags of the `orphans` at or below `paths`, or of all. Returns their number."""
        with Writer.locked(self.store) as writer:
            return removing.forget_orphans(writer, None if paths is None else _listed(paths))

    def search(
        self,
        image: Example | Sequence[Example] | None = None,
        k: int | None = 10,
        *,
        unlike: Example | Sequence[Example] = (),
        region: Region | None = None,
        page: int | None = None,
        seconds: float | None = None,
        client: Client | None = None,
        **options: Any,
    ) -> list[Hit]:
        """Up to `k` hits, best first, for an image or its `region`: (x, y, width, height) in pixels.

        `image` is a path, bytes, an open file, a PIL image or an array of (height, width) or (height, width, 3 or 4).
        `page`, from 1, chooses a page of a PDF or TIFF, and `seconds` a frame of a video; the default is the first.
        `options` are the fields of `cbir.options.SearchOptions`. `k=None, verified_only=True` gives every match,
        and `k=None, likely_only=True` all that are probably what was asked for.
        A list is one query of several examples, and `unlike` lists counter-examples. Each is an image, or a pair of an
        image and a region. A `text` can go with any image, or alone.

        >>> from skimage import data
        >>> index = Index.build("index", [("astronaut", data.astronaut()), ("cup", data.coffee())])
        >>> [hit] = index.search(data.astronaut()[:, ::-1], region=(200, 0, 200, 300), verified_only=True)
        >>> hit.id, hit.mirrored, round(hit.outline[0, 0], -1).item()
        ('astronaut', True, 310.0)
        """
        chosen, k = SearchOptions(**options), None if k is None else whole_number("k", k, 1)
        RANKERS[chosen.method].check(chosen)
        if image is None:
            _require_text_alone(chosen, region=region, page=page, seconds=seconds, unlike=len(listed(unlike)) or None)
            return Hits(self.with_parts(lambda parts: search_text(parts, chosen, k)), self.directory)
        asked = Examples.of(image, unlike, region, page, seconds)

        def answer(parts: Parts) -> list[Hit]:
            with nullcontext() if client else taking_turns():  # a cluster's search mostly waits
                return search_by_examples(parts, asked, chosen, k, scorer_on(client, parts, chosen))

        with connected(client) as client:
            return Hits(self.with_parts(answer), self.directory)

    def search_many(
        self, images: Iterable[ImageLike], k: int | None = 10, *, workers: int | None = None, **options: Any
    ) -> list[list[Hit]]:
        """`search` for each image, on all cores, in order. If some fail, a `BatchError` has the others' hits.

        >>> from skimage import data
        >>> index = Index.build("index", [("astronaut", data.astronaut()), ("cup", data.coffee())])
        >>> [hits[0].id for hits in index.search_many([data.coffee(), data.astronaut()])]
        ['cup', 'astronaut']
        """
        stages = SearchOptions(**{name: options[name] for name in options.keys() & offered(SearchOptions)})
        RANKERS[stages.method].check(stages)  # a bad option is no fault of the images
        k = None if k is None else whole_number("k", k, 1)
        with connected(options.pop("client", None)) as client:
            each = partial(self.search, k=k, client=client, **options)
            return search_each(each, images, worker_count(workers))

    def identify(
        self,
        image: ImageLike,
        *,
        by: str | None = None,
        page: int | None = None,
        seconds: float | None = None,
        **filters: Any,
    ) -> list[Identified]:
        """Say which entries a photo shows: one for each place in it, the most prominent first.

        Act on those that are `likely`. Where look-alikes cannot be told apart, none is, and `alternatives` names them.
        Pictures under one id are one entry. So are those with the same value of the metadata that `by` names.

        >>> import numpy
        >>> from skimage import data
        >>> index = Index.build("index", [("astronaut", data.astronaut()), ("cup", data.coffee())])
        >>> shelf = numpy.hstack([data.astronaut()[::2, ::2], data.chelsea()[:256]])
        >>> [(found.id, found.outline.max(axis=0).round(-1).tolist()) for found in index.identify(shelf)[:1]]
        [('astronaut', [260.0, 260.0])]
        """
        from cbir.engine.searching.identify import identified

        options, photo = SearchOptions(**vars(Filter(**filters))), query_image(image, page, seconds)
        return self.with_parts(lambda parts: identified(parts, photo, by, options))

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
        prefer: PathLike | Iterable[PathLike] = (),
        bursts: bool = False,
        scene: bool = False,
        workers: int | None = None,
        progress: Progress = False,
        **filters: Any,
    ) -> Groups:
        """Groups of copies of one picture, each with the one to keep first.

        `against` gives only the groups that span this index and another index or folder, for each of those in turn.
        The files in a `prefer` folder win. `bursts` gives exposures of one view in place of copies, the sharpest
        first. `scene` also joins other views of a thing. `filters` applies to this index.

        >>> from skimage import data
        >>> index = Index.build("index", [("crop", data.coffee()[50:]), ("cup", data.coffee())])
        >>> [(copy.id, copy.description) for copy in index.duplicate_groups()[0]]
        [('cup', 'best: it shows the most'), ('crop', 'cropped to 88%')]
        """
        from cbir.engine.cross_index import duplicate_groups
        from cbir.engine.discovering.duplicates import DuplicateOptions

        wanted = DuplicateOptions(scene, bursts, tuple(map(absolute, _listed(prefer))), Filter(**filters))
        with reporting(progress) as report:
            return duplicate_groups(
                self, None if against is None else _listed(against), wanted, worker_count(workers), report
            )

    def groups(
        self, *, workers: int | None = None, progress: Progress = False, **filters: Any
    ) -> list[list[GroupMember]]:
        """Gather the pictures of each thing, place or subject. A picture that is like no other is in no group.

        The largest group is first, and each starts with its cover, the most typical picture.

        >>> from skimage import data
        >>> view = data.astronaut()
        >>> index = Index.build("index", [("left", view[:, :350]), ("right", view[:, 150:]), ("cup", data.coffee())])
        >>> [sorted(member.id for member in group) for group in index.groups()]
        [['left', 'right']]
        """
        from cbir.engine.discovering.grouping import groups_of

        among, workers = Filter(**filters), worker_count(workers)
        with reporting(progress) as report:
            groups = self.with_parts(lambda parts: groups_of(parts, among, workers, report))
        return [[GroupMember(at.id, at.path, *at.locator, at.key, at.metadata) for at in group] for group in groups]

    def motifs(
        self, *, min_images: int = 3, workers: int | None = None, progress: Progress = False, **filters: Any
    ) -> list[list[Place]]:
        """List what recurs, such as a letterhead, a stamp or a woodcut: each one's places, the most frequent first.

        A motif is in `min_images` images or more. With 2, things that were printed only twice are listed too.

        >>> from skimage import data
        >>> photos = {"cat": data.chelsea(), "cup": data.coffee(), "rocket": data.rocket()}
        >>> for at, photo in enumerate(photos.values()):
        ...     photo[20:148, 100 * at : 100 * at + 128] = data.astronaut()[::4, ::4]
        >>> [sorted(place.id for place in motif) for motif in Index.build("index", photos).motifs()]
        [['cat', 'cup', 'rocket']]
        """
        from cbir.engine.discovering.motifs.discovery import motifs_of

        among, workers = Filter(**filters), worker_count(workers)
        min_images = whole_number("min_images", min_images, 2)
        with reporting(progress) as report:
            motifs = self.with_parts(lambda parts: motifs_of(parts, among, min_images, workers, report))
        with self.store.reading() as catalogue:
            images = catalogue.images([place.key for motif in motifs for place in motif])
        metadata = {key: own for key, (_, _, own) in images.items()}
        return [[replace(place, metadata=metadata.get(place.key, {})) for place in motif] for motif in motifs]

    def pairs(
        self,
        k: int = 20,
        *,
        verified_only: bool = False,
        root: PathLike | None = None,
        scores: bool = False,
        workers: int | None = None,
        progress: Progress = False,
        **filters: Any,
    ) -> list[tuple[Any, ...]]:
        """Each image with its `k` best unmirrored neighbours, named relative to `root` as COLMAP and hloc expect.

        With `scores`, each pair has a third item: the score of its second image in a search for its first.

        >>> from skimage import data
        >>> view = data.astronaut()
        >>> index = Index.build("index", [("left", view[:, :350]), ("right", view[:, 150:]), ("cup", data.coffee())])
        >>> index.pairs(verified_only=True)
        [('left', 'right')]
        """
        k, folder, workers = whole_number("k", k, 1), None if root is None else absolute(root), worker_count(workers)
        among = Filter(**filters)
        with reporting(progress) as report:
            found = self.with_parts(lambda parts: image_pairs(parts, k, verified_only, folder, among, workers, report))
        return [pair if scores else pair[:2] for pair in found]

    def export(
        self,
        file: PathLike,
        *,
        method: str | None = None,
        hloc: bool = False,
        root: PathLike | None = None,
        workers: int | None = None,
        progress: Progress = False,
        **filters: Any,
    ) -> int:
        """Write `ids` and their (n, dimension) `vectors` to an HDF5 file, and return n.

        A name that ends in .parquet gives a table instead, as `to_arrow` does, with a column `vector`.

        `method` is by default `embedding` in a semantic index, and otherwise `vlad`. `hloc` writes local features
        instead, named as by `pairs`, and a global descriptor only if `method` is given.

        >>> import h5py, skimage.data
        >>> index = Index.build("index", [("cup", skimage.data.coffee()), ("cat", skimage.data.chelsea())])
        >>> index.export("colours.h5", method="colour-histogram")
        2
        >>> with h5py.File("colours.h5") as file:
        ...     list(file["ids"].asstr()), file["vectors"].shape
        (['cat', 'cup'], (2, 512))
        """
        from cbir.engine.exporting.export import export

        target, folder = Path(absolute(file)), None if root is None else absolute(root)
        among, workers = Filter(**filters), worker_count(workers)
        with reporting(progress) as report:
            return self.with_parts(lambda parts: export(parts, target, method, hloc, folder, among, workers, report))

    @property
    def words(self) -> "Keywords":
        """Learning keywords, predicting them and searching by them."""
        from cbir.engine.keywords.words import Keywords

        return Keywords(self.with_parts)

    @property
    def directory(self) -> Path:
        """The index's folder."""
        return self.store.folder

    @property
    def options(self) -> BuildOptions:
        """The options that it was built with."""
        return BuildOptions(**self.store.state().options)

    @property
    def skipped(self) -> list[Skipped]:
        """The files and entries that could not be read, with the reasons."""
        return self._reader.skipped()

    @property
    def orphans(self) -> list[Orphan]:
        """The metadata and tags that are kept for files that have gone or are excluded, in case they return."""
        return self._reader.orphans()

    def info(self) -> IndexInfo:
        """What the index holds, and how it was built.

        >>> from skimage import data
        >>> info = Index.build("index", [("cat", data.chelsea()), ("junk", b"no picture")]).info()
        >>> info.images, [item.id for item in info.skipped]
        (1, ['junk'])
        """
        return self._reader.info()

    def close(self) -> None:
        """Let go of the mapped files. A later call maps them again."""
        self._reader.close()

    def __len__(self) -> int:
        return self.store.state().live

    def __getitem__(self, name: object) -> Item:
        """What it holds under an id, or at a path.

        >>> from skimage import data
        >>> index = Index.build("index", [("cat", data.chelsea(), {"age": 3}), ("cup", data.coffee())])
        >>> index["cat"].metadata, "dog" in index, list(index)
        ({'age': 3}, False, ['cat', 'cup'])
        """
        with self.store.reading() as catalogue:
            if not (record := record_named(catalogue, name)):
                raise UnknownEntryError(f"{shown(name)} is not in the index")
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
        """Call `use` with the latest snapshot's parts. It is for the engine's own use."""
        return self._reader.with_parts(use)

    @contextmanager
    def _writing(self, workers: int | None, progress: Progress) -> Iterator[Maintenance]:
        with Writer.locked(self.store) as writer, reporting(progress) as report:
            yield Maintenance(writer, worker_count(workers), report)


def _listed(one_or_many: Any) -> Sequence[Any]:
    many = isinstance(one_or_many, Iterable) and not isinstance(one_or_many, str | Index)
    return list(one_or_many) if many else [one_or_many]


def _require_text_alone(options: SearchOptions, **of_image: object) -> None:
    if options.text is None:
        raise InputError("give an image to search for, a text, or both")
    of_image |= {
        "verified_only": options.verified_only or None,
        "method": options.method != SearchOptions.method or None,
    }
    for name in (name for name, value in of_image.items() if value is not None):
        raise InputError(f"{name} needs an image beside the text")
