"""Ways of packing metadata that several formats share."""

import io
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

from PIL import ExifTags, Image

IPTC_RESOURCE = 1028  # among Photoshop's
_TAGS = {
    ExifTags.Base[name].value: name
    for name in (
        *("DateTimeOriginal", "DateTimeDigitized", "SubsecTimeOriginal", "DateTime", "Make", "Model", "Software"),
        *("ExposureTime", "FNumber", "ISOSpeedRatings", "ExifImageWidth", "ExifImageHeight", "Orientation"),
    )
}
_XMP_START = re.compile(rb"<(x:x[ma]pmeta|rdf:RDF)\b")


def boxes(file: BinaryIO, start: int = 0, end: int | None = None) -> Iterator[tuple[bytes, int]]:
    """The type and length of each ISO box, as in JPEG 2000 and JPEG XL, with `file` at its content."""
    end = file.seek(0, io.SEEK_END) if end is None else end
    while start + 8 <= end:
        file.seek(start)
        length, kind = struct.unpack(">I4s", file.read(8))
        length = int.from_bytes(file.read(8)) if length == 1 else length or end - start
        following = min(start + length, end)
        if following < file.tell():
            return
        yield kind, following - file.tell()
        start = following


def photoshop_resources(block: bytes) -> dict[int, bytes]:
    resources, at = {}, 0
    while at + 12 <= len(block):
        number, name_length = struct.unpack_from(">HB", block, at + 4)
        at += 6 + (name_length + 2) // 2 * 2
        length = int.from_bytes(block[at : at + 4])
        resources[number] = block[at + 4 : at + 4 + length]
        at += 4 + length + length % 2
    return resources


def exif_tags(exif: bytes | BinaryIO | Image.Image) -> dict[str, Any]:
    """Those that tell of the capture, by name, from a block of EXIF, a file laid out as TIFF or a Pillow image."""
    try:
        tags = exif.getexif() if isinstance(exif, Image.Image) else Image.Exif()
        if isinstance(exif, bytes):
            tags.load(exif)
        elif not isinstance(exif, Image.Image):
            exif.seek(0)
            tags.load_from_fp(exif)
        places = tags, tags.get_ifd(ExifTags.IFD.Exif)  # TIFF/EP has them all among the main tags
        return {name: place[tag] for place in places for tag, name in _TAGS.items() if tag in place}
    except Exception:  # broken metadata does not spoil a picture
        return {}


def scanned_xmp(file: BinaryIO) -> bytes:
    """The longest packet in the file. XMP is plain text so that it can be found without knowing the format."""
    file.seek(0)
    content, longest, at = file.read(), b"", 0
    while (start := _XMP_START.search(content, at)) and (end := content.find(b"</%b>" % start[1], start.end())) > 0:
        at = end + len(start[1]) + 3
        longest = max(longest, content[start.start() : at], key=len)
    return longest
