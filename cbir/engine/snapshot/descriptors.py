"""A segment's features, with descriptors that are stored or, failing that, taken from the photos again."""

import tempfile
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from cbir.engine.snapshot import Snapshot
from cbir.features import Extractor, FeatureTable
from cbir.images import Picture
from cbir.parallel import stream
from cbir.ranking import Collection


def collection_of(snapshot: Snapshot, tables: Mapping[int, FeatureTable]) -> Collection:
    """Return the live images by content hash, so that training does not depend on names or on the order of arrival."""
    images = [(tables[at], row) for at, live in enumerate(snapshot.alive) for row in np.flatnonzero(live).tolist()]
    order = np.argsort(snapshot.column("hashes", np.empty(0, np.uint64))[snapshot.live], kind="stable")
    return Collection([images[at] for at in order], snapshot.extractor.descriptor, snapshot.options)


def readers_of(snapshot: Snapshot, segments: Iterable[int]) -> dict[int, dict[int, Callable[[], Picture]]]:
    """Return a function that reads each row's picture, for the segments that have no descriptors.

    It raises `ImageError` if a picture is out of reach.
    """
    return {
        segment: {row: snapshot.original(entry) for row, entry in snapshot.entries_in(segment).items()}
        for segment in segments
        if not snapshot.table(segment).has_descriptors
    }


def with_descriptors(snapshot: Snapshot, segments: Iterable[int], workers: int) -> tuple[dict[int, FeatureTable], int]:
    """Return the segments' tables with descriptors, and the number of images that were read for that.

    It raises `ImageError` if one cannot be read.
    """
    tables = {segment: snapshot.table(segment, thorough=True) for segment in segments}
    lacking = readers_of(snapshot, tables)  # before any slow work
    tables |= {at: _described(tables[at], readers, snapshot.extractor, workers) for at, readers in lacking.items()}
    return tables, sum(map(len, lacking.values()))


def _described(
    table: FeatureTable, readers: Mapping[int, Callable[[], Picture]], extractor: Extractor, workers: int
) -> FeatureTable:
    def describe(row: int) -> np.ndarray:
        return extractor.describe_again(readers[row](), table.frame(row), table.keypoints(row))

    shape = max(1, int(table.starts[-1])), extractor.descriptor.dimension
    with tempfile.TemporaryFile() as scratch:  # a collection's descriptors may not fit in memory
        for row, found in zip(readers, stream(describe, readers, workers), strict=True):
            scratch.seek(table.starts[row] * found.itemsize * shape[1])
            scratch.write(found.tobytes())
        scratch.truncate(shape[0] * shape[1] * np.dtype(extractor.descriptor.dtype).itemsize)
        descriptors = np.asarray(np.memmap(scratch, extractor.descriptor.dtype, "r", shape=shape))
    return FeatureTable({**table.arrays, "descriptors": descriptors})
