"""Turning a batch of extractions into the files of a segment, on this machine or on a cluster's worker."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from cbir.engine.sources import Extraction
from cbir.features import Extractor, FeatureTable
from cbir.features.embedding import load_embedder
from cbir.features.table import join_previews
from cbir.options import BuildOptions
from cbir.ranking import ENCODERS, Encoder
from cbir.ranking.embeddings import embedding_part
from cbir.store import DESCRIPTORS, FEATURES, Model
from cbir.store.parts import PartFile, read_part, write_part


@dataclass(frozen=True)
class Recipe:
    """All that is needed to write a segment without reading the catalogue."""

    parts: Path  # the folder that holds the models
    options: BuildOptions
    models: tuple[Model, ...]  # to encode with
    hold_descriptors: bool  # in a part of their own, until a vocabulary that is still to come has used them
    embedder: tuple[str, str, Model] | None  # its name, its revision, and its record in the catalogue


@dataclass
class Batch:
    """Written, but not yet committed. The extractions keep only their pages' numbers."""

    items: list[Extraction]
    first_key: int
    own: dict[str, PartFile] = field(default_factory=dict)  # the parts that no model made
    derived: list[tuple[Model, PartFile]] = field(default_factory=list)


@lru_cache(4)
def encoder_of(parts: Path, model: Model, options: BuildOptions) -> Encoder:
    return ENCODERS[model.name](read_part(parts, model.file, thorough=True), Extractor(options).descriptor)


def write_batch(recipe: Recipe, items: list[Extraction], first_key: int, folder: Path, workers: int) -> Batch:
    for item in items:
        if item.problem and item.problem.passing:
            item.pages = []  # keep what the index has until the whole file reads
    images = [(item, page) for item in items for page in item.pages]
    batch = Batch(
        [replace(item, pages=[], page_numbers=[page.number for page in item.pages]) for item in items], first_key
    )
    if not images:
        return batch
    arrays = FeatureTable.join([page.features for _, page in images])
    arrays["keys"] = np.arange(first_key, first_key + len(images))
    arrays["hashes"] = np.array([int.from_bytes((item.digest or b"")[:8]) for item, _ in images], np.uint64)
    arrays |= join_previews([page.preview for _, page in images])
    for model in recipe.models:
        part = encoder_of(recipe.parts, model, recipe.options).encode(FeatureTable(arrays), workers)
        batch.derived.append((model, write_part(folder, model.name, part, model.file.name)))
    if recipe.embedder:
        name, revision, model = recipe.embedder
        inputs = [page.embedding_input for _, page in images if page.embedding_input is not None]
        part = embedding_part(load_embedder(name, revision).embed(inputs))
        batch.derived.append((model, write_part(folder, model.name, part, model.file.name)))
    if not recipe.options.keep_descriptors:
        descriptors = arrays.pop("descriptors")
        if recipe.hold_descriptors:
            batch.own[DESCRIPTORS] = write_part(folder, DESCRIPTORS, {"descriptors": descriptors})
    batch.own[FEATURES] = write_part(folder, FEATURES, arrays)
    return batch
