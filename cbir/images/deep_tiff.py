"""TIFFs that Pillow cannot open, such as 64-bit or floating-point colour data."""

from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import Image

from cbir.images.pixels import from_array


class DeepTiff(Image.Image):
    """Behaves as a lazily loaded Pillow image of several frames."""

    format = "TIFF"

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._pages: Any = tifffile.TiffFile(file).pages
        self.n_frames = len(self._pages)
        self.seek(0)

    def seek(self, frame: int) -> None:
        self._page, self._loaded = self._pages[frame], False
        self._size = self._page.imagewidth, self._page.imagelength

    def getexif(self) -> Any:
        return {tag.code: tag.value for tag in self._page.tags}

    def load(self) -> Any:
        if not self._loaded:
            values = self._page.asarray()
            image = from_array(np.moveaxis(values, 0, -1) if self._page.axes.startswith("S") else values)
            self.im, self._mode, self._loaded = image.im, image.mode, True
        return super().load()
