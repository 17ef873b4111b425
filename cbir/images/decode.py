"""Paths, bytes, PIL images and arrays to upright pixels."""

import io
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from PIL import Image

from cbir.errors import ImageError, InputError
from cbir.images.formats import open_reader, reading
from cbir.images.limits import check_size, in_turn
from cbir.images.pixels import flatten, in_srgb
from cbir.images.readers import Metadata, Reader, Source
from cbir.images.readers.given import GivenArray, GivenImage
from cbir.locators import Locator


@dataclass(frozen=True, eq=False)
class Excerpt:
    """One page or frame of a file. It goes wherever an image does."""

    image: "ImageLike"
    locator: Locator


ImageLike: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | Excerpt
Region: TypeAlias = Sequence[float]
NeededScale: TypeAlias = Callable[[int, int], float]

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Picture:
    """Upright 8-bit pixels, possibly reduced, and the box of the upright original that they show."""

    pixels: np.ndarray
    left: int
    top: int
    width: int
    height: int


def load(
    image: ImageLike,
    *,
    region: Region | None = None,
    needed_scale: NeededScale | None = None,
    colour: bool = False,
) -> Picture:
    """Decode `image`, or its `region` (x, y, width, height), to grey or sRGB.

    `needed_scale(width, height)` lets a large JPEG be decoded at a reduced size, no smaller than that scale.
    """
    with _opened(image) as (reader, name):
        picture = _decode(reader, name, needed_scale if region is None else None, colour)
    return picture if region is None else _crop(picture, region)


def load_pages(
    image: ImageLike, needed_scale: NeededScale, colour: bool = False
) -> Iterator[tuple[Locator, Picture | ImageError]]:
    """Each page with its number, from 1; a single picture has none. A bad page does not hide the others."""
    with _opened(image) as (reader, name):
        count = reader.page_count()
        for index in range(count):
            page = index + 1 if count > 1 else None
            try:
                with reading(name):
                    reader.seek(index)
                    picture = _decode(reader, name, needed_scale, colour)
                if index == count - 1:
                    reader.close()  # frees the full-size pixels before the caller sets to work
                yield Locator(page), picture
            except ImageError as error:
                yield Locator(page), ImageError(name, f"page {page}: {error.cause}", error.passing) if page else error


def check_header(image: ImageLike) -> tuple[int, int]:
    """The stored size. Raises at once for a file that is too large, of an unknown kind or in need of an extra."""
    with _opened(image) as (reader, name):
        check_size(reader.size, name)
        return reader.size


def read_metadata(image: ImageLike) -> Metadata:
    """What the file says about its picture, without decoding that."""
    with _opened(image) as (reader, _):
        return reader.metadata()


def detach(image: ImageLike) -> ImageLike:
    """The image in a form that its owner can no longer change or close, for work that happens later."""
    if isinstance(image, Image.Image | np.ndarray):
        return load(image, colour=True).pixels
    return bytes(image) if isinstance(image, bytearray | memoryview) else image


def file_of(image: ImageLike) -> str | None:
    """The absolute path, if `image` is given as one."""
    return os.path.abspath(os.path.expanduser(os.fsdecode(image))) if isinstance(image, str | os.PathLike) else None


@contextmanager
def _opened(image: ImageLike) -> Iterator[tuple[Reader, str]]:
    if isinstance(image, Excerpt):
        with _opened(image.image) as (reader, name):
            if (page := image.locator.page) is not None:
                if not 1 <= page <= reader.page_count():
                    raise ImageError(name, f"it has no page {page}")
                reader.seek(page - 1)
            yield reader, name
    elif path := file_of(image):
        if os.path.exists(path) and not os.path.isfile(path):  # opening a pipe would wait for ever
            raise ImageError(path, "it is a folder" if os.path.isdir(path) else "not a regular file")
        with reading(path), open(path, "rb") as file:
            status = os.fstat(file.fileno())
            version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            with closing(open_reader(Source(file, path, lambda: (path, version)))) as reader:
                yield reader, path
    elif isinstance(image, bytes | bytearray | memoryview):
        content, name = bytes(image), "the bytes"
        source = Source(io.BytesIO(content), name, lambda: (len(content), hash(content)))
        with reading(name), closing(open_reader(source)) as reader:
            yield reader, name
    elif isinstance(image, np.ndarray):
        with reading("the array"):
            yield GivenArray(image), "the array"
    elif isinstance(image, Image.Image):
        with reading("the PIL image"):
            yield GivenImage(image), "the PIL image"
    else:
        raise InputError(f"an image is a path, bytes, a PIL image or a numpy array, not {type(image).__name__}")


def _decode(reader: Reader, name: str, needed_scale: NeededScale | None, colour: bool) -> Picture:
    check_size(reader.size, name)
    width, height = reader.size
    drafted = needed_scale is not None and reader.draft(needed_scale(width, height))

    def upright() -> tuple[np.ndarray, int]:
        image, orientation = reader.decode()
        flat = in_srgb(image) if colour else flatten(image, "L")
        return np.asarray(flat.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else flat), orientation

    pixels, orientation = in_turn(upright, reader.held_pixels())
    if not drafted:
        height, width = pixels.shape[:2]
    elif orientation in (5, 6, 7, 8):
        width, height = height, width
    return Picture(pixels, 0, 0, width, height)


def _crop(picture: Picture, region: Region) -> Picture:
    """Cut out the region, widened to whole pixels and clipped to the image."""
    try:
        x, y, width, height = (float(value) for value in region)
    except (TypeError, ValueError):
        raise InputError(f"a region is four numbers (x, y, width, height), not {region!r}") from None
    text = f"{x:g},{y:g},{width:g},{height:g}"
    if not math.isfinite(x + y + width + height) or width <= 0 or height <= 0:
        raise InputError(f"the region {text} needs a finite position and a positive width and height")
    left, top = max(0, math.floor(x)), max(0, math.floor(y))
    right, bottom = min(picture.width, math.ceil(x + width)), min(picture.height, math.ceil(y + height))
    if left >= right or top >= bottom:
        raise InputError(f"the region {text} is outside the {picture.width}x{picture.height} image")
    return Picture(picture.pixels[top:bottom, left:right], left, top, right - left, bottom - top)
