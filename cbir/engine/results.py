"""What the engine hands back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from cbir.errors import ImageError
from cbir.locators import Locator
from cbir.options import BuildOptions
from cbir.text import counted


@dataclass(frozen=True)
class Hit:
    """One search result. Coordinates are pixels of the upright originals, from their top-left corner."""

    id: str
    path: Path | None
    score: float
    verified: bool  # the geometry agrees beyond chance
    inliers: int
    mirrored: bool
    transform: np.ndarray | None  # 3x3, from the query to the hit
    outline: np.ndarray | None  # 4x2: the query's or region's top-left corner in the hit, then clockwise in the query
    page: int | None = None  # from 1, in a file of several pages
    outlines: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 2)))  # every occurrence; `outline` is first
    seconds: float | None = None  # from the start, in a video
    likely: bool = False  # probably what was asked for, even if not verified
    example: int = 0  # of several that form the query, the one that it matches best and that `transform` starts from

    @property
    def locator(self) -> Locator:
        return Locator(self.page, self.seconds)

    taken: datetime | None = None  # by the camera's clock
    metadata: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        """The fields as plain values."""
        plain = {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in vars(self).items()}
        return plain | {"path": self.path and str(self.path), "taken": self.taken and self.taken.isoformat()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hit) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash((self.id, self.locator, self.score))


@dataclass(frozen=True)
class Copy:
    """One image of a group of duplicates."""

    id: str
    path: Path | None
    page: int | None
    width: int
    height: int
    bytes: int
    relation: tuple[str, ...]  # to the group's first, such as ("cropped to 60%", "mirrored"); ("best",) for that one
    index: Path  # the folder of the index that holds it, or the plain folder
    key: int  # its number in that index; 0 in a plain folder
    seconds: float | None = None
    reason: str = ""  # why the first is the best; for another, any doubt that it is a copy
    box: tuple[int, ...] | None = None  # x, y, width and height of a caption or the like that only it or the best has
    redundant: bool = False  # a whole file that has nothing which the files that are not redundant lack

    @property
    def locator(self) -> Locator:
        return Locator(self.page, self.seconds)

    @property
    def description(self) -> str:
        """As in "best: it is the RAW file" or "mirrored, overlaid (at 10,20,80,12)"."""
        where = f" (at {','.join(map(str, self.box))})" if self.box else ""
        return ", ".join(self.relation) + where + f": {self.reason}" * bool(self.reason)


class Groups(list[list[Copy]]):
    """A list of groups of duplicates."""

    def __init__(self, groups: Iterable[list[Copy]] = (), unread: Iterable[ImageError] = ()) -> None:
        super().__init__(groups)
        self.unread = list(unread)  # the images that could not be compared

    @property
    def redundant(self) -> dict[Path, int]:
        """The files that can go, with their bytes."""
        return {copy.path: copy.bytes for group in self for copy in group if copy.redundant and copy.path}

    @property
    def freed(self) -> int:
        return sum(self.redundant.values())

    def summary(self, bursts: bool = False) -> str:
        """As in "2 groups of 5 images; deleting 3 redundant files would free 1.2 MB"."""
        from rich.filesize import decimal

        if not self:
            return f"No {'bursts' if bursts else 'duplicates'}" + " among the images that could be compared" * bool(
                self.unread
            )
        found = f"{counted(len(self), 'burst' if bursts else 'group')} of {counted(sum(map(len, self)), 'image')}"
        if not (files := len(self.redundant)):
            return found + "; no file is redundant" * (not bursts)
        return f"{found}; deleting {counted(files, 'redundant file')} would free {decimal(self.freed)}"

    @property
    def notice(self) -> str:
        """Empty if every image was compared."""
        cure = "bring them back, or run `cbir index` if they are gone or changed"
        return f"{len(self.unread):,} image(s) could not be compared; {self.unread[0]}; {cure}" if self.unread else ""


@dataclass(frozen=True)
class Place:
    """One occurrence of a motif."""

    id: str
    path: Path | None
    page: int | None
    seconds: float | None
    box: tuple[int, int, int, int]  # x, y, width and height in the upright original, as `region` takes them
    key: int  # its image's number in the index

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
