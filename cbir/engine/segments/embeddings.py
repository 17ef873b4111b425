"""The writer's side of a semantic index: embedding the images that are indexed already."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from cbir.engine.progress import Reporter
from cbir.engine.snapshot import Entry, Snapshot
from cbir.engine.snapshot.pictures import embedder_of, embedding_input
from cbir.errors import ImageError
from cbir.parallel import stream
from cbir.ranking.embeddings import EmbeddingEncoder, embedding_part
from cbir.ranking.protocols import EMBEDDINGS
from cbir.store import Model, Writer

_AT_ONCE = 128  # images to a commit


class Embeddings:
    """`chosen` is the state's `embedder`, which is loaded only when there is something to embed."""

    def __init__(self, writer: Writer, chosen: Mapping[str, Any], workers: int, report: Reporter) -> None:
        self._writer, self.chosen, self._workers, self._report = writer, chosen, workers, report

    @cached_property
    def model(self) -> Model:
        return self._writer.state.models.get(EMBEDDINGS) or self._writer.install(
            EMBEDDINGS, {"dimension": np.array([self.chosen["dimension"]])}, EmbeddingEncoder.declared
        )

    @cached_property
    def lacking(self) -> set[int]:
        """The keys of the images that had no embedding when this was first asked."""
        snapshot = Snapshot(self._writer.store)
        empty = [snapshot.starts[segment] + self._empty_rows(snapshot, segment) for segment in snapshot.segments]
        return {entry.key for positions in empty for entry in snapshot.entries(positions).values()}

    def fill_in(self) -> int:
        """Embed indexed images from their files. Returns how many still have no embedding."""
        snapshot = Snapshot(self._writer.store)
        return sum(self._fill_segment(snapshot, segment) for segment in snapshot.segments)

    def _vectors(self, snapshot: Snapshot, segment: int, thorough: bool = False) -> np.ndarray:
        if part := snapshot.state.segments[segment].part(self.model):
            return snapshot.read(part, thorough)["vectors"]
        return np.zeros((len(snapshot.alive[segment]), self.chosen["dimension"]), np.float32)

    def _empty_rows(self, snapshot: Snapshot, segment: int) -> np.ndarray:
        return np.flatnonzero(snapshot.alive[segment] & ~self._vectors(snapshot, segment).any(axis=1))

    def _fill_segment(self, snapshot: Snapshot, segment: int) -> int:
        if not (left := len(rows := self._empty_rows(snapshot, segment))):
            return 0
        vectors, first = self._vectors(snapshot, segment, thorough=True).copy(), snapshot.starts[segment]
        entries = list(snapshot.entries(first + rows).values())
        for start in range(0, len(entries), _AT_ONCE):
            batch = entries[start : start + _AT_ONCE]
            inputs = zip(batch, stream(_input_of, batch, self._workers), strict=True)
            if ready := {entry.position - first: pixels for entry, pixels in inputs if pixels is not None}:
                vectors[list(ready)] = embedder_of(self.chosen).embed(list(ready.values()))
                arrays = embedding_part(vectors, searchable=start + _AT_ONCE >= len(entries))
                part = self._writer.write(EMBEDDINGS, arrays, self.model)
                with self._writer.commit() as changes:
                    changes.drop_followers(self.model)  # they lack these rows
                    changes.put_part(snapshot.state.segments[segment].id, self.model, part)
                self._writer.collect_garbage()
                left -= len(ready)
                self._report("Embedding", start + len(batch), len(entries))
        return left


def _input_of(entry: Entry) -> np.ndarray | None:
    with suppress(ImageError):
        return embedding_input(entry.in_its_file(), entry.frame.flipped)
    return None
