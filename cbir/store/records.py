"""What the catalogue records, as plain values."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cbir.declarations import Declaration
from cbir.store.parts import PartFile

FEATURES = "features"  # the one part that no model makes and nothing else can replace
DESCRIPTORS = "descriptors"  # held for a while by an index that does not keep them


class Stamp(NamedTuple):
    """Shows, without reading a file, that it may have changed. Tools can keep `modified`, but not `changed`."""

    size: int = 0
    modified: int = 0
    changed: int = 0

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        # Windows gives the time of creation, which a file even takes over with a name; its file id tells them apart.
        changed = status.st_ctime_ns ^ (status.st_ino if os.name == "nt" else 0)
        return cls(status.st_size, status.st_mtime_ns % 2**63, changed % 2**63)


class Origin(NamedTuple):
    """Where a record comes from, if that is a source such as an archive, a bucket or a manifest."""

    source: str  # the location of the source or local folder that lists it; empty if the user named it
    kind: str  # of the source that reads it
    address: str | None  # by which that finds it; None if the record is itself a source
    version: str  # as last listed; empty if unknown


class Record(NamedTuple):
    """A file, an image that was given under an id of its own, a source, or an item in one."""

    id: int
    path: str | None
    name: str | None  # the id that the user gave, or the location of a source or its item
    stamp: Stamp
    digest: bytes | None
    removed: bool  # by the user, so it stays out
    problem: str | None  # why it, or one of its pages, was skipped
    retry: bool  # the next update reads it again, as its problem is transient or an earlier cbir read it
    absent: bool  # it was not there at the last look, and was kept as its drive may be unplugged
    taken: str | None  # the capture time as ISO text; empty if it has none, and None if it has not been read
    gone: bool  # its file has left the index, and `path` is where it was; it is kept if it is removed or annotated
    phash: bytes | None  # the perceptual hash of a file's first picture; empty if it has none, and None if unknown
    origin: Origin | None = None

    @property
    def is_given(self) -> bool:
        """Whether the user gave it under an id, so that the index keeps a preview of it."""
        return self.name is not None and self.origin is None

    @property
    def is_source(self) -> bool:
        return self.origin is not None and self.origin.address is None

    @property
    def label(self) -> str:
        return (self.path or "") if self.name is None else self.name


@dataclass(frozen=True)
class Model:
    """What makes the part of this name for any segment."""

    name: str
    file: PartFile
    declared: Declaration
    images: int = field(default=0, compare=False)  # how many it was trained on, or has been found to suit
    last_key: int = field(default=0, compare=False)  # images with a higher key came later
    follows: str = ""  # the file of the model whose part it reads
    full: bool = field(default=False, compare=False)  # more images of the same kind would not improve it


@dataclass(frozen=True)
class Segment:
    """Images whose arrays were written together. Its files never change, so a deleted row only gets a tombstone."""

    id: int
    size: int
    dead: list[int]  # rows with a tombstone
    parts: dict[tuple[str, str], PartFile]  # by name and model file
    erased: int  # how many of the dead rows are known to have no picture left
    purge: bool  # the user has removed some, so the next update rewrites it

    @property
    def live(self) -> int:
        return self.size - len(self.dead)

    @property
    def features(self) -> PartFile:
        return self.parts[FEATURES, ""]

    @property
    def held(self) -> PartFile | None:
        return self.parts.get((DESCRIPTORS, ""))

    def part(self, model: Model) -> PartFile | None:
        return self.parts.get((model.name, model.file.name))

    def alive(self) -> np.ndarray:
        mask = np.ones(self.size, bool)
        mask[self.dead] = False
        return mask


@dataclass(frozen=True)
class State:
    """One commit, without its records."""

    generation: str
    segments: list[Segment]
    models: dict[str, Model]  # in use
    staged: dict[str, Model]  # trained, and waiting for their parts
    last_key: int  # the highest ever given to an image; keys are never used twice
    options: dict[str, Any]  # that the index is built with
    exclude: list[str]
    embedders: dict[str, dict[str, Any]]  # each learned `model`, with its `revision` and `dimension`, by its part
    tagging: dict[str, Any] | None  # how keywords are learned from the tags
    thumbnails_due: bool  # some files may lack theirs

    @property
    def live(self) -> int:
        return sum(segment.live for segment in self.segments)

    @property
    def embedder(self) -> dict[str, Any] | None:
        """The embedder of a semantic index."""
        return self.embedders.get("embeddings")

    @property
    def every_model(self) -> list[Model]:
        return [*self.models.values(), *self.staged.values()]

    def files(self) -> Iterator[PartFile]:
        yield from (model.file for model in self.every_model)
        for segment in self.segments:
            yield from segment.parts.values()
