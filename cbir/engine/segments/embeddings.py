"""The writer's side of learned embeddings: filling in those of the images that are indexed already."""

from contextlib import closing, suppress
from functools import cached_property

import numpy as np

from cbir.engine.progress import Reporter
from cbir.engine.snapshot import Entry, Snapshot
from cbir.engine.snapshot.pictures import embedding_of
from cbir.errors import ImageError, ModelError
from cbir.features.embedding import EmbedderRecord, Embedding, has_tokens
from cbir.parallel import stream
from cbir.ranking import Arrays
from cbir.ranking.embeddings import EmbeddingEncoder, embedding_part, embeddings_in
from cbir.ranking.tokens import rows_with_tokens
from cbir.store import Model, Writer

_MIN_IMAGES_PER_COMMIT, _MAX_COMMITS_PER_SEGMENT = 128, 16  # each commit writes the whole part again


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
        """The keys of the images that had no embedding, or no tokens, when this was first asked."""
        snapshot = Snapshot(self._writer.store)
        empty = [snapshot.starts[segment] + self._incomplete_rows(snapshot, segment) for segment in snapshot.segments]
        return {entry.key for positions in empty for entry in snapshot.entries(positions).values()}

    def fill_in(self) -> int:
        """Embed indexed images from their files. Returns how many still have no embedding."""
        snapshot = Snapshot(self._writer.store)
        return sum(self._fill_segment(snapshot, segment) for segment in snapshot.segments)

    def _part(self, snapshot: Snapshot, segment: int, thorough: bool = False) -> Arrays:
        if part := snapshot.state.segments[segment].part(self.model):
            return snapshot.read(part, thorough)
        return {"vectors": np.zeros((len(snapshot.alive[segment]), self._embedder["dimension"]), np.float32)}

    @cached_property
    def _gives_tokens(self) -> bool:
        with suppress(ModelError):  # the index works without tokens, so an update must too
            return has_tokens(self._embedder)
        return False

    def _incomplete_rows(self, snapshot: Snapshot, segment: int) -> np.ndarray:
        complete = (part := self._part(snapshot, segment))["vectors"].any(axis=1)
        if (complete & ~rows_with_tokens(part)).any() and self._gives_tokens:
            complete &= rows_with_tokens(part)
        return np.flatnonzero(snapshot.alive[segment] & ~complete)

    def _fill_segment(self, snapshot: Snapshot, segment: int) -> int:
        if not len(rows := self._incomplete_rows(snapshot, segment)):
            return 0
        embeddings, first = embeddings_in(self._part(snapshot, segment, thorough=True)), snapshot.starts[segment]
        entries = list(snapshot.entries(first + rows).values())
        step = max(_MIN_IMAGES_PER_COMMIT, len(embeddings) // _MAX_COMMITS_PER_SEGMENT)

        def embed(entry: Entry) -> Embedding | None:
            with suppress(ImageError):
                # A preview gives a poorer embedding than the pixels did, so it only serves to add tokens.
                vector = embeddings[entry.position - first].vector
                source = snapshot.source(entry) if vector.any() else entry.in_its_file()
                found = embedding_of(source, entry.frame.flipped, self.name, self._embedder)
                return found._replace(vector=vector) if vector.any() else found
            return None

        with closing(stream(embed, entries, self._workers)) as embedded:
            changed = False
            for done, (entry, found) in enumerate(zip(entries, embedded, strict=True), 1):
                if found:
                    embeddings[entry.position - first], changed = found, True
                if changed and (done == len(entries) or (found and done % step == 0)):
                    arrays = embedding_part(self.name, embeddings, searchable=done == len(entries))
                    part = self._writer.write(self.name, arrays, self.model)
                    with self._writer.commit() as changes:
                        changes.drop_followers(self.model)  # they lack these rows
                        changes.put_part(snapshot.state.segments[segment].id, self.model, part)
                    self._writer.collect_garbage()
                    self._report("Embedding", done, len(entries))
        return sum(not embeddings[row].vector.any() for row in rows)
