"""Deriving a part for the segments that lack it."""

import logging
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from cbir.engine.tables import collection_of, with_descriptors
from cbir.errors import ImageError, InputError
from cbir.features import Extractor, FeatureTable
from cbir.parallel import worker_count
from cbir.ranking import ENCODERS, Arrays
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
        if not lacking or ENCODERS[self._name].from_pixels:
            return self._stored
        _log.warning("extracting %d image(s) again for %s, as this index stores no descriptors", lacking, self._name)
        try:
            complete = with_descriptors(self._store, list(self._stored.values()), self._extractor, self._workers)[0]
        except ImageError as error:
            raise InputError(f"this index stores no descriptors, so {self._name} needs its photos: {error}") from error
        return dict(zip(self._stored, complete, strict=True))
