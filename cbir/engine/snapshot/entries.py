"""What is known of one indexed image, or of all under one id, and when it was taken."""

import os
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from cbir.engine.results import Item
from cbir.engine.snapshot.identity import fingerprint
from cbir.errors import ImageError
from cbir.features import Frame
from cbir.images import Excerpt, ImageLike
from cbir.images.capture import capture_time
from cbir.images.formats import reading
from cbir.locators import Locator
from cbir.store import Catalogue, Record, Stamp
from cbir.urls import is_url

_MIN_SERVED_SIDE = 1024


@dataclass(frozen=True)
class Entry:
    """One indexed image: a photo, a page or a frame of a video."""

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
        """The sort key that decides ties."""
        return self.id, self.locator.order

    def in_its_file(self, side: int | None = None) -> Excerpt:
        """Return the image as an excerpt of its file. Raises `ImageError` if that is out of reach or has changed.

        An item of a source is fetched only when it is read, and may raise then. An image service is asked for no more
        than `side` needs.
        """
        if self.record.origin:
            return Excerpt(item_file(self.record, side), self.locator)
        if self.record.path is None:
            raise ImageError(self.id, "it was added without a file")
        if not os.path.isfile(self.record.path):
            raise ImageError(self.id, "the file is out of reach", transient=True)
        with reading(path := self.record.path):
            if Stamp.of(os.stat(path)) != self.record.stamp and fingerprint(path)[1] != self.record.digest:
                raise ImageError(self.id, "the file has changed since it was indexed", transient=True)
        return Excerpt(path, self.locator)


def item_file(record: Record, side: int | None = None) -> Any:
    """Return a source's item as an open file, or raise `ImageError` if its archive is missing."""
    from cbir.sources.opening import ItemFile
    from cbir.sources.protocols import Kind

    assert record.origin
    location, kind, address, _ = record.origin
    if kind != Kind.IIIF and location and not is_url(location) and not os.path.isfile(location):
        raise ImageError(record.label, "its archive is out of reach", transient=True)
    # Few sizes are asked for, so that both the server's cache and ours serve again.
    side = max(_MIN_SERVED_SIDE, 1 << (side - 1).bit_length()) if side and kind == Kind.IIIF else None
    return ItemFile(record.label, kind, location, address or "", record.digest, side)


def item_of(catalogue: Catalogue, record: Record) -> Item:
    path, keys = Path(record.path) if record.path else None, tuple(sorted(catalogue.keys_of(record).values()))
    return Item(record.label, path, as_time(taken_of(record)), catalogue.metadata_of(record), keys)


def read_taken(image: ImageLike) -> str | None:
    """Return a picture's capture time as ISO text: empty if it has none, and None if it cannot be read just now."""
    try:
        taken = capture_time(image)
    except ImageError as error:
        return None if error.transient else ""
    return taken.isoformat() if taken else ""


def taken_of(record: Record) -> str | None:
    """Return a record's capture time. If no update has recorded it yet, it is read from the file."""
    if record.taken is None and record.path and os.path.isfile(record.path):
        return read_taken(record.path)
    return record.taken


def as_time(taken: str | None) -> datetime | None:
    return datetime.fromisoformat(taken) if taken else None
