"""One commit, mapped into memory as it is needed."""

import weakref
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from cbir.engine.snapshot.entries import Entry
from cbir.engine.snapshot.filters import admitted
from cbir.engine.snapshot.pictures import preview_as_picture, reduced
from cbir.errors import ImageError
from cbir.features import Extractor, FeatureTable
from cbir.features.table import locate, starts_of
from cbir.images import Excerpt, Picture
from cbir.options import EVERYTHING, BuildOptions, Filter
from cbir.ranking import Arrays
from cbir.store import State, Store
from cbir.store.jpegs import PREVIEWS, JpegParts
from cbir.store.parts import PartFile


class OutdatedSnapshotError(Exception):
    """An entry of a snapshot has been deleted or replaced while it was in use."""


class Snapshot:
    """A read-only view of one commit.

    Segments are numbered as in `state.segments`, and a position counts rows across them. The files that `previous` has
    mapped are taken over.
    """

    def __init__(self, store: Store, previous: "Snapshot | None" = None, state: State | None = None) -> None:
        self.store, self.state = store, state or store.state()
        self.options = BuildOptions(**self.state.options)
        self.extractor = Extractor(self.options)
        self.segments = range(len(self.state.segments))
        self.alive = [segment.alive() for segment in self.state.segments]
        self.starts = starts_of([segment.size for segment in self.state.segments])
        mapped = previous._mapped if previous else {}
        self._mapped: dict[PartFile, Arrays] = {file: mapped[file] for file in self.state.files() if file in mapped}
        self._tables: dict[int, FeatureTable] = {}
        this = weakref.proxy(self)  # a cycle would keep the files mapped
        self._admitted = lru_cache(32)(lambda filters: this.live & admitted(store, this.keys, filters))

    def read(self, file: PartFile, thorough: bool = False) -> Arrays:
        """Map a part. `thorough` checks the whole file, as is needed before anything is copied or trained from it."""
        if thorough or file not in self._mapped:
            self._mapped[file] = self.store.read(file, thorough)
        return self._mapped[file]

    def table(self, segment: int, thorough: bool = False) -> FeatureTable:
        """Return a segment's local features."""
        if thorough or segment not in self._tables:
            stored = self.state.segments[segment]
            held = self.read(stored.held, thorough) if stored.held else {}
            self._tables[segment] = FeatureTable({**self.read(stored.features, thorough), **held})
        return self._tables[segment]

    def column(self, name: str, empty: np.ndarray) -> np.ndarray:
        """Return one of the features' arrays that has a row for each image, by position."""
        return np.concatenate([empty, *(self.table(segment).arrays[name] for segment in self.segments)])

    @cached_property
    def live(self) -> np.ndarray:
        return np.concatenate([np.empty(0, bool), *self.alive])

    @cached_property
    def keys(self) -> np.ndarray:
        return self.column("keys", np.empty(0, np.int64))

    @cached_property
    def flipped(self) -> np.ndarray:
        return np.concatenate([np.empty(0, bool), *(self.table(segment).flipped for segment in self.segments)])

    def row(self, position: int) -> tuple[FeatureTable, int]:
        segment, row = locate(self.starts, position)
        return self.table(segment), row

    def entries(self, positions: Iterable[int] | None = None, strict: bool = False) -> dict[int, Entry]:
        """Return the entries by position, without those that have been deleted or replaced.

        With `strict`, one that has gone since this snapshot is an `OutdatedSnapshotError`, and a reader starts over.
        """
        asked = list(range(self.starts[-1]) if positions is None else dict.fromkeys(map(int, positions)))
        keys = self.keys[asked].tolist()
        with self.store.reading() as catalogue:
            images = catalogue.images(keys)
        found = {}
        for position, key in zip(asked, keys, strict=True):
            if key in images:
                (record, locator, metadata), (table, row) = images[key], self.row(position)
                found[position] = Entry(position, key, record, locator, table.frame(row), metadata)
            elif strict and self.live[position]:
                raise OutdatedSnapshotError
        return found

    def entries_in(self, segment: int) -> dict[int, Entry]:
        """Return a segment's entries, by row."""
        first, end = self.starts[segment : segment + 2].tolist()
        return {position - first: entry for position, entry in self.entries(range(first, end)).items()}

    def jpeg(self, kind: JpegParts, position: int) -> bytes:
        """Return the entry's stored thumbnail or preview, which is empty if it has none of this kind."""
        segment, row = locate(self.starts, position)
        return kind.read(self.store.parts, self.state.segments[segment], row)

    def preview(self, position: int) -> bytes:
        return self.jpeg(PREVIEWS, position)

    def source(self, entry: Entry, side: int | None = None) -> Excerpt | bytes:
        """Return the entry's file if that is as it was indexed, or else its preview, or raise `ImageError`."""
        try:
            return entry.in_its_file(side)
        except ImageError:
            if preview := self.preview(entry.position):
                return preview
            raise

    def picture(self, entry: Entry, side: int) -> Picture:
        """Read the entry's picture in colour, with at most `side` pixels on its long side."""
        if isinstance(source := self.source(entry, side), bytes) or entry.record.origin:
            return Picture(reduced(source, side).pixels, 0, 0, *entry.size)
        return reduced(source, side)

    def original(self, entry: Entry) -> Callable[[], Picture]:
        """Return a function that reads the entry as the extractor did, or raise `ImageError` at once if none can."""
        if isinstance(source := self.source(entry, max(entry.frame[:2])), bytes):
            preview_as_picture(entry.id, source, entry.frame, self.extractor)
            return lambda: preview_as_picture(entry.id, self.preview(entry.position), entry.frame, self.extractor)
        return lambda: replace(self.extractor.read(source), width=entry.size[0], height=entry.size[1])

    def filtered(self, filters: Filter) -> np.ndarray:
        """Return for each position whether its entry is live and meets the conditions. The mask must not be changed."""
        return self.live if filters == EVERYTHING else self._admitted(filters)

    def allowed(
        self, flipped: bool = False, mirror: bool = True, without: Iterable[int] = (), filters: Filter = EVERYTHING
    ) -> np.ndarray:
        """Return an (images, 2) mask: whether each may match a query as it is stored, and as its mirror image."""
        allowed = (self.filtered(filters) * np.uint16(0x0101)).view(bool).reshape(-1, 2)  # quicker than `repeat`
        allowed[list(without)] = False
        if not mirror:  # frames that were flipped oppositely must match as mirror images, and only so
            allowed &= (self.flipped != flipped)[:, None] == [False, True]
        return allowed
