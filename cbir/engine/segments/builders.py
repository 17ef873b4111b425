"""How a part comes about when it is first used, by what it reads."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from cbir.declarations import Declaration, Reads
from cbir.engine.snapshot import Entry, Snapshot
from cbir.engine.snapshot.descriptors import collection_of, with_descriptors
from cbir.engine.snapshot.pictures import as_seen, from_jpeg
from cbir.errors import ImageError, InputError
from cbir.features import FeatureTable
from cbir.features.global_descriptors import PICTURE_SIDE
from cbir.parallel import in_batches, worker_count
from cbir.ranking import ENCODERS, Arrays, Collection
from cbir.ranking.protocols import TaggedImages
from cbir.store.jpegs import THUMBNAILS

_MIN_FILES_FOR_NOTICE = 1000  # fewer are read too quickly to mention

_log = logging.getLogger("cbir")


class PartBuilder:
    """Makes the part of an encoder in `ENCODERS`. `basis` gives another part, and where that is incomplete."""

    follows = ""

    def __init__(self, snapshot: Snapshot, name: str, basis: Callable[[str], tuple[list[Arrays], set[int]]]) -> None:
        self._snapshot, self._name, self._basis, self._workers = snapshot, name, basis, worker_count(None)
        self.declared: Declaration = ENCODERS[name].declared
        self.incomplete: set[int] = set()  # segments with an image that may read later, so they are not kept
        self._described: dict[int, FeatureTable] = {}

    def fit(self) -> Arrays:
        """Train the part's model on whatever the part reads."""
        snapshot = self._snapshot
        collection: Any
        if self.declared.reads is Reads.TAGS:
            with snapshot.store.reading() as catalogue:
                tags = catalogue.tags()
            collection = tagged_images(snapshot, tags, snapshot.state.tagging or {}, lambda name: self._basis(name)[0])
        elif self.declared.reads is Reads.DESCRIPTORS:
            collection = collection_of(snapshot, self._tables(snapshot.segments))
        else:
            collection = Collection([], snapshot.extractor.descriptor, snapshot.options)
        return ENCODERS[self._name].fit(collection, self._workers)

    def encoder(self, model: Arrays) -> Any:
        return ENCODERS[self._name](model, self._snapshot.extractor.descriptor)

    def encode(self, encoder: Any, segments: list[int]) -> list[Arrays]:
        """Return the part of each of these segments."""
        match self.declared.reads:
            case Reads.DESCRIPTORS:
                return [encoder.encode(table, self._workers) for table in self._tables(segments).values()]
            case Reads.EMBEDDER:  # empty rows, for an update to fill in
                return [encoder.encode(self._snapshot.table(segment), self._workers) for segment in segments]
            case Reads.PICTURES:
                if (count := sum(len(self._snapshot.alive[segment]) for segment in segments)) >= _MIN_FILES_FOR_NOTICE:
                    _log.warning("reading %d pictures for %s; this is done once", count, self._name)
                return [self._from_pictures(encoder, segment) for segment in segments]
            case Reads.PART | Reads.TAGS:
                parts, self.incomplete = self._basis(encoder.basis)
                return [encoder.encode(parts[segment], self._workers) for segment in segments]

    def _tables(self, segments: Iterable[int]) -> dict[int, FeatureTable]:
        self._described |= described(self._snapshot, [at for at in segments if at not in self._described])
        return {segment: self._described[segment] for segment in segments}

    def _from_pictures(self, encoder: Any, segment: int) -> Arrays:
        snapshot = self._snapshot
        vectors = encoder.encode(snapshot.table(segment), self._workers)["vectors"]

        def describe(image: tuple[int, Entry]) -> ImageError | None:
            row, entry = image
            try:
                small = from_jpeg(snapshot.jpeg(THUMBNAILS, entry.position)) if encoder.coarse else None
                rgb = snapshot.picture(entry, PICTURE_SIDE).pixels if small is None else small
            except ImageError as error:
                return ImageError(error.name, error.cause, error.transient)
            vectors[row] = encoder.describe(as_seen(rgb, entry.frame.flipped, encoder.by_colour, snapshot.options))
            return None

        if errors := list(
            filter(None, in_batches(describe, list(snapshot.entries_in(segment).items()), self._workers))
        ):
            self.incomplete |= {segment for error in errors if error.transient}
            _log.warning("%d image(s) are left out of %s; %s", len(errors), self._name, errors[0])
        return {"vectors": vectors}


class StructureBuilder(PartBuilder):
    """Makes what a ranker builds on one of its parts. It has no model of its own."""

    declared = Declaration(Reads.PART, outgrown=True, merges=False)

    def __init__(self, build: Callable[[int], Arrays], follows: str, incomplete: set[int]) -> None:
        self._build, self.follows, self.incomplete = build, follows, incomplete

    def fit(self) -> Arrays:
        return {}

    def encoder(self, model: Arrays) -> None:
        return None

    def encode(self, encoder: None, segments: list[int]) -> list[Arrays]:
        return list(map(self._build, segments))


def tagged_images(
    snapshot: Snapshot, tags: Mapping[int, set[str]], how: Mapping[str, Any], parts: Callable[[str], list[Arrays]]
) -> TaggedImages:
    """Collect the tagged images by content hash, so that training does not depend on the order of tagging."""
    hashes = snapshot.column("hashes", np.empty(0, np.uint64))
    entries = sorted(
        (entry for entry in snapshot.entries().values() if entry.record.id in tags),
        key=lambda entry: hashes[entry.position],
    )
    positions = [entry.position for entry in entries]

    def vectors(name: str) -> np.ndarray:
        return np.concatenate([part["vectors"] for part in parts(name)])[positions]

    return TaggedImages([tags[entry.record.id] for entry in entries], hashes[positions], vectors, how)


def described(snapshot: Snapshot, segments: list[int]) -> dict[int, FeatureTable]:
    """Return the segments' tables with descriptors, extracting those again if the index stores none."""
    if lacking := sum(len(table) for table in map(snapshot.table, segments) if not table.has_descriptors):
        _log.warning("extracting %d image(s) again for this method, as the index stores no descriptors", lacking)
    try:
        return with_descriptors(snapshot, segments, worker_count(None))[0]
    except ImageError as error:
        cure = "bring them back, or run `cbir index` if they are gone"
        raise InputError(
            f"this index stores no descriptors, so the method needs its photos: {error}; {cure}"
        ) from error
