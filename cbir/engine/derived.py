"""Parts that are made on first use: mapped where stored, otherwise derived, and saved if the lock is free."""

import hashlib
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from cbir.errors import IndexLockedError, StorageError
from cbir.kernels import frozen
from cbir.ranking import Arrays
from cbir.ranking.protocols import EMBEDDINGS
from cbir.store import Model, Snapshot, Store, Writer, segments

SEPARATOR = "__"  # in a structure's name: the part that it follows from, its own name, and that part's fingerprint


class Maker(Protocol):
    """How one named part comes about."""

    complete: bool  # false if some image could not be read, so that the result is not kept

    def fit(self) -> Arrays: ...

    def encoder(self, model: Arrays) -> Any: ...

    def encode(self, encoder: Any, segment: int) -> Arrays: ...


@dataclass(frozen=True)
class Encoding:
    """A model and its parts, whether stored or derived in memory."""

    stored: Model | None
    arrays: Arrays
    trained_on: int
    encoder: Any
    parts: dict[str, Arrays]  # by the segment's features file, in the snapshot's order
    complete: bool

    @cached_property
    def fingerprint(self) -> str:
        """Of the model, the same whether it is stored or not."""
        return hashlib.sha256(b"".join(self.arrays[name].tobytes() for name in sorted(self.arrays))).hexdigest()[:12]


class Derived:
    """What `inherited` already holds from an earlier snapshot is taken over where it still applies."""

    def __init__(self, store: Store, snapshot: Snapshot, inherited: Mapping[str, Encoding]) -> None:
        self._store, self._snapshot, self._inherited = store, snapshot, dict(inherited)
        self._encodings: dict[str, Encoding] = {}
        self._locks: dict[str, threading.Lock] = {}

    def everything(self) -> dict[str, Encoding]:
        return self._inherited | self._encodings

    def get(self, name: str, maker: Callable[[list[int]], Maker]) -> Encoding:
        """`maker` is given the segments that lack the part."""
        if name not in self._encodings:
            with self._locks.setdefault(name, threading.Lock()):
                if name not in self._encodings:
                    self._encodings[name] = self._load(name, maker)
                    self._inherited.pop(name, None)
        return self._encodings[name]

    def _load(self, name: str, maker_for: Callable[[list[int]], Maker]) -> Encoding:
        snapshot = self._snapshot
        stored, before = snapshot.models.get(name), self._inherited.get(name)
        if before and (
            not before.complete or before.stored != stored or (not stored and snapshot.live >= 2 * before.trained_on)
        ):
            before = None
        parts, files = dict(before.parts) if before else {}, [segment.features.name for segment in snapshot.segments]
        if name.startswith(EMBEDDINGS + SEPARATOR):
            parts = {}
        for segment, file in zip(snapshot.segments, files, strict=True):
            # Embeddings are the one part that a later update may fill in.
            if stored and (part := segment.part(stored)) and (name.startswith(EMBEDDINGS) or file not in parts):
                parts[file] = self._store.read(part)
        lacking = [at for at, file in enumerate(files) if file not in parts]
        maker = maker_for(lacking)
        if before:
            arrays, trained_on, encoder = before.arrays, before.trained_on, before.encoder
        else:
            arrays = self._store.read(stored.file, thorough=True) if stored else _as_stored(maker.fit())
            trained_on, encoder = stored.images if stored else snapshot.live, maker.encoder(arrays)
        parts |= {files[at]: _as_stored(maker.encode(encoder, at)) for at in lacking}
        encoding = Encoding(stored, arrays, trained_on, encoder, {file: parts[file] for file in files}, maker.complete)
        if lacking and maker.complete:
            with suppress(IndexLockedError, StorageError), Writer.locked(self._store, wait=False) as writer:
                self._save(writer, name, encoding, {files[at] for at in lacking})
        return encoding

    def _save(self, writer: Writer, name: str, encoding: Encoding, fresh: set[str]) -> None:
        current = self._store.snapshot()
        if current.models.get(name) != encoding.stored or (not encoding.stored and name in current.staged):
            return
        if current.options != self._snapshot.options:
            return
        with self._store.transaction() as db:
            last_key = segments.last_key(db)
        model = encoding.stored or Model(
            name, writer.write(f"{name}-model", encoding.arrays), encoding.trained_on, last_key
        )
        written = {
            segment.id: writer.write(name, encoding.parts[segment.features.name], model)
            for segment in current.segments
            if segment.features.name in fresh and not segment.part(model)
        }
        with writer.commit() as files:
            if not encoding.stored:
                for other in current.models.values():  # the same structure, on an earlier model
                    if SEPARATOR in name and other.name.startswith(name[: name.rindex(SEPARATOR) + len(SEPARATOR)]):
                        segments.drop_derived(files.db, other.file)
                segments.put_model(files.db, model)
            for segment_id, part in written.items():
                segments.add_part(files.db, segment_id, model, part)


def _as_stored(arrays: Arrays) -> Arrays:
    """Laid out as if read from a file, so that results are the same to the last bit."""
    return {name: frozen(array) for name, array in arrays.items()}
