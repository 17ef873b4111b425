"""Keeping an index's embeddings: choosing the model, and embedding new and already indexed images."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from cbir.engine.derived import SEPARATOR
from cbir.engine.progress import Reporter
from cbir.engine.sources import BATCH, embedding_input
from cbir.errors import ImageError, InputError
from cbir.features import FeatureTable
from cbir.features.embedding import DEFAULT_MODEL, Embedder, full_name, load_embedder
from cbir.parallel import stream
from cbir.ranking.embeddings import embedding_part
from cbir.ranking.protocols import EMBEDDINGS
from cbir.store import Model, Segment, Store, Writer, segments
from cbir.store.catalogue import put_setting
from cbir.store.files import Record

SETTING = "semantic"  # the model's name, revision and dimension; absent from an index without embeddings


def choose_embedder(store: Store, semantic: bool | str | Path) -> Embedder | None:
    """The model to switch on, loaded before anything is written; None if there is nothing to switch on."""
    recorded = store.setting(SETTING, optional=True) if store.exists() else None
    if isinstance(semantic, bool):
        return load_embedder(DEFAULT_MODEL) if semantic and not recorded else None
    if recorded and recorded["model"] != full_name(semantic):
        raise InputError(
            f"the index in {store.folder} uses the model {recorded['model']}; for another, use a new folder"
        )
    return None if recorded else load_embedder(semantic)


def switch_on(writer: Writer, embedder: Embedder) -> None:
    with writer.commit() as files:
        chosen = {"model": embedder.name, "revision": embedder.revision, "dimension": embedder.dimension}
        put_setting(files.db, SETTING, chosen)


class Embeddings:
    """The writer's side of a semantic index. The model is loaded only when there is something to embed."""

    def __init__(self, writer: Writer, workers: int, report: Reporter) -> None:
        self._writer, self._store, self._workers, self._report = writer, writer.store, workers, report
        self._chosen = self._store.setting(SETTING)

    @cached_property
    def embedder(self) -> Embedder:
        return load_embedder(self._chosen["model"], self._chosen["revision"])

    @cached_property
    def _model(self) -> Model:
        if model := self._store.snapshot().models.get(EMBEDDINGS):
            return model
        file = self._writer.write(f"{EMBEDDINGS}-model", {"dimension": np.array([self._chosen["dimension"]])})
        with self._writer.commit() as files:
            segments.put_model(files.db, model := Model(EMBEDDINGS, file, 0, 0))
        return model

    @cached_property
    def lacking(self) -> set[int]:
        """The keys of the images that had no embedding when this was first asked."""
        keys = set()
        for segment in self._store.snapshot().segments:
            if len(rows := self._empty_rows(segment, self._vectors(segment))):
                keys.update(self._store.read(segment.features)["keys"][rows].tolist())
        return keys

    @property
    def choice(self) -> tuple[str, str, Model]:
        return self._chosen["model"], self._chosen["revision"], self._model

    def fill_in(self) -> int:
        """Embed indexed images from their files, a batch to a commit. Returns how many still have no embedding."""
        left = 0
        for segment in self._store.snapshot().segments:
            vectors = self._vectors(segment)
            if len(rows := self._empty_rows(segment, vectors)):
                left += len(rows) - self._fill_segment(segment, vectors.copy(), rows)
        return left

    def _vectors(self, segment: Segment) -> np.ndarray:
        part = segment.part(self._model)
        if part is None:
            return np.zeros((segment.size, self._chosen["dimension"]), np.float32)
        return self._store.read(part)["vectors"]

    @staticmethod
    def _empty_rows(segment: Segment, vectors: np.ndarray) -> np.ndarray:
        return np.flatnonzero(segment.alive() & ~vectors.any(axis=1))

    def _fill_segment(self, segment: Segment, vectors: np.ndarray, rows: np.ndarray) -> int:
        table, stored, filled = FeatureTable(self._store.read(segment.features)), segment.part(self._model), 0
        if stored:
            self._store.read(stored, thorough=True)  # damage must not be copied into a file with a fresh checksum
        with self._store.files() as files:
            images = [(row, *image) for row in rows.tolist() if (image := files.image(int(table.arrays["keys"][row])))]

        def prepare(image: tuple[int, Record, int | None]) -> np.ndarray | None:
            row, record, page = image
            with suppress(ImageError, OSError):
                if record.path and os.path.getsize(record.path) == record.stamp.size:
                    return embedding_input(record.path, page, table.frame(row))
            return None

        for start in range(0, len(images), BATCH):
            batch = images[start : start + BATCH]
            inputs = zip(batch, stream(prepare, batch, self._workers), strict=True)
            if ready := {image[0]: pixels for image, pixels in inputs if pixels is not None}:
                vectors[list(ready)] = self.embedder.embed(list(ready.values()))
                arrays = embedding_part(vectors, searchable=start + BATCH >= len(images))
                part = self._writer.write(EMBEDDINGS, arrays, self._model)
                models = self._store.snapshot().models.values()
                structures = [model for model in models if model.name.startswith(EMBEDDINGS + SEPARATOR)]
                with self._writer.commit() as files:
                    for model in structures:  # they lack these rows
                        segments.drop_derived(files.db, model.file)
                    if stored:
                        segments.drop_derived(files.db, stored)
                    segments.add_part(files.db, segment.id, self._model, stored := part)
                self._writer.collect_garbage()
                filled += len(ready)
                self._report("Embedding", start + len(batch), len(images))
        return filled
