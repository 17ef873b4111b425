"""Everything that an image file holds besides one opaque 8-bit picture, which is all that a comparison sees.

It works as an allow-list. Only the fields that say how the pixels are stored are passed over. Every other segment,
chunk, tag or trailer is an item, whether it is understood or not, and so is a whole file in any other format.
"""

import hashlib
import io
import mmap
import re
import struct
from collections.abc import Hashable, Iterator
from contextlib import nullcontext
from typing import TypeAlias

import numpy as np
from PIL import Image

Item: TypeAlias = tuple[str, Hashable]  # what it is, in words, and a value that is equal for equal content
_Bytes: TypeAlias = bytes | mmap.mmap

UNREAD, ANIMATION = "data that cannot be compared", "animation"
_DEFAULT_DPI = (0, 1, 72, 96)  # what programs write when nobody has chosen a resolution

_JPEG_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
_JPEG_FRAMES, _JPEG_TABLES = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA), (0xC4, 0xCC, 0xDB, 0xDD)
_JPEG_SCAN, _JPEG_END = 0xDA, 0xD9
_JPEG_NAMES = {0xE1: "XMP", 0xE2: "colour profile or further pictures", 0xED: "IPTC", 0xFE: "comment"}
_CHUNK_NAMES = {b"iccp": "colour profile", b"xmp ": "XMP", b"text": "text", b"ztxt": "text", b"itxt": "text"}
_SRGB_GAMMA = (45455).to_bytes(4)

# TIFF and EXIF tags: sizes, compression, orientation, strips, tiles, palette and the versions of the format.
_LAYOUT_TAGS = {254, 255, 256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 284, 296, 317, 320, 322, 323, 324}
_LAYOUT_TAGS |= {325, 339, 347, 513, 514, 529, 530, 531, 532, 36864, 37121, 40960, 40962, 40963}
_DIRECTORIES = {34665: "EXIF", 34853: "GPS position", 40965: "EXIF interoperability"}
_RESOLUTION_TAGS, _SRGB_TAG = (282, 283), (40961, (1,))
_TAG_TYPES = dict(enumerate(["u1", "S1", "u2", "u4", "2u4", "i1", "S1", "i2", "i4", "2i4", "f4", "f8", "u4"], 1))
_Tags: TypeAlias = dict[int, bytes | tuple[float, ...]]


def unique(name: str) -> Item:
    """Return an item that equals no other, for something that cannot be shown to be in another file."""
    return name, object()


def contents_of(file: str | bytes) -> frozenset[Item]:
    """Return the items in a file, by its path or bytes. One that is damaged has an item that no other file has."""
    items: set[Item] = set()
    try:
        with nullcontext(file) if isinstance(file, bytes) else _mapped(file) as data:
            read = next(read for magic, read in _READERS.items() if re.match(magic, data[:12], re.DOTALL))
            items.update(read(data))
        if read is not _jpeg and _has_transparency(io.BytesIO(file) if isinstance(file, bytes) else file):
            items.add(unique("transparency"))
    except Exception:  # whatever went wrong, nothing is shown about the rest of the file
        items.add(unique(UNREAD))
    return frozenset(items)


def _mapped(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _has_transparency(file: str | io.BytesIO) -> bool:
    with Image.open(file) as image:
        return image.has_transparency_data and np.asarray(image.convert("RGBA").getchannel("A")).min() < 255


def _opaque(name: str, content: bytes) -> Iterator[Item]:
    """Yield an item for bytes that are not looked into, unless they are only padding."""
    if content.strip(b"\0\xff"):
        yield name, hashlib.sha256(content).digest()


def _trailer(data: _Bytes, end: int) -> Iterator[Item]:
    """Yield an item for what follows the picture's end, such as a motion photo's film or a gain map."""
    return _opaque("appended data", data[end:]) if end <= len(data) else iter([unique(UNREAD)])


def _resolution(*dots_per_inch: float) -> Iterator[Item]:
    return (("print resolution", round(dpi)) for dpi in dots_per_inch if round(dpi) not in _DEFAULT_DPI)


def _jpeg(data: _Bytes) -> Iterator[Item]:
    at, marker = 2, 0
    while found := _JPEG_MARKER.search(data, at):
        if marker != _JPEG_SCAN:
            yield from _opaque(UNREAD, data[at : found.start()])
        if (marker := found[0][1]) == _JPEG_END:
            yield from _trailer(data, found.end())
            return
        at = found.end() + max(2, int.from_bytes(data[found.end() : found.end() + 2]))
        body = data[found.end() + 2 : at]
        if marker in _JPEG_FRAMES:
            if body[0] > 8 or body[5] > 3:
                yield unique("bit depth or inks")
        elif marker == 0xE0 and body.startswith(b"JFIF\0") and len(body) == 14:
            unit, *densities = struct.unpack_from(">BHH", body, 7)
            yield from _resolution(*((0, 1, 2.54)[unit] * density for density in densities))
        elif marker == 0xE1 and body.startswith(b"Exif\0\0"):
            yield from _exif(body)
        elif marker not in (*_JPEG_TABLES, _JPEG_SCAN) and (marker, body[:5], len(body)) != (0xEE, b"Adobe", 12):
            yield from _opaque(_JPEG_NAMES.get(marker, UNREAD), bytes([marker]) + body)
    yield unique(UNREAD)


def _png(data: _Bytes) -> Iterator[Item]:
    at, kind = 8, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        body, at = b"" if kind == b"IDAT" else data[at + 8 : at + 8 + length], at + 12 + length
        if kind == b"IHDR":
            if body[8] > 8:
                yield unique("bit depth")
        elif kind == b"pHYs":
            across, down, in_metres = struct.unpack(">II?", body)
            yield from _resolution(0.0254 * across * in_metres, 0.0254 * down * in_metres)
        elif kind not in (b"PLTE", b"IDAT", b"IEND", b"tRNS", b"sRGB") and (kind, body) != (b"gAMA", _SRGB_GAMMA):
            yield from _chunk(kind, body)
    yield from _trailer(data, at)


def _webp(data: _Bytes) -> Iterator[Item]:
    at, end = 12, 8 + int.from_bytes(data[4:8], "little")
    while at < end:
        kind, length = struct.unpack_from("<4sI", data, at)
        if kind not in (b"VP8 ", b"VP8L", b"VP8X", b"ALPH"):
            yield from _chunk(kind, data[at + 8 : at + 8 + length])
        at += 8 + length + length % 2
    yield from _trailer(data, at)


def _chunk(kind: bytes, body: bytes) -> Iterator[Item]:
    if kind in (b"acTL", b"ANIM"):
        return iter([unique(ANIMATION)])
    return _exif(body) if kind.lower() == b"exif" else _opaque(_CHUNK_NAMES.get(kind.lower(), UNREAD), kind + body)


def _bmp(data: _Bytes) -> Iterator[Item]:
    start, header, width, height, _, bits, compression = struct.unpack_from("<IIiiHHI", data, 10)
    if header != 40 or compression or bits > 24 or start > 14 + header + 4 * 256:
        yield unique(UNREAD)
    yield from _trailer(data, start + (width * bits + 31) // 32 * 4 * abs(height))


def _tiff(data: _Bytes) -> Iterator[Item]:
    directories, further, end = _directories(data)
    tags = directories["EXIF"]
    yield from _tag_items(directories)
    if further or 330 in tags:
        yield unique("further pictures")
    bits, colours, sample_format = tags.get(258, (1,)), tags[262][0], tags.get(339, (1,))[0]
    if max(bits) > 8 or sample_format != 1 or colours not in (0, 1, 2, 3, 6) or 338 in tags or len(bits) > 3:
        yield unique("bit depth or channels")
    strips = zip(tags.get(273) or tags[324], tags.get(279) or tags[325], strict=True)
    yield from _trailer(data, max(end, *(int(start + length) for start, length in strips)))


def _exif(block: bytes) -> Iterator[Item]:
    """Yield each tag as an item, as programs lay the same tags out differently. The thumbnail is passed over."""
    block = block.removeprefix(b"Exif\0\0")
    try:
        return iter(list(_tag_items(_directories(block)[0])))
    except (ValueError, KeyError, TypeError, IndexError, OverflowError, struct.error):
        return _opaque("EXIF", block)


def _tag_items(directories: dict[str, _Tags]) -> Iterator[Item]:
    for name, tags in directories.items():
        for tag, value in tags.items():
            if tag in _RESOLUTION_TAGS:
                yield from _resolution(value[0] * (2.54 if tags.get(296) == (3,) else 1))
            elif tag not in _LAYOUT_TAGS and (tag, value) != _SRGB_TAG:
                yield name, (tag, value)


def _directories(data: _Bytes) -> tuple[dict[str, _Tags], bool, int]:
    """Return the first picture's tags by directory, whether another picture follows, and where the tags end.

    Pillow and tifffile skip a tag that they cannot read, which would hide it. This raises an error.
    """
    order = {b"II*\0": "<", b"MM\0*": ">"}[data[:4]]
    directories: dict[str, _Tags] = {}
    pending, following, end, budget = [("EXIF", struct.unpack_from(f"{order}I", data, 4)[0])], [], 0, len(data)
    for name, start in pending:
        tags, [count] = directories.setdefault(name, {}), struct.unpack_from(f"{order}H", data, start)
        for at in range(start + 2, last := start + 2 + 12 * count, 12):
            tag, kind, length, offset = struct.unpack_from(f"{order}HHII", data, at)
            size = length * (layout := np.dtype(order + _TAG_TYPES[kind])).itemsize
            offset = offset if size > 4 else at + 8
            end, budget = max(end, offset + size), budget - max(size, 1)
            if budget < 0 or offset + size > len(data):
                raise ValueError("the tags overlap or are cut off")
            value = _tag_value(data[offset : offset + size], layout)
            if tag in _DIRECTORIES:
                pending.append((_DIRECTORIES[tag], int(value[0])))
            elif tags.setdefault(tag, value) != value:
                raise ValueError("a tag has two values")
        following.append(any(data[last : last + 4]))
        end = max(end, last + 4)
    return directories, following[0], end


def _tag_value(content: bytes, layout: np.dtype) -> bytes | tuple[float, ...]:
    """Return a tag's value in a form that does not depend on the byte order, or on how a fraction is written."""
    if layout.itemsize == 1:
        return content.rstrip(b"\0") if layout.kind == "S" else content
    numbers = np.frombuffer(content, layout)
    return tuple((numbers[:, 0] / np.maximum(numbers[:, 1], 1e-9) if layout.shape else numbers).tolist())


_READERS = {rb"\xff\xd8": _jpeg, rb"\x89PNG": _png, rb"RIFF....WEBP": _webp, rb"BM": _bmp, rb"II\*\0|MM\0\*": _tiff}
