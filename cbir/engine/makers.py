"""Deriving a part for the segments that lack it."""

import logging
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from cbir.engine.pictures import stored_picture
from cbir.engine.tables import Original, collection_of, originals, with_descriptors
from cbir.errors import ImageError, InputError
from cbir.features import Extractor, FeatureTable, Frame
from cbir.features.whole import PICTURE_SIDE
from cbir.images.constancy import corrected
from cbir.keywords.segmenters import REGIONS
from cbir.options import BuildOptions
from cbir.parallel import stream, worker_count
from cbir.ranking import ENCODERS, Arrays
from cbir.ranking.protocols import EMBEDDINGS, Reads
from cbir.store import Store

_WORTH_A_NOTICE = 1000  # pictures

_log = logging.getLogger("cbir")


class FromFeatures:
    """`tables` and `alive` are by the number of the segment."""

    complete = True

    def __init__(
        self, name: str, store: Store, extractor: Extractor, tables: Mapping[int, FeatureTable], alive: list[np.ndarray]
    ) -> None:
        self._name, self._store, self._extractor, self._stored, self._alive = name, store, extractor, tables, alive
        self._workers = worker_count(None)

    def fit(self) -> Arrays:
        collection = collection_of(list(self._tables.values()), self._alive, self._extractor)
        return ENCODERS[self._name].fit(collection, self._workers)

    def encoder(self, model: Arrays) -> Any:
        return ENCODERS[self._name](model, self._extractor.descriptor)

    def encode(self, encoder: Any, segment: int) -> Arrays:
        return encoder.encode(self._tables[segment], self._workers)

    @cached_property
    def _tables(self) -> Mapping[int, FeatureTable]:
        if ENCODERS[self._name].reads != Reads.DESCRIPTORS:
            return self._stored
        return dict(
            zip(self._stored, described(self._store, list(self._stored.values()), self._extractor), strict=True)
        )


def described(store: Store, tables: list[FeatureTable], extractor: Extractor) -> list[FeatureTable]:
    if lacking := sum(len(table) for table in tables if not table.has_descriptors):
        _log.warning("extracting %d image(s) again for this method, as the index stores no descriptors", lacking)
    try:
        return with_descriptors(store, tables, extractor, worker_count(None))[0]
    except ImageError as error:
        raise InputError(f"this index stores no descriptors, so the method needs its photos: {error}") from error


def as_seen(rgb: np.ndarray, frame: Frame, encoder: Any, options: BuildOptions) -> np.ndarray:
    """A picture as a method that reads pictures gets it."""
    constancy = options.colour_constancy if encoder.by_colour and options.colour_constancy != "none" else None
    return corrected(np.ascontiguousarray(rgb[:, ::-1] if frame.flipped else rgb), constancy)


class FromPart:
    """A structure that has no model of its own."""

    def __init__(self, build: Callable[[int], Arrays], complete: bool) -> None:
        self._build, self.complete = build, complete

    def fit(self) -> Arrays:
        return {}

    def encoder(self, model: Arrays) -> None:
        return None

    def encode(self, encoder: None, segment: int) -> Arrays:
        return self._build(segment)


class FromPictures(FromFeatures):
    def encoder(self, model: Arrays) -> Any:
        if (count := sum(map(len, self._stored.values()))) >= _WORTH_A_NOTICE:
            _log.warning("reading %d pictures for %s; this is done once", count, self._name)
        return super().encoder(model)

    def encode(self, encoder: Any, segment: int) -> Arrays:
        table = self._tables[segment]
        vectors, images = super().encode(encoder, segment)["vectors"], originals(self._store, table)

        def describe(image: Original) -> ImageError | None:
            row, record, page = image
            try:
                rgb = stored_picture(table, row, record, page, PICTURE_SIDE).pixels
            except ImageError as error:
                return ImageError(error.name, error.cause, error.passing)
            vectors[row] = encoder.describe(as_seen(rgb, table.frame(row), encoder, self._extractor.options))
            return None

        if errors := [error for error in stream(describe, images, self._workers) if error]:
            self.complete &= not any(error.passing for error in errors)
            _log.warning("%d image(s) are left out of %s; %s", len(errors), self._name, errors[0])
        return {"vectors": vectors}


class FromTagger:
    """Each image's likeliest words. `parts` gives another part, by its name."""

    complete = True

    def __init__(self, parts: Callable[[str], list[Arrays]], alive: list[np.ndarray]) -> None:
        self._parts, self._alive = parts, alive

    def fit(self) -> Arrays:
        raise InputError("this index knows no words yet; teach it some with `cbir words learn`")

    def encoder(self, model: Arrays) -> Any:
        from cbir.keywords.tagger import Tagger

        return Tagger(model)

    def encode(self, tagger: Any, segment: int) -> Arrays:
        vectors = self._parts(EMBEDDINGS if tagger.semantic else tagger.regions_part)[segment]["vectors"]
        self.complete &= bool(vectors[self._alive[segment]].any(axis=1).all())
        seen = vectors if tagger.semantic else vectors.reshape(len(vectors), REGIONS, -1)
        return tagger.likeliest((tagger.semantic or tagger.translation).of_images(seen))
