"""One snapshot, mapped into memory and ready to search."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from cbir.engine.derived import SEPARATOR, Derived, Encoding, Maker
from cbir.engine.makers import FromFeatures, FromPart, FromPictures, FromTagger, described
from cbir.engine.pictures import stored_picture
from cbir.engine.semantic import SETTING
from cbir.engine.tables import read_table
from cbir.errors import ImageError
from cbir.features import Extractor, FeatureTable
from cbir.features.table import locate, starts_of
from cbir.geometry import Candidate
from cbir.images import Picture
from cbir.options import BuildOptions, SearchOptions
from cbir.ranking import ENCODERS, RANKERS, Arrays, Ranker
from cbir.ranking.protocols import TAGGER, WORDS, Reads
from cbir.store import Snapshot, Store
from cbir.store.files import Record

Filed = tuple[Record, int | None]  # an image's record and page


class View:
    """What `previous` has already mapped or derived is taken over where it still applies."""

    def __init__(self, store: Store, previous: "View | None" = None, snapshot: Snapshot | None = None) -> None:
        self.store = store
        self.snapshot = snapshot or store.snapshot()
        self.extractor = Extractor(BuildOptions(**self.snapshot.options))
        self.semantic = store.setting(SETTING, optional=True)
        mapped = previous._by_files if previous else {}
        self._by_files: dict[tuple[object, ...], FeatureTable] = {
            (key := (segment.features, segment.held)): mapped.get(key) or read_table(store, segment)
            for segment in self.snapshot.segments
        }
        self.tables = list(self._by_files.values())
        self.alive = [segment.alive() for segment in self.snapshot.segments]
        self.starts = starts_of([segment.size for segment in self.snapshot.segments])
        same_options = previous and previous.extractor.options == self.extractor.options
        self.derived: Derived = Derived(
            store, self.snapshot, previous.derived.everything() if previous and same_options else {}
        )
        self._rankers: dict[object, Ranker] = {}
        self._locks: dict[object, threading.Lock] = {}  # one each, so that a slow first use holds up no other method
        self.memo: dict[str, Any] = {}  # for whatever else follows from this snapshot alone

    @cached_property
    def live(self) -> np.ndarray:
        return np.concatenate([np.empty(0, bool), *self.alive])

    @cached_property
    def keys(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *(table.arrays["keys"] for table in self.tables)])

    @cached_property
    def flipped(self) -> np.ndarray:
        return np.concatenate([table.flipped for table in self.tables])

    @cached_property
    def _words(self) -> list[Arrays]:
        return self.parts(WORDS)

    def candidate(self, position: int) -> Candidate:
        segment, row = locate(self.starts, position)
        table, words = self.tables[segment], self._words[segment]
        span = table.span(row)
        return Candidate(
            table.frame(row), table.keypoints(row), words["feature_words"][span], words["feature_signatures"][span]
        )

    def record(self, position: int) -> Filed | None:
        """None if the image has been removed, even since this snapshot."""
        with self.store.files() as files:
            return files.image(int(self.keys[position]))

    def records(self) -> list[Filed | None]:
        with self.store.files() as files:
            return [files.image(key) for key in self.keys.tolist()]

    def picture(self, position: int, side: int, image: Filed | None) -> Picture:
        if image is None:
            raise ImageError("the image", "it has been removed from the index")
        segment, row = locate(self.starts, position)
        return stored_picture(self.tables[segment], row, *image, side)

    @cached_property
    def tagger(self) -> Any:
        """Without predicting for the whole collection, as `encoder` would."""
        maker, stored = FromTagger(self.parts, self.alive), self.snapshot.models.get(TAGGER)
        return maker.encoder(self.store.read(stored.file, thorough=True) if stored else maker.fit())

    def encoder(self, name: str) -> Any:
        return self._encoding(name).encoder

    def parts(self, name: str) -> list[Arrays]:
        return list(self._encoding(name).parts.values())

    def structure(self, part: str, name: str, build: Callable[[int], Arrays]) -> list[Arrays]:
        basis = self._encoding(part)
        full_name = SEPARATOR.join([part, name, basis.fingerprint])
        return list(self.derived.get(full_name, lambda _: FromPart(build, basis.complete)).parts.values())

    def described(self, segment: int) -> FeatureTable:
        return described(self.store, [self.tables[segment]], self.extractor)[0]

    def ranker(self, options: SearchOptions) -> Ranker:
        if (key := options.ranking) not in self._rankers:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._rankers:
                    self._rankers[key] = RANKERS[options.method](self, options)
        return self._rankers[key]

    def _encoding(self, name: str) -> Encoding:
        def maker(lacking: list[int]) -> Maker:
            if name == TAGGER:
                return FromTagger(self.parts, self.alive)
            kind = FromPictures if ENCODERS[name].reads == Reads.PICTURES else FromFeatures
            return kind(name, self.store, self.extractor, {at: self.tables[at] for at in lacking}, self.alive)

        return self.derived.get(name, maker)
