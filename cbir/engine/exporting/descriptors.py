"""The local and global descriptors of an image as it is. The index may hold those of its mirror image instead."""

import numpy as np

from cbir.declarations import Reads
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry, Snapshot
from cbir.engine.snapshot.pictures import as_seen
from cbir.errors import InputError
from cbir.features.global_descriptors import PICTURE_SIDE
from cbir.features.table import locate
from cbir.ranking import ENCODERS, RANKERS
from cbir.ranking.vectors import VectorRanker, unit


def descriptors_of(snapshot: Snapshot, entry: Entry, mirrored: bool) -> np.ndarray:
    """Return the descriptors of the stored keypoints, or their mirror images. The photo is read only if it must be."""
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
        self.method = method
        self._encoder, self._parts = parts.encoder(ranker.needs), parts.parts(ranker.needs)

    def of(self, entry: Entry) -> np.ndarray | None:
        """Return the image's vector, or None if it is blank or could not be read."""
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
        """Say whether the vector is the mirror image's. An embedding may be, as it barely differs and is costly."""
        return bool(entry.frame.flipped) and self._reads not in (Reads.DESCRIPTORS, Reads.PICTURES)

    def normalised(self, entry: Entry) -> np.ndarray:
        """Return the vector at length 1, or zeros. A histogram's root is taken, which gives the Hellinger kernel."""
        if (vector := self.of(entry)) is None:
            return np.zeros_like(self._parts[0]["vectors"][0])
        return unit(np.sqrt(vector) if self._reads is Reads.PICTURES else vector).astype(np.float32)
