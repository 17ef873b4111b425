"""JPEG XL, through libjxl."""

import imagecodecs

from cbir.images.pixels import from_array
from cbir.images.readers import Decoded, Metadata, OpenFile, Reader
from cbir.images.readers.containers import MAX_METADATA_BYTES, boxes, exif_tags

_SIGNATURE = b"\xff\x0a"
_HEADER_BYTES = 16
_SIDE_BITS = (9, 13, 18, 30)
_ASPECTS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}


class JpegXl(Reader):
    def __init__(self, file: OpenFile) -> None:
        self._stream = stream = file.stream
        header = stream.read(_HEADER_BYTES)
        self._is_boxed = not header.startswith(_SIGNATURE)
        if self._is_boxed:
            header = b""
            for kind, length in boxes(stream):
                if kind in (b"jxlc", b"jxlp") and len(header) < _HEADER_BYTES:
                    content = stream.read(min(length, _HEADER_BYTES + 4))
                    header += content[4:] if kind == b"jxlp" else content  # a partial box starts with its number
        if not header.startswith(_SIGNATURE):
            raise ValueError("no JPEG XL header")
        self.size = _size(header[len(_SIGNATURE) :])

    def decode(self) -> Decoded:
        self._stream.seek(0)
        return Decoded(from_array(imagecodecs.jpegxl_decode(self._stream.read(), 0)))  # libjxl turns it upright

    def metadata(self) -> Metadata:
        found = {b"xml ": b"", b"Exif": b""}
        for kind, length in boxes(self._stream) if self._is_boxed else ():
            if kind in found:
                found[kind] = self._stream.read(length)
            elif kind == b"brob" and (kind := self._stream.read(4)) in found:
                found[kind] = bytes(imagecodecs.brotli_decode(self._stream.read(length - 4), out=MAX_METADATA_BYTES))
        exif = found[b"Exif"]  # it starts with the offset of its header
        return Metadata(found[b"xml "], exif=exif_tags(exif[4 + int.from_bytes(exif[:4]) :]))


def _size(header: bytes) -> tuple[int, int]:
    """Parse the SizeHeader of ISO/IEC 18181-1, which imagecodecs reads only on the way to decoding."""
    bits = int.from_bytes(header, "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if in_eights else take(_SIDE_BITS[take(2)]) + 1

    in_eights = take(1)
    height = side()
    aspect = _ASPECTS.get(take(3))
    return height * aspect[0] // aspect[1] if aspect else side(), height
