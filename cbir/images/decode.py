"""Decoding paths, bytes, PIL images and arrays to upright pixels."""

import io
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import iscoroutinefunction
from itertools import chain
from numbers import Real
from typing import IO, TypeAlias, TypeGuard

import numpy as np
from PIL import Image

from cbir.errors import ImageError, InputError
from cbir.images.formats import open_reader, reading
from cbir.images.limits import check_size, decode_in_turn
from cbir.images.pixels import flatten, thumbnail_of, to_srgb
from cbir.images.readers import Box, Chunk, Metadata, OpenFile, Reader
from cbir.images.readers.pillow import ArrayReader, ImageReader
from cbir.locators import Locator
from cbir.options import whole_number


@dataclass(frozen=True, eq=False)
class Excerpt:
    """One page or frame of a file. It goes wherever an image does."""

    image: "ImageLike"
    locator: Locator
    reader: Reader | None = None  # if one is open at that place


class _NamedBytes(bytes):
    """The content of an open file, with the file's name for messages."""

    name = "the open file"


class _BoundedFile(io.BufferedReader):
    """A file in which a damaged length costs no memory. Python's `read` first allocates all that it is asked for."""

    def __init__(self, path: str) -> None:
        super().__init__(io.FileIO(path))
        self._length = os.fstat(self.fileno()).st_size

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, self._length))


ImageLike: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray | Excerpt
Region: TypeAlias = Sequence[float]
NeededScale: TypeAlias = Callable[[int, int], float]

_MAX_SECONDS = 10**9  # keeps a time within what FFmpeg can count
_TRANSPOSE_BY_ORIENTATION = {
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
    reload: Callable[..., "Picture"] | None = field(default=None, compare=False)  # takes a `needed_scale`
    thumbnail: np.ndarray | None = None  # in sRGB, if one was asked for

    def pixels_for(self, width: int) -> np.ndarray:
        """Return its pixels, decoded again if they were reduced to under this width."""
        if self.reload and self.pixels.shape[1] + 1 < min(width, self.width):
            return self.reload(needed_scale=lambda *_: width / self.width).pixels
        return self.pixels


def load(
    image: ImageLike,
    *,
    region: Region | None = None,
    needed_scale: NeededScale | None = None,
    colour: bool = False,
) -> Picture:
    """Decode `image`, or its `region` (x, y, width, height), to grey or sRGB.

    `needed_scale(width, height)` lets a large JPEG be decoded at a reduced size, no smaller than that scale. A PDF's
    page is drawn at just that scale.
    """
    reload = partial(load, image, region=region, colour=colour)
    with _opened(image) as (reader, name):
        if region is None:
            return replace(_decode(reader, name, needed_scale, colour), reload=reload)
        if reader.crops:
            reader.crop(box := clipped(region, *reader.size))
            reader.draft(needed_scale(box.width, box.height) if needed_scale else 1)
            return Picture(_decode(reader, name, None, colour).pixels, *box, reload)
        picture = _decode(reader, name, None, colour)
    left, top, width, height = box = clipped(region, picture.width, picture.height)
    return Picture(picture.pixels[top : top + height, left : left + width], *box)


def chunks_of(image: ImageLike) -> list[Chunk]:
    """Return the chunks in which `load_pages` can read an image: one, unless it is a long document or video.

    It raises as `check_header` does.
    """
    with _opened(image) as (reader, name):
        check_size(reader.size, name)
        return reader.chunks()


def load_pages(
    image: ImageLike,
    needed_scale: NeededScale,
    colour: bool = False,
    chunk: Chunk | None = None,
    thumbnail_side: int = 0,
) -> Iterator[tuple[Excerpt, Picture | ImageError]]:
    """Yield each page or chosen frame, of one chunk or of all. A bad page gives an error, and hides no other.

    A page that is read only in part gives its picture and then an error. Until the next page is asked for, loading
    the excerpt uses the file that is already open.
    """
    with _opened(image) as (reader, name):
        chunks = [chunk] if chunk else reader.chunks()
        for locator in chain.from_iterable(map(reader.locators, chunks)):
            excerpt = Excerpt(image, locator, reader if reader.repeatable else None)
            try:
                with reading(name):
                    _seek(reader, name, locator)
                    picture = _decode(reader, name, needed_scale, colour, thumbnail_side)
                fault = reader.fault
                if not reader.repeatable and (locator.page or 1) == reader.page_count():
                    reader.close()  # frees the full-size pixels before the caller sets to work
                yield excerpt, replace(picture, reload=partial(load, excerpt, colour=colour))
                if fault:
                    raise ImageError(name, fault)
            except ImageError as error:
                cause = f"{locator.label}: {error.cause}" if locator.label else error.cause
                yield excerpt, ImageError(name, cause, error.transient)
        if chunks and chunks[-1].fault:
            raise ImageError(name, chunks[-1].fault)


def excerpt_of(image: ImageLike, page: int | None = None, seconds: float | None = None) -> ImageLike:
    """Return the page or frame that a user asks for, in a form that can be read more than once."""
    image = detach(image) if is_open_file(image) else image
    if page is not None and seconds is not None:
        raise InputError("give a page or a time, not both")
    if seconds is not None and not (isinstance(seconds, Real) and 0 <= seconds < _MAX_SECONDS):
        raise InputError(f"seconds must be a time from the start of the video, not {seconds!r}")
    if seconds is not None:
        return Excerpt(image, Locator(seconds=float(seconds)))
    return image if page is None else Excerpt(image, Locator(whole_number("page", page, 1)))


def check_header(image: ImageLike) -> tuple[int, int]:
    """Return the stored size, or raise for a file that is too large, of an unknown kind or in need of an extra."""
    with _opened(image) as (reader, name):
        check_size(reader.size, name)
        return reader.size


def page_count(image: ImageLike) -> int | None:
    """Return the number of pages, or None for a video."""
    with _opened(image) as (reader, _):
        return None if reader.timed else reader.page_count()


def read_metadata(image: ImageLike) -> Metadata:
    """Read what a file says about its picture, without decoding the picture."""
    with _opened(image) as (reader, _):
        return reader.metadata()


def orientation_of(image: ImageLike) -> int:
    """Return EXIF's code for the turn that `load` gives the pixels. Some formats tell it only once decoded."""
    with _opened(image) as (reader, name):
        check_size(reader.size, name)
        reader.draft(1 / 8)
        return decode_in_turn(lambda: reader.decode().orientation, reader.held_pixels())


def detach(image: ImageLike) -> ImageLike:
    """Return the image in a form that its owner can no longer change or close, for work that happens later."""
    if isinstance(image, Image.Image | np.ndarray):
        return load(image, colour=True).pixels
    if is_open_file(image):
        return _content_of(image)
    return bytes(image) if isinstance(image, bytearray | memoryview) else image


def is_open_file(value: object) -> TypeGuard[IO[bytes]]:
    return callable(getattr(value, "read", None)) and not isinstance(value, Image.Image | os.PathLike)


def _content_of(file: IO[bytes]) -> bytes:
    """Read an open file from its start, and leave it open at the position that it had."""
    name = os.fsdecode(known) if isinstance(known := getattr(file, "name", None), str | bytes) else _NamedBytes.name
    if isinstance(file, io.TextIOBase) or iscoroutinefunction(file.read):
        raise InputError(f'{name} does not give bytes; open it with "rb", or pass its content')
    try:
        position = file.tell() if hasattr(file, "seekable") and file.seekable() else None
        if position:
            file.seek(0)
        content = _NamedBytes(file.read())
        if position is not None:
            file.seek(position)
    except (OSError, ValueError) as error:
        raise ImageError(name, f"it is closed or cannot be read ({error})") from error
    content.name = name
    return content


def file_of(image: ImageLike) -> str | None:
    """Return the absolute path, if `image` is given as one."""
    return os.path.abspath(os.path.expanduser(os.fsdecode(image))) if isinstance(image, str | os.PathLike) else None


@contextmanager
def _opened(image: ImageLike) -> Iterator[tuple[Reader, str]]:
    """Give a reader at the right page or time, and the name for messages. Any failure becomes an `ImageError`."""
    if isinstance(image, Excerpt):
        with nullcontext((image.reader, "")) if image.reader else _opened(image.image) as (reader, name), reading(name):
            _seek(reader, name, image.locator)
            yield reader, name
    elif path := file_of(image):
        if os.path.exists(path) and not os.path.isfile(path):  # opening a pipe would wait for ever
            raise ImageError(path, "it is a folder" if os.path.isdir(path) else "not a regular file")
        with reading(path), _BoundedFile(path) as stream:
            status = os.fstat(stream.fileno())
            version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            with closing(open_reader(OpenFile(stream, path, lambda: (path, version)))) as reader:
                yield reader, path
    elif is_open_file(image):
        with _opened(_content_of(image)) as opened:
            yield opened
    elif isinstance(image, bytes | bytearray | memoryview):
        content, name = image if isinstance(image, bytes) else bytes(image), getattr(image, "name", "the bytes")
        file = OpenFile(io.BytesIO(content), name, lambda: (len(content), hash(content)))
        with reading(name), closing(open_reader(file)) as reader:
            yield reader, name
    elif isinstance(image, np.ndarray):
        with reading("the array"):
            yield ArrayReader(image), "the array"
    elif isinstance(image, Image.Image):
        with reading("the PIL image"):
            yield ImageReader(image), "the PIL image"
    else:
        raise InputError(
            f"an image is a path, bytes, an open file, a PIL image or a numpy array, not {type(image).__name__}"
        )


def _seek(reader: Reader, name: str, locator: Locator) -> None:
    if locator.seconds is not None:
        if not reader.timed:
            raise ImageError(name, "it is not a video, so it has no times")
        reader.seek_time(locator.seconds)
    elif locator.page is not None:
        if not 1 <= locator.page <= (count := reader.page_count()):
            has = "a video has times" if reader.timed else f"its last is {count}"
            raise ImageError(name, f"it has no page {locator.page}; {has}")
        reader.seek(locator.page - 1)


def _decode(
    reader: Reader, name: str, needed_scale: NeededScale | None, colour: bool, thumbnail_side: int = 0
) -> Picture:
    check_size(reader.size, name)
    width, height = reader.size
    drafted = reader.draft(needed_scale(width, height)) if needed_scale else reader.crops

    def decoded() -> tuple[np.ndarray, np.ndarray | None, int]:
        image, orientation = reader.decode()
        thumbnail = _upright(thumbnail_of(image, thumbnail_side), orientation) if thumbnail_side else None
        return _upright(to_srgb(image) if colour else flatten(image, "L"), orientation), thumbnail, orientation

    pixels, thumbnail, orientation = decode_in_turn(decoded, reader.held_pixels())
    if not drafted:
        height, width = pixels.shape[:2]
    elif orientation in (5, 6, 7, 8):
        width, height = height, width
    return Picture(pixels, 0, 0, width, height, thumbnail=thumbnail)


def _upright(image: Image.Image, orientation: int) -> np.ndarray:
    return np.asarray(
        image.transpose(_TRANSPOSE_BY_ORIENTATION[orientation]) if orientation in _TRANSPOSE_BY_ORIENTATION else image
    )


def clipped(region: Region, full_width: int, full_height: int) -> Box:
    """Widen a region to whole pixels, and clip it to the image."""
    try:
        x, y, width, height = (float(value) for value in region)
    except (TypeError, ValueError):
        raise InputError(f"a region is four numbers (x, y, width, height), not {region!r}") from None
    text = f"{x:g},{y:g},{width:g},{height:g}"
    if not math.isfinite(x + y + width + height) or width <= 0 or height <= 0:
        raise InputError(f"the region {text} needs a finite position and a positive width and height")
    left, top = max(0, math.floor(x)), max(0, math.floor(y))
    right, bottom = min(full_width, math.ceil(x + width)), min(full_height, math.ceil(y + height))
    if left >= right or top >= bottom:
        raise InputError(f"the region {text} is outside the {full_width}x{full_height} image")
    return Box(left, top, right - left, bottom - top)
