"""TIFF and BigTIFF, through tifffile: which of a file's images are pages, and their metadata."""

import io
import logging
import struct
from collections.abc import Hashable, Iterator
from functools import lru_cache

import numpy as np
import tifffile
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import PHOTOMETRIC, TiffPage

from cbir.images.limits import check_size, decode_in_turn
from cbir.images.pixels import flatten
from cbir.images.readers import Decoded, Metadata, OpenFile, OtherFormatError, Reader, decode_with_orientation
from cbir.images.readers.containers import IPTC_RESOURCE, exif_tags, photoshop_resources
from cbir.images.readers.tiff_samples import UnsupportedError, image_of

_ORIENTATION, _XMP, _IPTC, _PHOTOSHOP = 274, 700, 33723, 34377
_RAW_COMPRESSIONS = {32767, 32769, 32770, 32772, 34713, 65000, 65535}  # Sony, Samsung, Nikon, Kodak, Pentax
# An unflagged image is a level of a pyramid, and no page, if it is a smaller copy of the page before it.
_MAX_LEVEL_SCALE = 0.75  # of that page's width
_MIN_LEVEL_CORRELATION = 0.95  # between their miniatures
_MINIATURE_SIDE = 256  # pixels

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its remarks on sloppy tags are not for users


class Tiff(Reader):
    def __init__(self, file: OpenFile) -> None:
        self._file = file
        self._tiff = tifffile.TiffFile(file.stream, is_lsm=False, is_ndpi=False, is_scanimage=False)
        if not self._tiff.pages:
            raise ValueError("the file is truncated")
        self._page = self._tiff.pages.first
        if _holds_sensor_data(self._page):
            raise OtherFormatError("camera RAW")
        self.size = _size(self._page)
        if _is_preview_or_mask(self._page):
            self.seek(0)

    def page_count(self) -> int:
        return len(self._page_offsets())

    def seek(self, index: int) -> None:
        self._page = self._read_page(*self._page_offsets()[index])
        self.size = _size(self._page)

    def decode(self) -> Decoded:
        return self._decoded(self._page)

    def metadata(self) -> Metadata:
        return metadata_of(self._tiff.pages.first)._replace(exif=exif_tags(self._file.stream))

    def _decoded(self, page: TiffPage) -> Decoded:
        try:
            image = image_of(page)
        except UnsupportedError:  # old kinds that only libtiff reads
            self._file.stream.seek(0)
            (image := TiffImageFile(self._file.stream)).seek(page.index)
            return decode_with_orientation(image)
        orientation = page.tags.valueof(_ORIENTATION)
        return Decoded(image, orientation if isinstance(orientation, int) else 1)

    def _read_page(self, number: int, offset: int) -> TiffPage:
        self._tiff.filehandle.seek(offset)
        return TiffPage(self._tiff, number)

    def _page_offsets(self) -> list[tuple[int, int]]:
        """Return the number and offset of each image that is a page. They are cached, as each page opens the file."""
        pages = _cached_pages(self._file.identity())
        if not pages:
            pages[:] = list(self._find_pages()) or [(0, self._tiff.pages.first.offset)]
        return pages

    def _find_pages(self) -> Iterator[tuple[int, int]]:
        last, last_miniature = None, None
        for position in enumerate(self._offsets()):
            try:
                page = self._read_page(*position)
                if _is_preview_or_mask(page):
                    continue
                if last is not None and _is_reduced(_size(page), _size(last)):
                    last_miniature = last_miniature or self._miniature(last)
                    if _look_alike(self._miniature(page), last_miniature):
                        continue
                last, last_miniature = page, None
            except Exception as error:  # a damaged page counts, so that it is named when it is read
                if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
                    raise
            yield position

    def _offsets(self) -> Iterator[int]:
        """Yield the offset of each image. tifffile's own walk ends quietly where a file is cut, and hides the loss."""
        file, layout, offset, seen = self._tiff.filehandle, self._tiff.tiff, self._tiff.pages.first.offset, {0}
        while offset not in seen:
            yield offset
            seen.add(offset)
            try:
                file.seek(min(offset, file.size))
                [tags] = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
                file.seek(min(tags * layout.tagsize, file.size), io.SEEK_CUR)
                [offset] = struct.unpack(layout.offsetformat, file.read(layout.offsetsize))
            except struct.error:
                return
            offset = min(offset, file.size)

    def _miniature(self, page: TiffPage) -> Image.Image:
        def reduced() -> Image.Image:
            size = [min(side, _MINIATURE_SIDE) for side in _size(page)]
            return flatten(self._decoded(page).image, "L").resize((size[0], size[1]), Image.Resampling.BILINEAR)

        check_size(_size(page), self._file.name)
        return decode_in_turn(reduced, page.imagewidth * page.imagelength)


@lru_cache(1024)
def _cached_pages(identity: Hashable) -> list[tuple[int, int]]:
    """Return the list in which a file's pages are kept. It is empty until a reader fills it."""
    return []


def metadata_of(page: TiffPage) -> Metadata:
    """Read the XMP and IPTC of one image."""

    def content(code: int) -> bytes:
        if (tag := page.tags.get(code)) is None:
            return b""
        page.parent.filehandle.seek(tag.valueoffset)  # as bytes, whatever type the tag claims
        return page.parent.filehandle.read(tag.valuebytecount)

    return Metadata(content(_XMP), content(_IPTC) or photoshop_resources(content(_PHOTOSHOP)).get(IPTC_RESOURCE, b""))


def _size(page: TiffPage) -> tuple[int, int]:
    if not (isinstance(page.imagewidth, int) and isinstance(page.imagelength, int)):
        raise ValueError("its width or height is not a number")
    return page.imagewidth, page.imagelength


def _is_preview_or_mask(page: TiffPage) -> bool:
    return page.is_reduced or page.is_mask


def _holds_sensor_data(first: TiffPage) -> bool:
    try:
        images = [first, *(image.aspage() for image in first.pages or ())]
    except Exception:  # editors leave pointers to images that they dropped
        images = [first]
    return any(
        image.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW) or image.compression in _RAW_COMPRESSIONS
        for image in images
    )


def _is_reduced(size: tuple[int, int], whole: tuple[int, int]) -> bool:
    """Tell whether a size is much smaller than another, and of the same shape but for rounding."""
    return size[0] <= _MAX_LEVEL_SCALE * whole[0] and abs(size[0] * whole[1] - size[1] * whole[0]) <= sum(whole)


def _look_alike(small: Image.Image, large: Image.Image) -> bool:
    size = (small.width + 1) // 2, (small.height + 1) // 2  # blurs away how the level was sampled
    first, second = (np.asarray(image.resize(size, Image.Resampling.BILINEAR), float) for image in (small, large))
    if np.abs(first - second).max() <= 1:
        return True
    first, second = first - first.mean(), second - second.mean()
    return bool(np.sum(first * second) > _MIN_LEVEL_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second))
