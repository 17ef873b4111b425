"""The writer's side of learned embeddings: filling in those of the images that are indexed already."""

from contextlib import closing, suppress
from functools import cached_property
from itertools import islice

import numpy as np

from cbir.engine.progress import Reporter
from cbir.engine.snapshot import Entry, Snapshot
from cbir.engine.snapshot.pictures import embedding_of
from cbir.errors import ImageError
from cbir.features.embedding import EmbedderRecord
from cbir.parallel import stream
from cbir.ranking.embeddings import EmbeddingEncoder, embedding_part
from cbir.store import Model, Writer

_IMAGES_PER_COMMIT = 128


class Embeddings:
    """Fills in the embeddings of the part `name`. Its `embedder` is loaded only when there is something to embed."""

    def __init__(self, writer: Writer, name: str, embedder: EmbedderRecord, workers: int, report: Reporter) -> None:
        self._writer, self.name, self._embedder, self._workers, self._report = writer, name, embedder, workers, report

    @cached_property
    def model(self) -> Model:
        return self._writer.state.models.get(self.name) or self._writer.install(
            self.name, {"dimension": np.array([self._embedder["dimension"]])}, EmbeddingEncoder.declared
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
        return np.zeros((len(snapshot.alive[segment]), self._embedder["dimension"]), np.float32)

    def _empty_rows(self, snapshot: Snapshot, segment: int) -> np.ndarray:
        return np.flatnonzero(snapshot.alive[segment] & ~self._vectors(snapshot, segment).any(axis=1))

    def _fill_segment(self, snapshot: Snapshot, segment: int) -> int:
        if not (left := len(rows := self._empty_rows(snapshot, segment))):
            return 0
        vectors, first = self._vectors(snapshot, segment, thorough=True).copy(), snapshot.starts[segment]
        entries = list(snapshot.entries(first + rows).values())
        with closing(stream(self._embedding_of, entries, self._workers)) as embedded:
            for start in range(0, len(entries), _IMAGES_PER_COMMIT):
                batch = entries[start : start + _IMAGES_PER_COMMIT]
                found = zip(batch, islice(embedded, len(batch)), strict=True)
                if ready := {entry.position - first: vector for entry, vector in found if vector is not None}:
                    vectors[list(ready)] = list(ready.values())
                    arrays = embedding_part(self.name, vectors, searchable=start + _IMAGES_PER_COMMIT >= len(entries))
                    part = self._writer.write(self.name, arrays, self.model)
                    with self._writer.commit() as changes:
                        changes.drop_followers(self.model)  # they lack these rows
                        changes.put_part(snapshot.state.segments[segment].id, self.model, part)
                    self._writer.collect_garbage()
                    left -= len(ready)
                    self._report("Embedding", start + len(batch), len(entries))
        return left

    def _embedding_of(self, entry: Entry) -> np.ndarray | None:
        with suppress(ImageError):
            return embedding_of(entry.in_its_file(), entry.frame.flipped, self.name, self._embedder)
        return None
