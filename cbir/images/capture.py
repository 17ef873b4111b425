"""When a picture was taken, from its own metadata and from the sidecar files beside it."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from cbir.images.decode import ImageLike, file_of, read_metadata
from cbir.images.formats import reading
from cbir.images.readers import Metadata

_TIME = re.compile(r"\s*(\d{4})[:/-](\d\d)[:/-](\d\d)(?:[ T](\d\d):(\d\d)(?::(\d\d))?)?", re.ASCII)
# Each as an attribute or as an element.
_XMP_TIMES = [
    re.compile(rb"%b(?:\s*=\s*[\"']|>)([^\"'<]{10,40})" % name)
    for name in (rb"exif:DateTimeOriginal", rb"photoshop:DateCreated")
]
_TAKEOUT_NAME_LENGTH = 46  # to which Google Takeout cuts a sidecar's name, before ".json"


def capture_time(image: ImageLike) -> datetime | None:
    """Return when a picture was taken, without a time zone, so that it belongs to the day that it was there.

    An XMP sidecar comes first, as editors write corrections there. Google Takeout's comes last, as its time is in UTC.
    """
    embedded = time_in(read_metadata(image))
    if (path := file_of(image)) is None:
        return embedded
    with reading(path):
        corrected = _first_time(text for sidecar in xmp_sidecars(path) for text in _xmp_times(sidecar.read_bytes()))
        return corrected or embedded or _takeout_time(path)


def time_in(metadata: Metadata) -> datetime | None:
    """Return the capture time that a file itself states: in EXIF, or else in XMP, or else in a video's tags."""
    in_exif = (str(metadata.exif.get(tag)) for tag in ("DateTimeOriginal", "DateTimeDigitized"))
    return _first_time([*in_exif, *_xmp_times(metadata.xmp), *metadata.times])


def xmp_sidecars(path: str) -> Iterator[Path]:
    """Yield the XMP files beside a picture: `a.jpg.xmp` before `a.xmp`."""
    names = (f"{stem}.{suffix}" for stem in (path, os.path.splitext(path)[0]) for suffix in ("xmp", "XMP", "Xmp"))
    return map(Path, filter(os.path.isfile, names))


def _xmp_times(packet: bytes) -> list[str]:
    return [found[1].decode("latin-1") for pattern in _XMP_TIMES if (found := pattern.search(packet))]


def _first_time(texts: Iterable[str]) -> datetime | None:
    for stated in filter(None, map(_TIME.match, texts)):
        with suppress(ValueError):  # a camera whose clock was never set writes zeros
            year, month, day, hour, minute, second = map(int, stated.groups("0"))
            return datetime(year, month, day, hour, minute, second)
    return None


def _takeout_time(path: str) -> datetime | None:
    """Read Google Takeout's sidecar. That of `a(1).jpg` is `a.jpg(1).json`, and an edit shares its original's."""
    folder, name = os.path.split(path)
    stem, suffix = os.path.splitext(name)
    renamed = re.fullmatch(r"(.*?)(?:-edited)?(\(\d+\))?", stem, re.DOTALL)
    assert renamed
    for photo, number in dict.fromkeys([(name, ""), (renamed[1] + suffix, renamed[2] or "")]):
        for start in (f"{photo}.supplemental-metadata", photo):
            if os.path.isfile(sidecar := Path(folder, f"{start[:_TAKEOUT_NAME_LENGTH]}{number}.json")):
                # Other programs keep JSON of other shapes under the same name.
                with suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
                    if seconds := int(json.loads(sidecar.read_bytes())["photoTakenTime"]["timestamp"]):
                        return datetime(1970, 1, 1) + timedelta(seconds=seconds)
    return None
