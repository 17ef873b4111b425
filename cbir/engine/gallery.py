"""An index's images one by one, by their keys: what a front end needs in order to show them."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbir.engine.index import Index
from cbir.engine.pictures import PREVIEW_SIDE, as_jpeg, unchanged_path
from cbir.engine.results import Hit
from cbir.engine.view import Filed, View
from cbir.errors import InputError
from cbir.features.table import locate
from cbir.geometry import Verifier
from cbir.images import ImageLike, Region, load
from cbir.measures.matching import Match, match_of
from cbir.ranking.protocols import WORDS


class UnknownImageError(InputError):
    """No image has this key, or no longer."""


@dataclass(frozen=True)
class Entry:
    key: int
    id: str
    page: int | None
    width: int
    height: int
    version: str  # changes with the content


class Gallery:
    def __init__(self, index: Index) -> None:
        self._index = index

    def page(self, first: int, count: int) -> list[Entry]:
        """In the order of their paths and ids."""

        def entries(view: View) -> list[Entry]:
            with view.store.files() as files:
                keys = files.keys_in_order(first, count)
            return [entry for key in keys if (entry := self._entry(view, key))]

        return self._index.with_view(entries)

    def entry(self, key: int) -> Entry:
        if entry := self._index.with_view(lambda view: self._entry(view, key)):
            return entry
        raise _unknown(key)

    def entry_of(self, hit: Hit) -> Entry | None:
        """None if it has been removed since the search."""

        def find(view: View) -> Entry | None:
            with view.store.files() as files:
                record = files.named(hit.id) or files.under([hit.id]).get(hit.id)
                key = files.key_of(record, hit.page) if record else None
            return None if key is None else self._entry(view, key)

        return self._index.with_view(find)

    def jpeg(self, key: int, side: int) -> bytes:
        """Upright, and without the original's metadata."""

        def encode(view: View) -> bytes:
            position, image = _find(view, key)
            return as_jpeg(view.picture(position, side, image).pixels)

        return self._index.with_view(encode)

    def as_query(self, key: int) -> ImageLike:
        def read(view: View) -> ImageLike:
            position, (record, page) = _find(view, key)
            if record.path is None:
                preview = view.picture(position, PREVIEW_SIDE, (record, page))
                return cv2.resize(preview.pixels, (preview.width, preview.height), interpolation=cv2.INTER_CUBIC)
            return load(unchanged_path(record), page=page, colour=True).pixels if page else unchanged_path(record)

        return self._index.with_view(read)

    def match(self, image: ImageLike, region: Region | None, key: int) -> Match:
        """The very matches by which a search verifies this hit."""

        def check(view: View) -> Match:
            candidate, encoder = view.candidate(_find(view, key)[0]), view.encoder(WORDS)
            picture = view.extractor.read(image, region)
            features = view.extractor.extract_query(picture)
            agreement = Verifier(features, encoder.quantise_query(features), encoder.pairs).check(candidate)
            return match_of(agreement, features.frame, candidate.frame, (picture.left, picture.top))

        return self._index.with_view(check)

    def contents(self) -> object:
        """Compares equal for as long as no image is added, moved or removed."""

        def summary(view: View) -> int:
            with view.store.files() as files:
                return hash((view.keys[view.live].tobytes(), files.places()))

        return self._index.with_view(summary)

    @staticmethod
    def _entry(view: View, key: int) -> Entry | None:
        try:
            position, (record, page) = _find(view, key)
        except UnknownImageError:
            return None
        segment, row = locate(view.starts, position)
        return Entry(key, record.label, page, *view.tables[segment].frame(row)[2:4], (record.digest or b"")[:6].hex())


def _find(view: View, key: int) -> tuple[int, Filed]:
    for position in np.flatnonzero(view.keys == key).tolist():
        if image := view.record(position):
            return position, image
    raise _unknown(key)


def _unknown(key: int) -> UnknownImageError:
    return UnknownImageError(f"the index has no image {key}; it may have been removed")
