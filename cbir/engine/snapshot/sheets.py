"""The JPEGs that an index keeps. They lie in small parts of their own, so that erasing one rewrites little.

A preview is the index's own copy of a picture that was given under an id, whose file may go at any time. Format 2 had
them in the features. A thumbnail only shows any other entry in a grid.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cbir.features.table import starts_of
from cbir.ranking import Arrays
from cbir.store import Segment
from cbir.store.parts import PartFile


class Sheets(NamedTuple):
    """The parts with one kind of JPEG."""

    kind: str
    rows: int  # of a segment, in each part

    @property
    def content(self) -> str:
        return f"{self.kind}s"

    @property
    def starts(self) -> str:
        return f"{self.kind}_starts"

    def part_name(self, row: int) -> str:
        return f"{self.content}-{row // self.rows}"

    def file_of(self, segment: Segment, row: int) -> PartFile | None:
        return segment.parts.get((self.part_name(row), ""))

    def files(self, segment: Segment) -> dict[int, PartFile]:
        """By their first rows."""
        return {row: file for row in range(0, segment.size, self.rows) if (file := self.file_of(segment, row))}

    def jpeg_in(self, arrays: Mapping[str, np.ndarray], row: int) -> bytes:
        """Empty if it has none."""
        starts = arrays.get(self.starts)
        return b"" if starts is None else arrays[self.content][starts[row] : starts[row + 1]].tobytes()

    def joined(self, jpegs: Sequence[bytes], features: Arrays, first: int = 0) -> Arrays:
        """With its images' keys and frames, a part of previews is enough to extract them again."""
        about = {name: features[name][first : first + self.rows] for name in ("keys", "frames")}
        content, starts = np.frombuffer(b"".join(jpegs), np.uint8), starts_of(list(map(len, jpegs)))
        return {self.content: content, self.starts: starts, **about}

    def parts_of(self, jpegs: Iterator[bytes], features: Arrays) -> Iterator[tuple[str, Arrays]]:
        """The named parts for a segment with these `features`, from one JPEG or none for each row."""
        for first in range(0, len(features["keys"]), self.rows):
            if any(some := [next(jpegs) for _ in features["keys"][first : first + self.rows]]):
                yield self.part_name(first), self.joined(some, features, first)


PREVIEWS, THUMBNAILS = SHEETS = Sheets("preview", 128), Sheets("thumbnail", 1024)
