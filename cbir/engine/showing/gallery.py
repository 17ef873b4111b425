"""An index's images one by one, by their keys: what a front end needs in order to show them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

import cv2
import numpy as np

from cbir.engine.hit import Hit
from cbir.engine.index import Index
from cbir.engine.results import Item
from cbir.engine.searching.query import ImageQuery
from cbir.engine.searching.shortlists import shortlist_of
from cbir.engine.segments.parts import Parts
from cbir.engine.showing.examples import QueryPicture
from cbir.engine.showing.folder_tree import FolderTree, Surroundings, tree_of
from cbir.engine.showing.search_box import Found
from cbir.engine.snapshot import Entry
from cbir.engine.snapshot.entries import item_of
from cbir.engine.snapshot.pictures import THUMBNAIL_SIDE, as_jpeg, as_thumbnail, reduced
from cbir.errors import ImageError, InputError, UnknownEntryError
from cbir.images import Excerpt, ImageLike, Region, clipped, load, page_count
from cbir.measures.matching import Match, match_in
from cbir.options import Filter, SearchOptions
from cbir.reranking import Pipeline
from cbir.store.jpegs import THUMBNAILS

if TYPE_CHECKING:
    from cbir.engine.showing.videos import Clip

T = TypeVar("T")
_RECENT_QUERIES = 16  # whose hits are kept for further pages


class Gallery:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._last_tree: FolderTree | None = None

    def page(self, first: int, count: int, filters: Filter) -> tuple[int, list[tuple[Entry, bytes]]]:
        """Return the number of images, and one page of them in natural order, with their stored thumbnails."""

        def read(parts: Parts) -> tuple[int, list[tuple[Entry, bytes]]]:
            positions = self._folder_tree(parts).in_order((snapshot := parts.snapshot).filtered(filters))
            entries = snapshot.entries(positions[first : first + count])
            return len(positions), [(entry, snapshot.jpeg(THUMBNAILS, at)) for at, entry in entries.items()]

        return self._index.with_parts(read)

    def folders(self, filters: Filter) -> Surroundings:
        """Return the folders above and inside the filter's first `within`."""
        path, elsewhere = next(iter(filters.within or ()), None), replace(filters, within=None)
        return self._index.with_parts(
            lambda parts: self._folder_tree(parts).around(path, parts.snapshot.filtered(elsewhere))
        )

    def beside(self, key: int) -> tuple[int | None, int | None]:
        """Return the keys before and after a key, in natural order."""

        def read(parts: Parts, entry: Entry) -> tuple[int | None, int | None]:
            keys = parts.snapshot.keys[self._folder_tree(parts).in_order(parts.snapshot.live)]
            at = int((keys == key).argmax())
            return int(keys[at - 1]) if at else None, int(keys[at + 1]) if at + 1 < len(keys) else None

        return self._with_entry(key, read)

    def problem(self, key: int) -> str | None:
        """Say why an image's pixels cannot be read, if they cannot."""
        try:
            self._with_entry(key, lambda parts, entry: parts.snapshot.source(entry))
        except ImageError as error:
            return error.cause
        return None

    def item(self, name: str) -> Item:
        """Look an entry up by the id that it was given, and never by a path."""
        with self._index.store.reading() as catalogue:
            if not (record := catalogue.named(name)) or not catalogue.keys_of(record):
                raise UnknownEntryError(f"the index has no entry {name}")
            return item_of(catalogue, record)

    def tags(self, entry: Entry) -> list[str]:
        with self._index.store.reading() as catalogue:
            return catalogue.tags_of(entry.record)

    def stretch(self, key: int, first: float, last: float) -> tuple[float, float]:
        """Return when the shots of a video begin and end that hold the indexed frames from `first` to `last`."""
        entry = self.entry(key)
        with self._index.store.reading() as catalogue:
            indexed = tuple(locator.order for locator in catalogue.keys_of(entry.record))
        return _videos(entry).widened(entry, indexed, first, last)

    def clip(self, key: int, start: float, end: float) -> "Clip":
        return _videos(entry := self.entry(key)).clip_of(entry, start, end)

    def entry(self, key: int) -> Entry:
        return self._with_entry(key, lambda _, entry: entry)

    def entries(self, keys: Iterable[int]) -> list[Entry]:
        """Return the entries with these keys, without those that have been removed."""
        return self._index.with_parts(partial(_entries, keys=list(keys)))

    def entries_of(self, hits: Iterable[Hit]) -> list[tuple[Entry, Hit]]:
        """Pair hits with their entries, without those that have been removed since the search."""
        by_key = {hit.key: hit for hit in hits}
        return [(entry, by_key[entry.key]) for entry in self.entries(by_key)]

    def jpeg(self, key: int, side: int) -> bytes:
        """Return an image as a JPEG, upright and without the original's metadata."""
        return self._with_entry(key, lambda parts, entry: as_jpeg(parts.snapshot.picture(entry, side).pixels))

    def thumbnail(self, key: int) -> bytes:
        def read(parts: Parts, entry: Entry) -> bytes:
            stored = parts.snapshot.jpeg(THUMBNAILS, entry.position)
            return stored or as_thumbnail(parts.snapshot.picture(entry, THUMBNAIL_SIDE).pixels)

        return self._with_entry(key, read)

    def crop(self, key: int, box: Region, side: int) -> bytes:
        """Return a box of an image as a JPEG. It is cut from the thumbnail if the file is out of reach."""

        def cut(parts: Parts, entry: Entry) -> bytes:
            region = clipped(box, *entry.size)
            whole = min(side * max(entry.size) // max(region[2:]), max(entry.size))
            try:
                if entry.page and isinstance(source := parts.snapshot.source(entry), Excerpt):
                    return as_jpeg(reduced(source, side, region).pixels)  # a PDF then draws only this part
                pixels = parts.snapshot.picture(entry, max(whole, 1)).pixels
            except ImageError:
                pixels = load(self.thumbnail(key), colour=True).pixels
            return as_jpeg(reduced(pixels, side, np.multiply(region, pixels.shape[1] / entry.size[0]).tolist()).pixels)

        return self._with_entry(key, cut)

    def as_query(self, key: int, region: Region | None) -> QueryPicture:
        def read(parts: Parts, entry: Entry) -> QueryPicture:
            image: ImageLike = parts.snapshot.source(entry)
            if isinstance(image, bytes):
                image = cv2.resize(load(image, colour=True).pixels, entry.size, interpolation=cv2.INTER_CUBIC)
            return QueryPicture(entry.locator.after(entry.id), image, region, key)

        return self._with_entry(key, read)

    def match(self, image: ImageLike, region: Region | None, key: int) -> Match:
        """Return the very matches by which a search verifies this hit."""

        def check(parts: Parts, entry: Entry) -> Match:
            query = ImageQuery(parts, image, region, SearchOptions(expand=False))
            return match_in(Pipeline(shortlist_of(parts, query), query.options), query, entry.position)

        return self._with_entry(key, check)

    def found_for(self, query: str) -> Found:
        """Return what a recent query has found since the last commit. Any text can stand for the query."""
        return self._index.with_parts(
            lambda parts: parts.once("found", lambda: lru_cache(_RECENT_QUERIES)(lambda _: Found()))(query)
        )

    def contents(self, filters: Filter) -> object:
        """Return a value that stays equal while the filter leaves the same images and no file moves."""
        keys = self._index.with_parts(lambda parts: parts.snapshot.keys[parts.snapshot.filtered(filters)])
        with self._index.store.reading() as catalogue:
            return hash((keys.tobytes(), catalogue.hash_of_paths()))

    def _folder_tree(self, parts: Parts) -> FolderTree:
        self._last_tree = folder_tree = tree_of(parts, self._last_tree)
        return folder_tree

    def _with_entry(self, key: int, use: Callable[[Parts, Entry], T]) -> T:
        def find(parts: Parts) -> T:
            for entry in _entries(parts, [key]):
                return use(parts, entry)
            raise UnknownEntryError(f"the index has no image {key}; it may have been removed")

        return self._index.with_parts(find)


def _videos(entry: Entry) -> ModuleType:
    """Return the module for videos, once it is clear that this is one and that it can be read. It needs an extra."""
    if entry.seconds is None:
        raise InputError(f"{entry.id} is not a video")
    page_count(entry.in_its_file().image)
    from cbir.engine.showing import videos

    return videos


def _entries(parts: Parts, keys: Iterable[int]) -> list[Entry]:
    positions = (position for key in keys for position in np.flatnonzero(parts.snapshot.keys == key).tolist())
    return list(parts.snapshot.entries(positions).values())
