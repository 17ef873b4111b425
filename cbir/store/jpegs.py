"""The JPEGs that an index keeps. They lie in small parts of their own, so that erasing one rewrites little.

A preview is the index's own copy of a picture that was given under an id, whose file may go at any time. If it had
no file and is small, that is the picture itself, in any format. A thumbnail shows an entry in a grid. Their files are
never kept open or mapped, so Windows too can delete them at once.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from cbir.store.parts import PartFile, offset_of, read_bytes, read_part
from cbir.store.records import Segment

Arrays: TypeAlias = Mapping[str, np.ndarray]


class JpegParts(NamedTuple):
    """The parts that hold one kind of JPEG."""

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
        """Return the segment's parts of this kind, by their first rows."""
        return {row: file for row in range(0, segment.size, self.rows) if (file := self.file_of(segment, row))}

    def read(self, folder: Path, segment: Segment, row: int) -> bytes:
        """Return one row's JPEG, which is empty if the row has none."""
        own = self.file_of(segment, row)
        file, row = (own, row % self.rows) if own else (segment.features, row)  # format 2 had previews in the features
        offsets = _offsets(folder, file, self)
        return read_bytes(folder, file, *offsets[row : row + 2].tolist()) if len(offsets) else b""

    def holding_deleted(self, folder: Path, segment: Segment) -> dict[PartFile, int]:
        """Return the files that still hold the JPEG of a deleted row, each with its first row."""
        files, deleted = {file: first for first, file in self.files(segment).items()}, ~segment.alive()
        return {
            file: first
            for file, first in (files or {segment.features: 0}).items()
            if (sizes := np.diff(_offsets(folder, file, self)))[deleted[first : first + len(sizes)]].any()
        }

    def jpeg_in(self, arrays: Arrays, row: int) -> bytes:
        return arrays[self.content][slice(*arrays[self.starts][row : row + 2])].tobytes()

    def joined(self, jpegs: Sequence[bytes], features: Arrays, first: int = 0) -> dict[str, np.ndarray]:
        """Return the arrays of one part. They include keys and frames, so that a repair can extract from previews."""
        about = {name: features[name][first : first + self.rows] for name in ("keys", "frames")}
        starts = np.cumsum([0, *map(len, jpegs)], dtype=np.int64)
        return {self.content: np.frombuffer(b"".join(jpegs), np.uint8), self.starts: starts, **about}

    def parts_of(self, jpegs: Iterator[bytes], features: Arrays) -> Iterator[tuple[str, Arrays]]:
        """Yield the named parts for a segment with these `features`, from one JPEG or empty bytes for each row."""
        for first in range(0, len(features["keys"]), self.rows):
            if any(some := [next(jpegs) for _ in features["keys"][first : first + self.rows]]):
                yield self.part_name(first), self.joined(some, features, first)


PREVIEWS, THUMBNAILS = JPEG_PARTS = JpegParts("preview", 128), JpegParts("thumbnail", 1024)


@lru_cache(8192)  # a part never changes
def _offsets(folder: Path, file: PartFile, kind: JpegParts) -> np.ndarray:
    """Return where each JPEG starts in the file and where the last ends, or nothing if it has none of this kind."""
    arrays = read_part(folder, file)
    return arrays[kind.starts] + offset_of(arrays[kind.content]) if kind.starts in arrays else np.empty(0, np.int64)
