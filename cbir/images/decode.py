"""Paths, bytes, PIL images and arrays to upright pixels."""

import io
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageOps

from cbir.errors import ImageError, InputError
from cbir.images.formats import MAX_PIXELS, ORIENTATION_TAG, open_image, reading, too_large
from cbir.images.pixels import DEEP_MODES, flatten, from_array
from cbir.parallel import start

ImageLike: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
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
_SUBFILE_TYPE_TAG, _THUMBNAIL_OR_MASK = 254, 0b101
_PHOTOMETRIC_TAG = 262
_HUGE_PIXELS = 50_000_000
# One thread, not a lock: the allocator keeps freed memory for each thread that has used it.
_huge_images = ThreadPoolExecutor(1)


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
    page: int | None = None,
    colour: bool = False,
) -> Picture:
    """Decode `image`, or its `region` (x, y, width, height), to grey or RGB.

    `needed_scale(width, height)` lets a large JPEG be decoded at a reduced size, no smaller than that scale.
    """
    with _opened(image) as (opened, name):
        if page is not None:
            opened.seek(_pages(opened)[page - 1])
        picture = _decode(opened, name, None if region is not None or opened is image else needed_scale, colour)
    return picture if region is None else _crop(picture, region)


def load_pages(
    image: ImageLike, needed_scale: NeededScale, colour: bool = False
) -> Iterator[tuple[int | None, Picture | ImageError]]:
    """Each page with its number, from 1; a single picture has none. A bad page does not hide the others."""
    with _opened(image) as (opened, name):
        frames = _pages(opened)
        for number, frame in enumerate(frames, 1):
            page = number if len(frames) > 1 else None
            try:
                with reading(name):
                    opened.seek(frame)
                    picture = _decode(opened, name, needed_scale, colour)
                if number == len(frames) and opened is not image:
                    opened.close()  # frees the full-size pixels before the caller sets to work
                yield page, picture
            except ImageError as error:
                yield page, ImageError(name, f"page {page}: {error.cause}", error.passing) if page else error


def check_header(image: ImageLike) -> tuple[int, int]:
    """The stored size. Raises at once for a file that is too large, of an unknown kind or in need of an extra."""
    with _opened(image) as (opened, name):
        _check_size(opened, name)
        return opened.size


def detach(image: ImageLike) -> ImageLike:
    """The image in a form that its owner can no longer change or close, for work that happens later."""
    if isinstance(image, Image.Image | np.ndarray):
        return load(image, colour=True).pixels
    return bytes(image) if isinstance(image, bytearray | memoryview) else image


def file_of(image: ImageLike) -> str | None:
    """The absolute path, if `image` is given as one."""
    return os.path.abspath(os.path.expanduser(os.fsdecode(image))) if isinstance(image, str | os.PathLike) else None


@contextmanager
def _opened(image: ImageLike) -> Iterator[tuple[Image.Image, str]]:
    if path := file_of(image):
        if os.path.exists(path) and not os.path.isfile(path):  # opening a pipe would wait for ever
            raise ImageError(path, "it is a folder" if os.path.isdir(path) else "not a regular file")
        with reading(path), open(path, "rb") as file:
            yield open_image(file, path), path
    elif isinstance(image, bytes | bytearray | memoryview):
        with reading("the bytes"):
            yield open_image(io.BytesIO(image), "the bytes"), "the bytes"
    elif isinstance(image, np.ndarray):
        if math.prod(image.shape[:2]) > MAX_PIXELS:
            raise too_large("the array")
        with reading("the array"):
            yield from_array(image), "the array"
    elif isinstance(image, Image.Image):
        with reading("the PIL image"):
            yield image, "the PIL image"
    else:
        raise InputError(f"an image is a path, bytes, a PIL image or a numpy array, not {type(image).__name__}")


def _pages(image: Image.Image) -> list[int]:
    """The frames that are pictures in their own right: a TIFF's pages, or any other file's main frame."""
    if image.format != "TIFF":
        return [image.tell()]
    pages = []
    for frame in range(getattr(image, "n_frames", 1)):
        image.seek(frame)
        if not image.getexif().get(_SUBFILE_TYPE_TAG, 0) & _THUMBNAIL_OR_MASK:
            pages.append(frame)
    return pages or [0]


def _check_size(image: Image.Image, name: str) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise too_large(name)
    if not image.width * image.height:
        raise ImageError(name, "it has no pixels")


def _decode(image: Image.Image, name: str, needed_scale: NeededScale | None, colour: bool) -> Picture:
    _check_size(image, name)
    width, height = image.size
    if needed_scale and (scale := needed_scale(width, height)) <= 0.5:
        image.draft(None, (math.ceil(width * scale), math.ceil(height * scale)))
    drafted = image.size != (width, height)
    # A progressive JPEG holds all its coefficients, however small the draft.
    held = width * height if image.info.get("progressive") else image.width * image.height
    convert = partial(_upright_pixels, image, "RGB" if colour else "L")
    pixels, orientation = start(_huge_images, convert)() if held > _HUGE_PIXELS else convert()
    if not drafted:
        height, width = pixels.shape[:2]
    elif orientation in (5, 6, 7, 8):
        width, height = height, width
    return Picture(pixels, 0, 0, width, height)


def _upright_pixels(image: Image.Image, mode: str) -> tuple[np.ndarray, int]:
    image.load()
    flat = flatten(image, mode)
    if image.format == "TIFF" and image.mode in DEEP_MODES and image.getexif().get(_PHOTOMETRIC_TAG) == 0:
        flat = ImageOps.invert(flat)  # zero is white, which Pillow heeds only up to 8 bits
    orientation = _orientation(image)  # after loading, as readers that turn the pixels then drop the tag
    return np.asarray(flat.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else flat), orientation


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ORIENTATION_TAG, 1))
    except Exception:  # a viewer shows a picture with broken metadata unturned
        return 1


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
