"""Camera RAW, through LibRaw: the camera's own preview, or the developed sensor data where that is only a thumbnail."""

import io
from contextlib import suppress

import numpy as np
import rawpy
import tifffile
from PIL import ExifTags, Image

from cbir.images.readers import Decoded, Metadata, OpenFile, OtherFormatError, Reader
from cbir.images.readers.containers import exif_tags, scanned_xmp
from cbir.images.readers.jpeg import Jpeg
from cbir.images.readers.pillow import ArrayReader
from cbir.images.readers.tiff import metadata_of
from cbir.parallel import on_passing_thread

_ORIENTATION_BY_FLIP = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}  # LibRaw's code to EXIF's
# The preview is used if its long side has this many pixels, or this share of the sensor's.
_MIN_PREVIEW_SIDE, _MIN_PREVIEW_SHARE = 1024, 0.9


class Raw(Reader):
    """A file is always read one way, as its preview and its sensor data differ in crop, tone and lens correction."""

    def __init__(self, file: OpenFile) -> None:
        self._file, self._raw = file, rawpy.imread(file.stream)
        sizes = self._raw.sizes
        self._orientation, self._preview = _ORIENTATION_BY_FLIP.get(sizes.flip, 1), self._embedded_preview()
        self.size = sizes.width, sizes.height
        if self._preview and max(self._preview.size) >= min(_MIN_PREVIEW_SIDE, _MIN_PREVIEW_SHARE * max(self.size)):
            self.size = self._preview.size
        else:
            self._preview = None

    def draft(self, scale: float) -> bool:
        return self._preview is not None and self._preview.draft(scale)

    def held_pixels(self) -> int:
        return self._preview.held_pixels() if self._preview else super().held_pixels()

    def decode(self) -> Decoded:
        if self._preview is None:
            return Decoded(Image.fromarray(self._developed()), self._orientation)
        image, orientation = self._preview.decode()
        with suppress(Exception):  # broken EXIF
            if ExifTags.Base.Orientation in image.getexif():
                return Decoded(image, orientation)
        return Decoded(image, self._orientation)

    def metadata(self) -> Metadata:
        exif = {**(self._preview.metadata().exif if self._preview else {}), **exif_tags(self._file.stream)}
        with suppress(tifffile.TiffFileError):
            return metadata_of(tifffile.TiffFile(self._file.stream, offset=0).pages.first)._replace(exif=exif, raw=True)
        return Metadata(scanned_xmp(self._file.stream), exif=exif, raw=True)

    def close(self) -> None:
        self._raw.close()
        self._preview = None

    def _embedded_preview(self) -> Reader | None:
        with suppress(rawpy.LibRawError, OtherFormatError):
            preview = self._raw.extract_thumb()
            if preview.format == rawpy.ThumbFormat.JPEG:
                return Jpeg(self._file._replace(stream=io.BytesIO(preview.data)))
            return ArrayReader(preview.data)
        return None

    def _developed(self) -> np.ndarray:
        return on_passing_thread(lambda: self._raw.postprocess(use_camera_wb=True, user_flip=0))
