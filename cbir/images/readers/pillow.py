"""The formats that Pillow's plugins read as they are, and the images and arrays that a caller already holds.

A plugin is called directly. `Image.open` would apply the host program's limit on pixels, which is by default below a
phone's photos, and which cannot be lifted for one thread.
"""

import math
import pkgutil
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from cbir.images.pixels import DEEP_MODES, check_array, flatten, from_array
from cbir.images.readers import Decoded, Metadata, OpenFile, OtherFormatError, Reader, decode_with_orientation
from cbir.images.readers.containers import exif_tags, find_boxes, scanned_xmp

imported = cache(pkgutil.resolve_name)  # a class, by MODULE:NAME


class PillowReader(Reader):
    def __init__(self, file: OpenFile, plugin: str) -> None:
        self._file = file
        try:
            self._image: ImageFile.ImageFile = imported(plugin)(file.stream)
        except SyntaxError as error:
            raise OtherFormatError(error) from error
        self.size = self._image.size
        self._draft_size: tuple[int, int] | None = None

    def draft(self, scale: float) -> bool:
        if scale <= 0.5:
            self._draft_size = math.ceil(self.size[0] * scale), math.ceil(self.size[1] * scale)
            self._image.draft(None, self._draft_size)
        return self._image.size != self.size

    def decode(self) -> Decoded:
        return decode_with_orientation(self._image)

    def metadata(self) -> Metadata:
        more = getattr(self._image, "is_animated", False)
        return Metadata(self._image.info.get("xmp") or b"", exif=exif_tags(self._image), more=more)

    def close(self) -> None:
        self._image.close()


class Gif(PillowReader):
    def __init__(self, file: OpenFile) -> None:
        super().__init__(file, "PIL.GifImagePlugin:GifImageFile")

    def metadata(self) -> Metadata:
        return super().metadata()._replace(xmp=scanned_xmp(self._file.stream))


class Jpeg2000(PillowReader):
    def __init__(self, file: OpenFile) -> None:
        super().__init__(file, "PIL.Jpeg2KImagePlugin:Jpeg2KImageFile")

    def decode(self) -> Decoded:
        self._image.info["icc_profile"] = self._profile()
        return super().decode()

    def metadata(self) -> Metadata:
        return Metadata(scanned_xmp(self._file.stream))

    def _profile(self) -> bytes:
        stream = self._file.stream
        colours = (stream.read(len(content)) for content in find_boxes(stream, [b"jp2h", b"colr"]))
        return next((box[3:] for box in colours if box[:1] in (b"\2", b"\3")), b"")


class ArrayReader(Reader):
    def __init__(self, array: np.ndarray) -> None:
        check_array(array)
        self._array, self.size = array, (array.shape[1], array.shape[0])

    def decode(self) -> Decoded:
        return Decoded(from_array(self._array))


class ImageReader(Reader):
    def __init__(self, image: Image.Image) -> None:
        self._image, self.size = image, image.size

    def decode(self) -> Decoded:
        image, orientation = decode_with_orientation(self._image)
        deep_tiff = image.format == "TIFF" and image.mode in DEEP_MODES
        if deep_tiff and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0:
            image = ImageOps.invert(flatten(image, "L"))  # zero is white, which Pillow heeds only up to 8 bits
        return Decoded(image, orientation)

    def metadata(self) -> Metadata:
        return Metadata(exif=exif_tags(self._image))
