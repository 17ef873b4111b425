"""One snapshot, mapped into memory and ready to search."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cbir.engine.semantic import SETTING
from cbir.engine.upkeep import collection_of
from cbir.errors import IndexLockedError, StorageError
from cbir.features import Extractor, FeatureTable
from cbir.features.table import locate, starts_of
from cbir.geometry import Candidate
from cbir.kernels import frozen
from cbir.options import BuildOptions
from cbir.parallel import worker_count
from cbir.ranking import ENCODERS, RANKERS, Arrays, Encoder, Ranker
from cbir.ranking.protocols import EMBEDDINGS, WORDS
from cbir.store import Model, Store, Writer, segments


@dataclass(frozen=True)
class _Encoding:
    """A model and its parts, whether stored or derived in memory."""

    stored: Model | None
    arrays: Arrays
    trained_on: int
    encoder: Encoder
    parts: dict[str, Arrays]  # by the segment's features file, in the snapshot's order


class View:
    """What `previous` has already mapped or derived is taken over where it still applies."""

    def __init__(self, store: Store, previous: "View | None" = None) -> None:
        self._store = store
        self.snapshot = store.snapshot()
        self.extractor = Extractor(BuildOptions(**store.setting("options")))
        self.semantic = store.setting(SETTING, optional=True)
        mapped = previous._tables if previous else {}
        self._tables: dict[str, FeatureTable] = {
            segment.features.name: mapped.get(segment.features.name) or FeatureTable(store.read(segment.features))
            for segment in self.snapshot.segments
        }
        self._table_list = list(self._tables.values())
        self._alive = [segment.alive() for segment in self.snapshot.segments]
        self._starts = starts_of([segment.size for segment in self.snapshot.segments])
        same_options = previous and previous.extractor.options == self.extractor.options
        self._inherited: dict[str, _Encoding] = (
            previous._inherited | previous._encodings if previous and same_options else {}
        )
        self._encodings: dict[str, _Encoding] = {}
        self._rankers: dict[str, Ranker] = {}
        self._lock = threading.RLock()

    @cached_property
    def alive(self) -> np.ndarray:
        return np.concatenate(self._alive)

    @cached_property
    def keys(self) -> np.ndarray:
        return np.concatenate([table.arrays["keys"] for table in self._table_list])

    @cached_property
    def flipped(self) -> np.ndarray:
        return np.concatenate([table.flipped for table in self._table_list])

    @cached_property
    def _words(self) -> list[Arrays]:
        return list(self._encoding(WORDS).parts.values())

    def candidate(self, position: int) -> Candidate:
        segment, row = locate(self._starts, position)
        table, words = self._table_list[segment], self._words[segment]
        features, span = table[row], table.span(row)
        return Candidate(
            features.frame, features.keypoints, words["feature_words"][span], words["feature_signatures"][span]
        )

    def encoder(self, name: str) -> Any:
        return self._encoding(name).encoder

    def ranker(self, method: str) -> Ranker:
        if method not in self._rankers:
            with self._lock:
                if method not in self._rankers:
                    ranker = RANKERS[method]
                    encoding = self._encoding(ranker.needs)
                    self._rankers[method] = ranker(encoding.encoder, list(encoding.parts.values()), self._alive)
        return self._rankers[method]

    def _encoding(self, name: str) -> _Encoding:
        if name not in self._encodings:
            with self._lock:
                if name not in self._encodings:
                    self._encodings[name] = self._load(name)
                    self._inherited.pop(name, None)
        return self._encodings[name]

    def _load(self, name: str) -> _Encoding:
        """Map what is stored and derive the rest, saving it if the index can be written to just now."""
        stored, descriptor, workers = self.snapshot.models.get(name), self.extractor.descriptor, worker_count(None)
        before = self._inherited.get(name)
        if before and (before.stored != stored or (not stored and self.snapshot.live >= 2 * before.trained_on)):
            before = None
        parts = dict(before.parts) if before else {}
        for segment in self.snapshot.segments:
            if stored and (file := segment.part(stored)) and (name == EMBEDDINGS or segment.features.name not in parts):
                # Embeddings are the one part that a later update may fill in.
                parts[segment.features.name] = self._store.read(file)
        if before:
            arrays, trained_on, encoder = before.arrays, before.trained_on, before.encoder
        else:
            if stored:
                arrays, trained_on = self._store.read(stored.file, thorough=True), stored.images
            else:
                collection = collection_of(self._table_list, self._alive, descriptor)
                arrays, trained_on = _as_stored(ENCODERS[name].fit(collection, workers)), self.snapshot.live
            encoder = ENCODERS[name](arrays, descriptor)
        for file_name, table in self._tables.items():
            if file_name not in parts:
                parts[file_name] = _as_stored(encoder.encode(table, workers))
        encoding = _Encoding(stored, arrays, trained_on, encoder, {file: parts[file] for file in self._tables})
        if not stored or not all(segment.part(stored) for segment in self.snapshot.segments):
            with suppress(IndexLockedError, StorageError), Writer.locked(self._store, wait=False) as writer:
                self._save(writer, name, encoding)
        return encoding

    def _save(self, writer: Writer, name: str, encoding: _Encoding) -> None:
        current = self._store.snapshot()
        if current.models.get(name) != encoding.stored or (not encoding.stored and name in current.staged):
            return
        model = encoding.stored or Model(
            name, writer.write(f"{name}-model", encoding.arrays), encoding.trained_on, int(self.keys.max())
        )
        written = {
            segment.id: writer.write(name, encoding.parts[segment.features.name], model)
            for segment in current.segments
            if segment.features.name in encoding.parts and not segment.part(model)
        }
        with writer.commit() as files:
            if not encoding.stored:
                segments.stage_model(files.db, model)
                segments.activate_model(files.db, model)
            for segment_id, part in written.items():
                segments.add_part(files.db, segment_id, model, part)


def _as_stored(arrays: Arrays) -> Arrays:
    """Laid out as if read from a file, so that results are the same to the last bit."""
    return {name: frozen(array) for name, array in arrays.items()}
