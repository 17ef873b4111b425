"""PDF, through PDFium. A page is drawn at the size that is asked for, and only as much of it as is asked for."""

import math
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

from PIL import Image

from cbir.errors import ImageError
from cbir.images.formats import has_image_suffix
from cbir.images.readers import Box, Chunk, Decoded, Metadata, OpenFile, Reader, pdf_pool
from cbir.locators import Locator

DPI = 300  # of coordinates: that of most scans, so a page's size says how much detail there is to ask for
_POINTS_PER_INCH = 72
_MIN_SIDE, _MAX_SIDE = 320, 14_400  # pixels; a page's size is often given carelessly, in pixels or inches for points
_DEFAULT_SIDE = 4096  # the most that is drawn for a caller that names no size
_NAMED_ATTACHMENTS = 5
_UNDECODABLE = "a picture on it cannot be decoded"


class Pdf(Reader):
    always_paged = crops = repeatable = True

    def __init__(self, file: OpenFile) -> None:
        self._file, self._document, self._index = file, object(), -1
        self._count, self._attachments = self._request("contents")
        self._box: Box | None = None
        self._scale: float | None = None
        try:
            self.seek(0)
        except ImageError:  # it is named when it is read, and the other pages may be whole
            self.size = _MIN_SIDE, _MIN_SIDE

    def page_count(self) -> int:
        return self._count

    def chunks(self) -> list[Chunk]:
        """Split the pages into chunks. The last names any attached pictures and documents, as in a portfolio."""
        *chunks, last = super().chunks()
        if names := list(filter(has_image_suffix, self._attachments)):
            listed = ", ".join(names[:_NAMED_ATTACHMENTS]) + ", ..." * (len(names) > _NAMED_ATTACHMENTS)
            last = last._replace(fault=f"the files inside it are not read ({listed}); save them as files of their own")
        return [*chunks, last]

    def locators(self, chunk: Chunk) -> Iterator[Locator]:
        excessive = _excessive_pages(self._file.identity())
        for index in range(int(chunk.start), int(chunk.stop)):
            earlier = sorted(page for page in excessive.copy() if page < index)[: pdf_pool.LIMITS.excessive_pages]
            if len(earlier) == pdf_pool.LIMITS.excessive_pages:
                pages = ", ".join(str(page + 1) for page in earlier)
                raise ImageError(self._file.name, f"pages {pages} take too much memory or time; the rest is not read")
            yield Locator(index + 1)

    def seek(self, index: int) -> None:
        if index == self._index:
            return
        points = self._request("page_size", index)
        if min(points) <= 0:
            raise ImageError(self._file.name, "the page is cropped to nothing")
        scale = min(max(DPI / _POINTS_PER_INCH, _MIN_SIDE / max(points)), _MAX_SIDE / max(points))
        width, height = (max(1, round(side * scale)) for side in points)
        self._index, self.size = index, (width, height)

    def crop(self, box: Box) -> None:
        self._box = box

    def draft(self, scale: float) -> bool:
        self._scale = scale
        return True

    def held_pixels(self) -> int:
        return math.prod(self._drawn_size())

    def decode(self) -> Decoded:
        (width, height), box, whole = self._drawn_size(), self._box or Box(0, 0, *self.size), self._box is None
        across, down = width / box.width, height / box.height
        placed = [*map(round, (-box.left * across, -box.top * down, self.size[0] * across, self.size[1] * down))]
        self._box, self._scale, index = None, None, max(self._index, 0)
        try:
            pixels, lost = self._request("draw", index, width, height, placed, whole, result_bytes=4 * width * height)
        except pdf_pool.PageLimitError:
            _excessive_pages(self._file.identity()).add(index)
            raise
        image = Image.frombuffer("RGB", (width, height), pixels, "raw", "BGRX", 0, 1)
        if lost and image.getcolors(1):  # the page shows nothing else
            raise ImageError(self._file.name, _UNDECODABLE)
        self.fault = f"{_UNDECODABLE}, so only the rest of the page is read" if lost else ""
        return Decoded(image)

    def metadata(self) -> Metadata:
        return Metadata(more=True)

    def _request(self, method: str, *arguments: Any, result_bytes: int = 0) -> Any:
        return pdf_pool.request(self._file, self._document, method, *arguments, result_bytes=result_bytes)

    def _drawn_size(self) -> tuple[int, int]:
        width, height = self._box[2:] if self._box else self.size
        scale = self._scale or min(1, _DEFAULT_SIDE / max(width, height))
        return max(1, round(width * scale)), max(1, round(height * scale))


@lru_cache(1024)
def _excessive_pages(identity: Hashable) -> set[int]:
    """Return the set in which a file's pages beyond the limits are noted. Its chunks share it."""
    return set()
