"""JPEG, also with its very end missing."""

import io
import math
import re

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from cbir.errors import ImageError
from cbir.images.readers import Decoded, Metadata, OpenFile, decode_with_orientation
from cbir.images.readers.containers import IPTC_RESOURCE
from cbir.images.readers.pillow import PillowReader

_END_MARKER = b"\xff\xd9"
_PADDING = bytes(16)  # a file that ends in these zeros was never filled
_MAX_MISSING_ROWS = 0.1  # the share that a truncated file may lack


class Jpeg(PillowReader):
    def __init__(self, file: OpenFile) -> None:
        super().__init__(file, "PIL.JpegImagePlugin:JpegImageFile")

    def held_pixels(self) -> int:
        # A progressive JPEG holds all its coefficients, however small the draft.
        return math.prod(self.size if self._image.info.get("progressive") else self._image.size)

    def decode(self) -> Decoded:
        try:
            if not self._ends_in_zeros():
                return decode_with_orientation(self._image)
        except OSError as error:
            if "truncated" not in str(error):
                raise
        # libjpeg finishes a picture at an end marker, wherever that is.
        content = self._content()
        self._image = image = JpegImageFile(io.BytesIO(content + _END_MARKER))
        if self._draft_size:
            image.draft(None, self._draft_size)
        decoded = decode_with_orientation(image)
        if not (_reached_last_detail(image, content) if image.info.get("progressive") else _reached_last_rows(image)):
            raise ImageError(self._file.name, "the file is truncated, and much of the picture is missing")
        return decoded

    def metadata(self) -> Metadata:
        iptc, tables = self._image.info.get("photoshop", {}).get(IPTC_RESOURCE, b""), vars(self._image)["quantization"]
        return super().metadata()._replace(iptc=iptc, steps=tuple(tables.get(0, ())))

    def _ends_in_zeros(self) -> bool:
        """Tell whether the file ends as a broken-off download does. Its zeros would decode without an error."""
        self._file.stream.seek(-len(_PADDING), io.SEEK_END)
        return self._file.stream.read() == _PADDING and not self._content().endswith(_END_MARKER)

    def _content(self) -> bytes:
        self._file.stream.seek(0)
        return self._file.stream.read().rstrip(b"\0")


def _reached_last_rows(image: Image.Image) -> bool:
    """Tell whether the data reaches the last rows. libjpeg fills those that it has no data for with middle grey."""
    top = image.height - math.ceil(_MAX_MISSING_ROWS * image.height)
    row = np.asarray(image.resize((image.width, 1), Image.Resampling.NEAREST, (0, top, image.width, top + 1)))
    return not np.isin(row, (127, 128)).all()


def _reached_last_detail(image: JpegImageFile, content: bytes) -> bool:
    """Tell whether a progressive file has begun the scan with the last bit of its finest brightness detail."""
    brightness = re.escape(bytes([image.layer[0][0]]))
    return re.search(rb"\xff\xda\0\x08\x01%b.[\x01-\x3f]\x3f[\0\x10]" % brightness, content, re.DOTALL) is not None
