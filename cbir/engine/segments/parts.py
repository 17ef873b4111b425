"""A snapshot's parts: mapped where they are stored, and otherwise derived on first use and left as pending."""

import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from cbir.declarations import Reads
from cbir.engine.segments.builders import PartBuilder, StructureBuilder, described
from cbir.engine.snapshot import Snapshot
from cbir.errors import StorageError
from cbir.features import FeatureTable
from cbir.kernels import frozen
from cbir.ranking import Arrays
from cbir.store import Model
from cbir.store.parts import PartFile, write_part
from cbir.store.pending import PendingParts, pending_parts, record_pending

T = TypeVar("T")


@dataclass
class _Encoding:
    model: Model
    encoder: Any
    files: dict[int, PartFile] | None  # by the segment's id; None if the model is only in memory
    derived: dict[int, Arrays] = field(default_factory=dict)  # likewise


class Parts:
    """The view of an index that rankers read. What `previous` has derived is taken over where it still applies."""

    def __init__(self, snapshot: Snapshot, previous: "Parts | None" = None) -> None:
        self.snapshot, self.alive, self.starts = snapshot, snapshot.alive, snapshot.starts
        self.tables = list(map(snapshot.table, snapshot.segments))
        same_options = previous and previous.snapshot.options == snapshot.options
        self._encodings: dict[str, _Encoding] = dict(previous._encodings) if previous and same_options else {}
        self._made: dict[object, Any] = {}
        self._locks: dict[object, threading.Lock] = {}  # one each, so that a slow first use holds up no other method

    def once(self, key: object, make: Callable[[], T]) -> T:
        """Return `make()`, cached under `key` for as long as this snapshot is in use."""
        if key not in self._made:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._made:
                    self._made[key] = make()
        return self._made[key]

    def encoder(self, name: str) -> Any:
        return self._encoding(name, self._builder(name)).encoder

    def parts(self, name: str) -> list[Arrays]:
        return self._parts(name, self._builder(name))

    def structure(self, part: str, name: str, build: Callable[[int], Arrays]) -> list[Arrays]:
        """Return what a ranker builds on each segment of a part, such as a nearest-neighbour index."""
        incomplete, basis = self._basis(part)[1], self._encodings[part]
        if basis.model.declared.reads is Reads.EMBEDDER:  # an update may have filled it in
            self._encodings.pop(f"{name}-of-{part}", None)
        return self._parts(f"{name}-of-{part}", StructureBuilder(build, basis.model.file.name, incomplete))

    def described(self, segment: int) -> FeatureTable:
        return described(self.snapshot, [segment])[segment]

    def _builder(self, name: str) -> PartBuilder:
        return self.once(("builder", name), lambda: PartBuilder(self.snapshot, name, self._basis))

    def _basis(self, name: str) -> tuple[list[Arrays], set[int]]:
        return self.parts(name), self._builder(name).incomplete

    def _encoding(self, name: str, builder: PartBuilder) -> _Encoding:
        def load() -> _Encoding:
            self._encodings[name] = self._stored(name, builder) or self._unstored(name, builder)
            return self._encodings[name]

        return self.once(("model", name), load)

    def _stored(self, name: str, builder: PartBuilder) -> _Encoding | None:
        store, state, before = self.snapshot.store, self.snapshot.state, self._encodings.get(name)
        pending = pending_parts(store.parts, state.generation, name)
        model = state.models.get(name) or (pending[0].model if pending else None)
        if model is None or model.follows != builder.follows:
            return None
        files = {segment.id: file for segment in state.segments if (file := segment.part(model))}
        files |= pending[0].parts if pending and pending[0].model == model else {}
        if before and before.model == model:
            return replace(before, files=files)
        return _Encoding(model, builder.encoder(store.read(model.file, thorough=True)), files)

    def _unstored(self, name: str, builder: PartBuilder) -> _Encoding:
        state, before = self.snapshot.state, self._encodings.get(name)
        before = None if builder.declared.reads is Reads.TAGS else before  # the tags may have changed
        if before and before.model.follows == builder.follows and state.live < 2 * before.model.images:
            return replace(before, files=None)
        arrays, in_memory = _as_stored(builder.fit()), PartFile(uuid.uuid4().hex, 0, "")
        model = Model(name, in_memory, builder.declared, state.live, state.last_key, builder.follows)
        with suppress(StorageError):
            self._require_latest()
            written = replace(model, file=write_part(self.snapshot.store.parts, f"{name}-model", arrays))
            record_pending(self.snapshot.store.parts, state.generation, PendingParts(written, {}))
            return _Encoding(written, builder.encoder(arrays), {})
        return _Encoding(model, builder.encoder(arrays), None)

    def _parts(self, name: str, builder: PartBuilder) -> list[Arrays]:
        def load() -> list[Arrays]:
            encoding, ids = self._encoding(name, builder), [segment.id for segment in self.snapshot.state.segments]
            stored = {number: self.snapshot.read(file) for number, file in (encoding.files or {}).items()}
            known = {number: encoding.derived[number] for number in {*ids} - {*stored} if number in encoding.derived}
            lacking = [at for at, number in enumerate(ids) if number not in stored and number not in known]
            made = (
                dict(zip(lacking, map(_as_stored, builder.encode(encoding.encoder, lacking)), strict=True))
                if lacking
                else {}
            )
            complete = {ids[at]: part for at, part in made.items() if at not in builder.incomplete}
            encoding.derived = known | complete
            self._leave_pending(encoding, complete)
            return [made[at] if at in made else (stored | known)[number] for at, number in enumerate(ids)]

        return self.once(("parts", name), load)

    def _leave_pending(self, encoding: _Encoding, parts: dict[int, Arrays]) -> None:
        folder, model = self.snapshot.store.parts, encoding.model
        if parts and encoding.files is not None:
            with suppress(StorageError):  # a read-only index derives them in each process
                self._require_latest()
                files = {number: write_part(folder, model.name, parts[number], model.file.name) for number in parts}
                record_pending(folder, self.snapshot.state.generation, PendingParts(model, encoding.files | files))

    def _require_latest(self) -> None:
        """Raise if there is a later commit. Parts for an earlier one are of no use, and may show what was removed."""
        if self.snapshot.store.generation() != self.snapshot.state.generation:
            raise StorageError("the index has changed")


def _as_stored(arrays: Arrays) -> Arrays:
    """Lay out arrays as if they were read from a file, so that results are the same to the last bit."""
    return {name: frozen(array) for name, array in arrays.items()}
