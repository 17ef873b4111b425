"""One indexed image."""

import os
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from cbir.engine.snapshot.dates import as_time, taken_of
from cbir.engine.snapshot.identity import fingerprint
from cbir.errors import ImageError
from cbir.features import Frame
from cbir.images import Excerpt
from cbir.images.formats import reading
from cbir.locators import Locator
from cbir.store import Record, Stamp


@dataclass(frozen=True)
class Entry:
    position: int  # its row in one snapshot, counted across the segments
    key: int  # its number in the index, for as long as it is there
    record: Record  # of its file
    locator: Locator  # where in that file it is
    frame: Frame
    metadata: dict[str, Any] = field(compare=False)  # of its record

    @property
    def id(self) -> str:
        return self.record.label

    @property
    def path(self) -> Path | None:
        return Path(self.record.path) if self.record.path else None

    @property
    def page(self) -> int | None:
        return self.locator.page

    @property
    def seconds(self) -> float | None:
        return self.locator.seconds

    @property
    def taken(self) -> datetime | None:
        return as_time(taken_of(self.record))

    @property
    def size(self) -> tuple[int, int]:
        return self.frame.source_width, self.frame.source_height

    @property
    def order(self) -> tuple[str, float]:
        """Decides ties."""
        return self.id, self.locator.order

    def in_its_file(self) -> Excerpt:
        """Raises `ImageError` if the file is out of reach or is no longer the one that was indexed."""
        if self.record.path is None:
            raise ImageError(self.id, "it was added without a file")
        if not os.path.isfile(self.record.path):
            raise ImageError(self.id, "the file is out of reach", passing=True)
        with reading(path := self.record.path):
            if Stamp.of(os.stat(path)) != self.record.stamp and fingerprint(path)[1] != self.record.digest:
                raise ImageError(self.id, "the file has changed since it was indexed", passing=True)
        return Excerpt(path, self.locator)
