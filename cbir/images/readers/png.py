"""PNG. Pillow gets only the chunks that make the pixels, as it refuses a file for one large or damaged comment."""

import io
import struct
import zlib
from collections.abc import Container, Iterator
from contextlib import suppress

from PIL.PngImagePlugin import PngImageFile

from cbir.images.readers import Decoded, Metadata, OpenFile, Reader, decode_with_orientation
from cbir.images.readers.containers import (
    IPTC_RESOURCE,
    MAX_METADATA_BYTES,
    exif_tags,
    photoshop_resources,
    read_exactly,
)

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT"}
_METADATA_CHUNKS = {b"iCCP", b"eXIf", b"tEXt", b"zTXt", b"iTXt"}
_NAME_BY_KEYWORD = {
    b"XML:com.adobe.xmp": "xmp",
    b"exif": "exif",
    # ImageMagick's, in hexadecimal
    b"Raw profile type exif": "exif",
    b"Raw profile type xmp": "xmp",
    b"Raw profile type iptc": "iptc",
}


class Png(Reader):
    def __init__(self, file: OpenFile) -> None:
        self._stream = file.stream
        signature, kind, width, height = struct.unpack(">8s4x4sII", read_exactly(self._stream, 24))
        if (signature, kind) != (_SIGNATURE, b"IHDR"):
            raise ValueError("no PNG header")
        self.size = width, height

    def decode(self) -> Decoded:
        content = io.BytesIO()
        content.write(_SIGNATURE)
        content.writelines(self._chunks(_PIXEL_CHUNKS))
        content.seek(0)
        image = PngImageFile(content)
        if image.size != self.size:
            raise ValueError("two PNG headers")
        image.info.update(self._metadata_blocks().items())
        with content:
            return decode_with_orientation(image)

    def metadata(self) -> Metadata:
        blocks = self._metadata_blocks()
        iptc = blocks.get("iptc", b"")
        if iptc.startswith(b"8BIM"):
            iptc = photoshop_resources(iptc).get(IPTC_RESOURCE, b"")
        return Metadata(
            blocks.get("xmp", b""), iptc, exif_tags(blocks.get("exif", b"")), more=any(self._chunks({b"acTL"}))
        )

    def _chunks(self, kinds: Container[bytes]) -> Iterator[bytes]:
        """Yield each chunk of these kinds, with its length, type and checksum, as far as the file goes."""
        start, end = len(_SIGNATURE), self._stream.seek(0, io.SEEK_END)
        while start + 8 <= end:
            self._stream.seek(start)
            length, kind = struct.unpack(">I4s", head := self._stream.read(8))
            if kind == b"IEND":
                return
            if kind in kinds:
                yield head + self._stream.read(min(length + 4, end - start))
            start += length + 12

    def _metadata_blocks(self) -> dict[str, bytes]:
        """Read the colour profile, EXIF, XMP and IPTC, wherever they are. A damaged one is left out."""
        blocks: dict[str, bytes] = {}
        for chunk in self._chunks(_METADATA_CHUNKS):
            kind, body = chunk[4:8], chunk[8:-4]
            keyword, _, rest = body.partition(b"\0")
            name = {b"iCCP": "icc_profile", b"eXIf": "exif"}.get(kind) or _NAME_BY_KEYWORD.get(keyword)
            if name and (name not in blocks or kind == b"eXIf"):
                with suppress(ValueError, IndexError, zlib.error):
                    block = body if kind == b"eXIf" else _text(kind, rest)
                    hexadecimal = keyword.startswith(b"Raw profile type")
                    blocks[name] = bytes.fromhex(block.split(b"\n", 3)[3].decode()) if hexadecimal else block
        return blocks


def _text(kind: bytes, after_keyword: bytes) -> bytes:
    """Return the content of a text or profile chunk, unpacked."""
    if kind == b"tEXt":
        return after_keyword
    if kind == b"iTXt":
        compressed, text = after_keyword[0], after_keyword[2:].split(b"\0", 2)[2]
    else:
        compressed, text = True, after_keyword[1:]
    return zlib.decompressobj().decompress(text, MAX_METADATA_BYTES) if compressed else text
