"""Pixels that the caller already holds."""

import numpy as np
from PIL import ExifTags, Image, ImageOps

from cbir.images.pixels import DEEP_MODES, check_array, flatten, from_array
from cbir.images.readers import Decoded, Metadata, Reader, loaded
from cbir.images.readers.containers import exif_tags


class GivenArray(Reader):
    def __init__(self, array: np.ndarray) -> None:
        check_array(array)
        self._array, self.size = array, (array.shape[1], array.shape[0])

    def decode(self) -> Decoded:
        return Decoded(from_array(self._array))


class GivenImage(Reader):
    def __init__(self, image: Image.Image) -> None:
        self._image, self.size = image, image.size

    def decode(self) -> Decoded:
        image, orientation = loaded(self._image)
        deep_tiff = image.format == "TIFF" and image.mode in DEEP_MODES
        if deep_tiff and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0:
            image = ImageOps.invert(flatten(image, "L"))  # zero is white, which Pillow heeds only up to 8 bits
        return Decoded(image, orientation)

    def metadata(self) -> Metadata:
        return Metadata(exif=exif_tags(self._image))
