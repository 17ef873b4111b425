"""PDF, through PDFium. A page is drawn at the size that is asked for, and only as much of it as is asked for."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np
import pypdfium2
from PIL import Image
from pypdfium2 import raw

from cbir.errors import ImageError
from cbir.images.readers import Box, Decoded, Metadata, Reader, Source

DPI = 300  # of coordinates: that of most scans, so a page's size says how much detail there is to ask for
_LEAST_SIDE, _MOST_SIDE = 320, 14_400  # a page's size is often careless: in pixels, or in inches, for points
_UNASKED_SIDE = 4096  # the most that is drawn for a caller that names no size
_CAUSES = {
    raw.FPDF_ERR_PASSWORD: "the PDF needs a password; save a copy without one",
    raw.FPDF_ERR_SECURITY: "the PDF is encrypted in a way that cannot be read; save a copy without protection",
}

# PDFium serves one thread at a time, even for different documents.
_pdfium = threading.RLock()  # the collector may close an abandoned reader on the thread that holds it
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pdfium.acquire, after_in_parent=_pdfium.release, after_in_child=_pdfium.release)

logging.getLogger("pypdfium2").addHandler(logging.NullHandler())  # its remarks on kinds of form are not for users


class Pdf(Reader):
    always_paged = crops = repeatable = True

    def __init__(self, source: Source) -> None:
        with _pdfium:
            try:
                self._document = pypdfium2.PdfDocument(source.file)
            except pypdfium2.PdfiumError as error:
                raise ImageError(source.name, _CAUSES.get(raw.FPDF_GetLastError(), "the PDF is damaged")) from error
            self._count = len(self._document)
        self._name, self._index = source.name, 0
        self._box: Box | None = None
        self._scale: float | None = None
        try:
            self.seek(0)
        except ImageError:  # it is named when it is read, and the other pages may be whole
            self.size = _LEAST_SIDE, _LEAST_SIDE

    def page_count(self) -> int:
        return self._count

    def seek(self, index: int) -> None:
        with self._asking():
            points = self._document.get_page_size(index)
        if min(points) <= 0:
            raise ImageError(self._name, "the page is cropped to nothing")
        scale = min(max(DPI / 72, _LEAST_SIDE / max(points)), _MOST_SIDE / max(points))
        width, height = (max(1, round(side * scale)) for side in points)
        self._index, self.size = index, (width, height)

    def crop(self, box: Box) -> None:
        self._box = box

    def draft(self, scale: float) -> bool:
        self._scale = scale
        return True

    def held_pixels(self) -> int:
        return int(np.prod(self._drawn_size()))

    def decode(self) -> Decoded:
        (width, height), box = self._drawn_size(), self._box or Box(0, 0, *self.size)
        across, down = width / box.width, height / box.height
        placed = (-box.left * across, -box.top * down, self.size[0] * across, self.size[1] * down)
        self._box, self._scale = None, None
        pixels = np.full((height, width, 4), 255, np.uint8)
        with self._asking(), closing(self._page()) as page:
            bitmap = raw.FPDFBitmap_CreateEx(width, height, raw.FPDFBitmap_BGRx, pixels.ctypes.data, 4 * width)
            drawing = bitmap, page, *map(round, placed), 0, raw.FPDF_ANNOT
            try:
                raw.FPDF_RenderPageBitmap(*drawing)
                if self._document.formenv:
                    raw.FPDF_FFLDraw(self._document.formenv, *drawing)
            finally:
                raw.FPDFBitmap_Destroy(bitmap)
        return Decoded(Image.frombuffer("RGB", (width, height), pixels, "raw", "BGRX", 0, 1))

    def metadata(self) -> Metadata:
        return Metadata(more=True)

    def close(self) -> None:
        with _pdfium:
            self._document.close()

    def _page(self) -> pypdfium2.PdfPage:
        self._document.init_forms()  # or filled fields and signatures would not show
        if self._document.formenv:
            raw.FPDF_SetFormFieldHighlightAlpha(self._document.formenv, 0)
        return self._document[self._index]

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            with _pdfium:
                yield
        except pypdfium2.PdfiumError as error:
            raise ImageError(self._name, "the page is damaged") from error

    def _drawn_size(self) -> tuple[int, int]:
        width, height = self._box[2:] if self._box else self.size
        scale = self._scale or min(1, _UNASKED_SIDE / max(width, height))
        return max(1, round(width * scale)), max(1, round(height * scale))
