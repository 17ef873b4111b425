"""An index's images one by one, by their keys: what a front end needs in order to show them."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import cv2
import numpy as np

from cbir.engine.index import Index
from cbir.engine.results import Hit, Item
from cbir.engine.searching.neighbours import ranker_of, verification_of
from cbir.engine.searching.query import ImageQuery
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.engine.snapshot.items import item_of
from cbir.engine.snapshot.pictures import as_jpeg
from cbir.errors import UnknownEntryError
from cbir.images import ImageLike, Region, load
from cbir.measures.matching import Match, match_of
from cbir.options import EVERYTHING, Narrowing, SearchOptions
from cbir.reranking import Reranker

T = TypeVar("T")


class Gallery:
    def __init__(self, index: Index) -> None:
        self._index = index

    def page(self, first: int, count: int, narrowing: Narrowing = EVERYTHING) -> list[Entry]:
        """In the order of their paths and ids."""
        with self._index.store.reading() as catalogue:
            keys = catalogue.keys_in_order(first, count) if narrowing == EVERYTHING else catalogue.keys_in_order()
        if narrowing != EVERYTHING:
            keys = np.array(keys)[np.isin(keys, self._keys(narrowing))][first : first + count].tolist()
        return self._index.with_parts(lambda parts: _entries(parts, keys))

    def count(self, narrowing: Narrowing) -> int:
        return len(self._keys(narrowing))

    def item(self, name: str) -> Item:
        """Only under an id that was given, and never by a path."""
        with self._index.store.reading() as catalogue:
            if not (record := catalogue.named(name)) or not catalogue.keys_of(record):
                raise UnknownEntryError(f"the index has no entry {name}")
            return item_of(catalogue, record)

    def entry(self, key: int) -> Entry:
        return self._with_entry(key, lambda _, entry: entry)

    def entries_of(self, hits: Iterable[Hit]) -> list[tuple[Entry, Hit]]:
        """Without those that have been removed since the search."""
        by_key = {}
        with self._index.store.reading() as catalogue:
            for hit in hits:
                if record := catalogue.named(hit.id) or catalogue.under([hit.id]).get(hit.id):
                    by_key[catalogue.keys_of(record).get(hit.locator, 0)] = hit
        return [(entry, by_key[entry.key]) for entry in self._index.with_parts(lambda parts: _entries(parts, by_key))]

    def jpeg(self, key: int, side: int) -> bytes:
        """Upright, and without the original's metadata."""
        return self._with_entry(key, lambda parts, entry: as_jpeg(parts.snapshot.picture(entry, side).pixels))

    def crop(self, key: int, box: tuple[int, int, int, int], side: int) -> bytes:
        """As `jpeg`, of x, y, width and height in the original."""

        def cut(parts: Parts, entry: Entry) -> bytes:
            whole = min(side * max(entry.size) // max(*box[2:], 1), max(entry.size))
            pixels = parts.snapshot.picture(entry, whole).pixels
            region = np.maximum(np.multiply(box, pixels.shape[1] / entry.size[0]), (0, 0, 1, 1)).tolist()
            return as_jpeg(load(pixels, region=region, colour=True).pixels)

        return self._with_entry(key, cut)

    def as_query(self, key: int) -> ImageLike:
        def read(parts: Parts, entry: Entry) -> ImageLike:
            if isinstance(source := parts.snapshot.source(entry), bytes):
                return cv2.resize(load(source, colour=True).pixels, entry.size, interpolation=cv2.INTER_CUBIC)
            return source

        return self._with_entry(key, read)

    def match(self, image: ImageLike, region: Region | None, key: int) -> Match:
        """The very matches by which a search verifies this hit."""

        def check(parts: Parts, entry: Entry) -> Match:
            query = ImageQuery(parts, image, region, SearchOptions(expand=False))
            checks = verification_of(parts, query)
            checks.check(entry.position)
            if len(query.features.keypoints):  # the search may describe the query again, at another angle
                Reranker(query, ranker_of(parts, query.options), checks, query.options).best(1)
            return match_of(checks.check(entry.position), query.features.frame, entry.frame, query.origin)

        return self._with_entry(key, check)

    def contents(self) -> object:
        """Compares equal for as long as no image is added, moved or removed."""
        keys = self._keys(EVERYTHING)
        with self._index.store.reading() as catalogue:
            return hash((keys.tobytes(), catalogue.places()))

    def _keys(self, narrowing: Narrowing) -> np.ndarray:
        return self._index.with_parts(lambda parts: parts.snapshot.keys[parts.snapshot.narrowed(narrowing)])

    def _with_entry(self, key: int, use: Callable[[Parts, Entry], T]) -> T:
        def find(parts: Parts) -> T:
            for entry in _entries(parts, [key]):
                return use(parts, entry)
            raise UnknownEntryError(f"the index has no image {key}; it may have been removed")

        return self._index.with_parts(find)


def _entries(parts: Parts, keys: Iterable[int]) -> list[Entry]:
    positions = (position for key in keys for position in np.flatnonzero(parts.snapshot.keys == key).tolist())
    return list(parts.snapshot.entries(positions).values())
