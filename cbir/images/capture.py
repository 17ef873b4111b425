"""When a picture was taken, by its camera's clock."""

import re
from contextlib import suppress
from datetime import datetime

from cbir.images.decode import ImageLike, read_metadata
from cbir.images.readers import Metadata

_TIME = re.compile(r"\s*(\d{4})[:/-](\d\d)[:/-](\d\d)(?:[ T](\d\d):(\d\d)(?::(\d\d))?)?")
# Each as an attribute or as an element.
_IN_XMP = [
    re.compile(rb"%b(?:\s*=\s*[\"']|>)([^\"'<]{10,40})" % name)
    for name in (rb"exif:DateTimeOriginal", rb"photoshop:DateCreated")
]


def capture_time(image: ImageLike) -> datetime | None:
    """From EXIF, or else XMP. It has no time zone, so a photo belongs to the day that it was where it was taken."""
    return time_in(read_metadata(image))


def time_in(metadata: Metadata) -> datetime | None:
    in_xmp = (found[1].decode("latin-1") for pattern in _IN_XMP if (found := pattern.search(metadata.xmp)))
    in_exif = (str(metadata.exif.get(tag)) for tag in ("DateTimeOriginal", "DateTimeDigitized"))
    for text in (*in_exif, *metadata.times, *in_xmp):
        if stated := _TIME.match(text):
            with suppress(ValueError):  # a camera whose clock was never set writes zeros
                year, month, day, hour, minute, second = map(int, stated.groups("0"))
                return datetime(year, month, day, hour, minute, second)
    return None
