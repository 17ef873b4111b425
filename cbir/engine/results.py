"""What the engine hands back."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from cbir.locators import Locator
from cbir.options import BuildOptions


@dataclass(frozen=True)
class Place:
    """One occurrence of a motif."""

    id: str
    path: Path | None
    page: int | None
    seconds: float | None
    box: tuple[int, int, int, int]  # x, y, width and height in the upright original, as `region` takes them
    key: int  # its image's number in the index
    metadata: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def locator(self) -> Locator:
        return Locator(self.page, self.seconds)


@dataclass(frozen=True)
class GroupMember:
    """One picture of a group that shows one thing, place or subject."""

    id: str
    path: Path | None
    page: int | None
    seconds: float | None
    key: int  # its number in the index
    metadata: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def locator(self) -> Locator:
        return Locator(self.page, self.seconds)


@dataclass(frozen=True)
class Item:
    """What an index holds under one id."""

    id: str
    path: Path | None
    taken: datetime | None
    metadata: dict[str, Any]
    keys: tuple[int, ...]  # its images' numbers in the index: one for each page or frame


@dataclass(frozen=True)
class MetadataReport:
    """What a table gave."""

    images: int  # counted in files and ids
    columns: list[str]
    unmatched: list[str]  # each row that was left out, with the cause


@dataclass(frozen=True)
class WordsReport:
    """What was learned."""

    images: int
    words: int
    tagger: str  # "translation" or "semantic"
    unmatched: list[str]  # each row or photo that was left out, with the cause


@dataclass(frozen=True, eq=False)
class Regions:
    labels: np.ndarray  # for each pixel of the reduced upright picture, its region or -1
    words: list[list[tuple[str, float]]]  # for each region, with their probabilities


@dataclass(frozen=True)
class Skipped:
    """A file or entry that could not be read."""

    id: str
    path: Path | None
    reason: str


@dataclass(frozen=True)
class Orphan:
    """The metadata and tags of a file that has gone or is excluded. The file gets them back if it returns."""

    path: Path | str  # where it was; the id, for an item of a source
    metadata: dict[str, Any]
    tags: list[str]


@dataclass
class UpdateReport:
    """What one update did, counted in files."""

    added: int = 0
    changed: int = 0
    moved: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    passed_over: dict[str, int] = field(default_factory=dict)  # files that are not images, by extension
    notices: list[str] = field(default_factory=list)  # such as a folder that could not be reached
    archives: int = 0  # of the files that were passed over, those that `archives=True` would read


@dataclass(frozen=True)
class IndexInfo:
    directory: Path
    format_version: int
    images: int
    segments: int
    tombstones: int
    words: int
    bytes: int
    options: BuildOptions
    model: str | None  # of the embeddings, in a semantic index
    model_revision: str | None
    text_model: str | None  # in an index that can be searched by text
    folders: list[Path]
    exclude: list[str]
    skipped: list[Skipped]
    orphans: int  # files that are gone, and whose metadata or tags are kept
    sources: list[str]  # the archives, buckets and manifests that were named


@dataclass
class CheckReport:
    """The result of verifying an index, and of repairing it if that was asked for."""

    damage: list[str] = field(default_factory=list)
    repaired: bool = False
    lost: list[str] = field(default_factory=list)  # ids that a repair could not extract again, and any other loss
    set_aside: list[str] = field(default_factory=list)  # files that it could not account for, and so has kept

    @property
    def ok(self) -> bool:
        return not self.damage or (self.repaired and not self.lost)
