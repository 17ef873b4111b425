"""Groups of duplicates, as the engine hands them back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cbir.engine.notebooks import Figure, rows_as_html
from cbir.errors import ImageError
from cbir.locators import Locator
from cbir.text import counted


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
    score: float | None = None  # the share of the best's picture that it shows; None in a burst or a scene
    metadata: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def locator(self) -> Locator:
        return Locator(self.page, self.seconds)

    @property
    def description(self) -> str:
        """The relation and reason, as in "best: it is the RAW file" or "mirrored, overlaid (at 10,20,80,12)"."""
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
        """Return a line such as "2 groups of 5 images; deleting 3 redundant files would free 1.2 MB"."""
        from rich.filesize import decimal

        if not self:
            return f"No {'bursts' if bursts else 'duplicates'}" + " among the images that could be compared" * bool(
                self.unread
            )
        found = f"{counted(len(self), 'burst' if bursts else 'group')} of {counted(sum(map(len, self)), 'image')}"
        if not (files := len(self.redundant)):
            return found + "; no file is redundant" * (not bursts)
        return f"{found}; deleting {counted(files, 'redundant file')} would free {decimal(self.freed)}"

    def _repr_html_(self) -> str:
        rows = [[Figure(copy, copy.index, copy.description) for copy in group] for group in self]
        return rows_as_html(rows, self.summary(bool(self) and self[0][0].relation == ("sharpest",)))

    @property
    def notice(self) -> str:
        """A warning about the images that could not be compared, or nothing."""
        cure = "bring them back, or run `cbir index` if they are gone or changed"
        return f"{len(self.unread):,} image(s) could not be compared; {self.unread[0]}; {cure}" if self.unread else ""
