"""Turning a batch of extractions into the files of a segment, on this machine or on a cluster's worker."""

from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Self

import numpy as np

from cbir.engine.segments.compaction import encoder_of
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.snapshot.identity import short_hash
from cbir.engine.snapshot.pictures import Embedders
from cbir.engine.updating.extraction import Extraction
from cbir.features import FeatureTable
from cbir.options import BuildOptions
from cbir.ranking.embeddings import embedding_part
from cbir.store import DESCRIPTORS, FEATURES, Model
from cbir.store.jpegs import PREVIEWS, THUMBNAILS
from cbir.store.parts import PartFile, write_part


@dataclass
class Batch:
    """A segment that is written but not yet committed. Its extractions keep only their pages' keys."""

    items: list[Extraction]
    own: dict[str, PartFile] = field(default_factory=dict)  # the parts that no model made
    derived: dict[Model, PartFile] = field(default_factory=dict)


@dataclass(frozen=True)
class BatchWriter:
    """All that is needed to write a segment without reading the catalogue."""

    parts: Path  # the folder that holds the models
    options: BuildOptions
    models: list[Model]  # to encode with
    hold_descriptors: bool  # in a part of their own, until a vocabulary that is still to come has used them
    embedders: Embedders
    embedded: list[Model]  # of their parts

    @classmethod
    def of(cls, maintenance: Maintenance) -> Self:
        embedded = [embeddings.model for embeddings in maintenance.embeddings]
        state = maintenance.writer.state
        models, hold_descriptors = maintenance.encoding_now(state), maintenance.needs_descriptors(state)
        return cls(
            maintenance.store.parts, maintenance.options, models, hold_descriptors, maintenance.embedders, embedded
        )

    def encode(self, batch: Batch, table: FeatureTable, folder: Path, workers: int) -> None:
        """Add to a batch the parts of the models that it lacks."""
        for model in self.models:
            if model not in batch.derived:
                part = encoder_of(self.parts, model, self.options).encode(table, workers)
                batch.derived[model] = write_part(folder, model.name, part, model.file.name)

    def write(self, items: list[Extraction], first_key: int, folder: Path, workers: int) -> Batch:
        """Write the extractions' parts into `folder`, giving their images keys from `first_key`."""
        for item in items:
            if item.problem and item.problem.transient:
                item.pages = []  # keep what the index has until the whole file reads
        unused = count(first_key)
        emptied = [
            replace(item, pages=[], keys={page.locator: page.key or next(unused) for page in item.pages})
            for item in items
        ]
        batch, images = Batch(emptied), [(item, page) for item in items for page in item.pages]
        if not images:
            return batch
        arrays = FeatureTable.join([page.features for _, page in images])
        arrays["keys"] = np.array([key for item in emptied for key in item.keys.values()], np.int64)
        arrays["hashes"] = np.array([short_hash(item.digest) for item, _ in images], np.uint64)
        previews = PREVIEWS.parts_of((page.preview for _, page in images), arrays)
        for name, part in chain(previews, THUMBNAILS.parts_of((page.thumbnail for _, page in images), arrays)):
            batch.own[name] = write_part(folder, name, part)
        self.encode(batch, FeatureTable(arrays), folder, workers)
        for model in self.embedded:
            part = embedding_part(model.name, [page.embeddings[model.name] for _, page in images])
            batch.derived[model] = write_part(folder, model.name, part, model.file.name)
        if not self.options.keep_descriptors:
            descriptors = arrays.pop("descriptors")
            if self.hold_descriptors:
                batch.own[DESCRIPTORS] = write_part(folder, DESCRIPTORS, {"descriptors": descriptors})
        batch.own[FEATURES] = write_part(folder, FEATURES, arrays)
        return batch
