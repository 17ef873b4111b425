"""Ways of packing metadata that several formats share."""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from PIL import ExifTags, Image

from cbir.images.readers import Box

IPTC_RESOURCE = 1028  # the number of the Photoshop resource that holds IPTC
MAX_METADATA_BYTES = 32 * 2**20  # of one colour profile or packet, unpacked
_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_FIRST_EXTENSION = 94  # bytes into a table of sample descriptions, at which the boxes of its first video entry start
_TAGS = {
    ExifTags.Base[name].value: name
    for name in (
        *("DateTimeOriginal", "DateTimeDigitized", "SubsecTimeOriginal", "DateTime", "Make", "Model", "Software"),
        *("ExposureTime", "FNumber", "ISOSpeedRatings", "ExifImageWidth", "ExifImageHeight", "Orientation"),
    )
}
_XMP_START = re.compile(rb"<(x:x[ma]pmeta|rdf:RDF)\b")


def read_exactly(file: BinaryIO, length: int) -> bytes:
    if len(content := file.read(length)) < length:
        raise ValueError("the file is truncated")
    return content


def boxes(file: BinaryIO, start: int = 0, end: int | None = None) -> Iterator[tuple[bytes, int]]:
    """Yield the type and length of each ISO box, as in MP4 and JPEG XL, with `file` at its content."""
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


def find_boxes(file: BinaryIO, path: Sequence[bytes], start: int = 0, end: int | None = None) -> Iterator[range]:
    """Yield where the content of each box with this path of types lies, with `file` at its start."""
    for kind, length in boxes(file, start, end):
        if kind == path[0]:
            content = range(file.tell(), file.tell() + length)
            yield from find_boxes(file, path[1:], content.start, content.stop) if path[1:] else [content]


def mp4_xmp(file: BinaryIO) -> bytes:
    """Return the XMP of an MP4 or QuickTime file, which keep it in different boxes."""
    for path, prefix in (([b"uuid"], _XMP_UUID), ([b"moov", b"udta", b"XMP_"], b"")):
        for content in find_boxes(file, path):
            if file.read(len(prefix)) == prefix:
                return file.read(min(len(content[len(prefix) :]), MAX_METADATA_BYTES))
    return b""


def clean_aperture(file: BinaryIO, track_id: int, size: tuple[int, int]) -> Box | None:
    """Return the part of an MP4 or QuickTime track's frames that players show, if the file states one for this size."""
    for track in find_boxes(file, [b"moov", b"trak"]):
        header = next((file.read(24) for _ in find_boxes(file, [b"tkhd"], track.start, track.stop)), b"")
        if int.from_bytes(header[20:24] if header[:1] == b"\1" else header[12:16]) != track_id:
            continue
        for table in find_boxes(file, [b"mdia", b"minf", b"stbl", b"stsd"], track.start, track.stop):
            if file.read(_FIRST_EXTENSION)[40:44] != struct.pack(">HH", *size):
                return None
            for _ in find_boxes(file, [b"clap"], table.start + _FIRST_EXTENSION, table.stop):
                with suppress(ZeroDivisionError):
                    fractions = struct.iter_unpack(">ii", file.read(32).ljust(32, b"\0"))
                    width, height, x, y = (above / below for above, below in fractions)  # x and y move the centre
                    box = Box(*map(round, ((size[0] - width) / 2 + x, (size[1] - height) / 2 + y, width, height)))
                    if (
                        0 <= box.left < box.left + box.width <= size[0]
                        and 0 <= box.top < box.top + box.height <= size[1]
                    ):
                        return box
    return None


def photoshop_resources(block: bytes) -> dict[int, bytes]:
    """Split a block of Photoshop's image resources by their numbers."""
    resources, at = {}, 0
    while at + 12 <= len(block):
        number, name_length = struct.unpack_from(">HB", block, at + 4)
        at += 6 + (name_length + 2) // 2 * 2
        length = int.from_bytes(block[at : at + 4])
        resources[number] = block[at + 4 : at + 4 + length]
        at += 4 + length + length % 2
    return resources


def exif_tags(exif: bytes | BinaryIO | Image.Image) -> dict[str, Any]:
    """Read the tags about the capture, by name, from a block of EXIF, a file laid out as TIFF or a Pillow image."""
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
    """Return the longest XMP packet in a file. XMP is plain text so that it can be found in any format."""
    file.seek(0)
    content, longest, at = file.read(), b"", 0
    while (start := _XMP_START.search(content, at)) and (end := content.find(b"</%b>" % start[1], start.end())) > 0:
        at = end + len(start[1]) + 3
        longest = max(longest, content[start.start() : at], key=len)
    return longest
