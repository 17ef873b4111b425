"""Capture times, as the catalogue keeps them: ISO text, which is empty if the picture has none."""

import os
from datetime import datetime

from cbir.errors import ImageError
from cbir.images import ImageLike
from cbir.images.capture import capture_time
from cbir.store import Record


def read_taken(image: ImageLike) -> str | None:
    """None if it cannot be read just now."""
    try:
        taken = capture_time(image)
    except ImageError as error:
        return None if error.passing else ""
    return taken.isoformat() if taken else ""


def taken_of(record: Record) -> str | None:
    """An earlier cbir did not record it. Until an update does, the file is asked."""
    if record.taken is None and record.path and os.path.isfile(record.path):
        return read_taken(record.path)
    return record.taken


def as_time(taken: str | None) -> datetime | None:
    return datetime.fromisoformat(taken) if taken else None
