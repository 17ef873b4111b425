"""Deriving a part for the segments that lack it."""

import logging
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from cbir.engine.pictures import stored_picture
from cbir.engine.tables import Original, collection_of, originals, with_descriptors
from cbir.errors import ImageError, InputError
from cbir.features import Extractor, FeatureTable
from cbir.parallel import stream, worker_count
from cbir.ranking import ENCODERS, Arrays
from cbir.ranking.pictures import PICTURE_SIDE
from cbir.ranking.protocols import Reads
from cbir.store import Store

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
        lacking = sum(len(table) for table in self._stored.values() if not table.has_descriptors)
        if not lacking or ENCODERS[self._name].reads != Reads.DESCRIPTORS:
            return self._stored
        _log.warning("extracting %d image(s) again for %s, as this index stores no descriptors", lacking, self._name)
        try:
            complete = with_descriptors(self._store, list(self._stored.values()), self._extractor, self._workers)[0]
        except ImageError as error:
            raise InputError(f"this index stores no descriptors, so {self._name} needs its photos: {error}") from error
        return dict(zip(self._stored, complete, strict=True))


class FromPictures(FromFeatures):
    def encode(self, encoder: Any, segment: int) -> Arrays:
        table = self._tables[segment]
        vectors, images = super().encode(encoder, segment)["vectors"], originals(self._store, table)

        def describe(image: Original) -> ImageError | None:
            row, record, page = image
            try:
                rgb = stored_picture(table, row, record, page, PICTURE_SIDE).pixels
            except ImageError as error:
                return ImageError(error.name, error.cause, error.passing)
            vectors[row] = encoder.describe(np.ascontiguousarray(rgb[:, ::-1] if table.frame(row).flipped else rgb))
            return None

        if errors := [error for error in stream(describe, images, self._workers) if error]:
            self.complete &= not any(error.passing for error in errors)
            _log.warning("%d image(s) are left out of %s; %s", len(errors), self._name, errors[0])
        return {"vectors": vectors}
