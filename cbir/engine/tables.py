"""A segment's features, with descriptors that are stored or, failing that, taken from the photos again."""

import tempfile
from collections.abc import Sequence

import numpy as np

from cbir.engine.pictures import reachable_path, unchanged_path
from cbir.features import Extractor, FeatureTable
from cbir.parallel import stream
from cbir.ranking import Collection
from cbir.store import Segment, Store
from cbir.store.files import Record

Original = tuple[int, Record, int | None]  # a row, with its file and page


def read_table(store: Store, segment: Segment, thorough: bool = False) -> FeatureTable:
    held = store.read(segment.held, thorough) if segment.held else {}
    return FeatureTable(store.read(segment.features, thorough) | held)


def collection_of(tables: Sequence[FeatureTable], alive: Sequence[np.ndarray], extractor: Extractor) -> Collection:
    """The live images by content hash, so that training does not depend on names or on the order of arrival."""
    images = [(table, row) for table, live in zip(tables, alive, strict=True) for row in np.flatnonzero(live).tolist()]
    hashes = np.concatenate([table.arrays["hashes"][live] for table, live in zip(tables, alive, strict=True)])
    return Collection([images[at] for at in np.argsort(hashes, kind="stable")], extractor.descriptor, extractor.options)


def originals(store: Store, table: FeatureTable) -> list[Original]:
    """Of the rows that have not been removed."""
    with store.files() as files:
        return [(row, *image) for row, key in enumerate(table.arrays["keys"].tolist()) if (image := files.image(key))]


def with_descriptors(
    store: Store, tables: Sequence[FeatureTable], extractor: Extractor, workers: int
) -> tuple[list[FeatureTable], int]:
    """The tables, complete, and the number of images read for that. Raises `ImageError` if one cannot be."""
    lacking = {at: originals(store, table) for at, table in enumerate(tables) if not table.has_descriptors}
    for images in lacking.values():  # before any slow work
        for _, record, _ in images:
            reachable_path(record)
    complete = [
        _described(table, lacking[at], extractor, workers) if at in lacking else table
        for at, table in enumerate(tables)
    ]
    return complete, sum(map(len, lacking.values()))


def _described(table: FeatureTable, images: Sequence[Original], extractor: Extractor, workers: int) -> FeatureTable:
    def describe(image: Original) -> np.ndarray:
        row, record, page = image
        picture = extractor.read(unchanged_path(record), page=page)
        return extractor.describe_again(picture, table.frame(row), table.keypoints(row))

    shape = max(1, int(table.starts[-1])), extractor.descriptor.dimension
    with tempfile.TemporaryFile() as scratch:  # a collection's descriptors may not fit in memory
        for (row, _, _), found in zip(images, stream(describe, images, workers), strict=True):
            scratch.seek(table.starts[row] * found.itemsize * shape[1])
            scratch.write(found.tobytes())
        scratch.truncate(shape[0] * shape[1] * np.dtype(extractor.descriptor.dtype).itemsize)
        descriptors = np.asarray(np.memmap(scratch, extractor.descriptor.dtype, "r", shape=shape))
    return FeatureTable({**table.arrays, "descriptors": descriptors})
