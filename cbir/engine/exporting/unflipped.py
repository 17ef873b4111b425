"""Descriptors and vectors of an image itself. The index has those of its frame, which may be its mirror image."""

import numpy as np

from cbir.declarations import Reads
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry, Snapshot
from cbir.engine.snapshot.pictures import as_seen
from cbir.errors import InputError
from cbir.features.table import locate
from cbir.features.whole import PICTURE_SIDE
from cbir.ranking import ENCODERS, RANKERS
from cbir.ranking.vectors import VectorRanker, unit


def descriptors_of(snapshot: Snapshot, entry: Entry, mirrored: bool) -> np.ndarray:
    """Of its stored keypoints, in its frame or in the mirror image of that. They are read again if they must be."""
    (table, row), extractor = snapshot.row(entry.position), snapshot.extractor
    permutation = extractor.descriptor.mirror_permutation
    if table.has_descriptors and not (mirrored and extractor.describes_twice):
        stored = table[row].descriptors
        return stored[:, permutation] if mirrored and permutation is not None else stored
    return extractor.describe_again(snapshot.original(entry)(), entry.frame, table.keypoints(row), mirrored)


class Vectors:
    """The one vector that a method has for each image."""

    def __init__(self, parts: Parts, method: str) -> None:
        if not issubclass(ranker := RANKERS[method], VectorRanker):
            others = ", ".join(name for name in RANKERS if issubclass(RANKERS[name], VectorRanker))
            raise InputError(f"the method {method} has no single vector for an image; choose from {others}")
        self._snapshot, self._reads = parts.snapshot, ENCODERS[ranker.needs].declared.reads
        self._encoder, self._parts = parts.encoder(ranker.needs), parts.parts(ranker.needs)

    def of(self, entry: Entry) -> np.ndarray | None:
        """None if it has none: it is blank, or could not be read."""
        snapshot, encoder = self._snapshot, self._encoder
        segment, row = locate(snapshot.starts, entry.position)
        if not (stored := self._parts[segment]["vectors"][row]).any():
            return None
        if entry.frame.flipped and self._reads is Reads.DESCRIPTORS:
            return encoder.vector(encoder.space.points(descriptors_of(snapshot, entry, mirrored=True)))
        if entry.frame.flipped and self._reads is Reads.PICTURES:
            rgb = snapshot.picture(entry, PICTURE_SIDE).pixels
            return encoder.describe(as_seen(rgb, False, encoder.by_colour, snapshot.options))
        return stored

    def is_mirrored(self, entry: Entry) -> bool:
        """A learned embedding is given as it is stored: it barely changes in a mirror, and is slow to make again."""
        return bool(entry.frame.flipped) and self._reads not in (Reads.DESCRIPTORS, Reads.PICTURES)

    def for_products(self, entry: Entry) -> np.ndarray:
        """Of length 1, or zeros. A histogram's root is taken, so that the product of two is their Hellinger kernel."""
        if (vector := self.of(entry)) is None:
            return np.zeros_like(self._parts[0]["vectors"][0])
        return unit(np.sqrt(vector) if self._reads is Reads.PICTURES else vector).astype(np.float32)
