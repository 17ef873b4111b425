"""One reader for each kind of file. To add one, write a `Reader` and give it a row in `formats.FORMATS`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, BinaryIO, NamedTuple

from PIL import ExifTags, Image

from cbir.locators import WHOLE, Locator

_CHUNK_PAGES = 8  # the pages of a document that are extracted together


class OpenFile(NamedTuple):
    stream: BinaryIO
    name: str
    identity: Callable[[], Hashable]  # gives a key for caches, which changes with the content


class Metadata(NamedTuple):
    """What a file says about its picture."""

    xmp: bytes = b""
    iptc: bytes = b""
    exif: Mapping[str, Any] = MappingProxyType({})  # some of its tags, by name
    times: tuple[str, ...] = ()  # when it was taken, in a format without EXIF, the most reliable first
    steps: tuple[int, ...] = ()  # a JPEG's quantisation table for brightness
    raw: bool = False
    more: bool = False  # the file holds more than this picture: an animation, layers or other views


class Decoded(NamedTuple):
    image: Image.Image  # in any mode, with its colour profile as `info["icc_profile"]`
    orientation: int = 1  # EXIF's code for the turn that it still needs


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


class Chunk(NamedTuple):
    """A piece of a file that can be read by itself: pages counted from 0, or seconds."""

    start: float
    stop: float
    fault: str = ""  # what is not read beyond it, and why


class OtherFormatError(Exception):
    """The file only starts like one of this reader's."""


class Reader(ABC):
    """Reads the pages of an `OpenFile`. It starts at the first, and reads no more than the header until asked."""

    size: tuple[int, int]  # of the current page as stored: width, height
    always_paged = False  # whether a lone page has a number
    timed = False  # whether it has `seek_time`
    crops = False  # whether it has `crop`, and draws a page at any size
    repeatable = False  # whether a page can be decoded again, in another way
    fault = ""  # what the latest `decode` had to leave out of its page

    @abstractmethod
    def decode(self) -> Decoded:
        """Decode the current page."""

    def page_count(self) -> int:
        return 1

    def seek(self, index: int) -> None:
        """Go to a page, counted from 0."""
        return

    def seek_time(self, seconds: float) -> None:
        """Go to the frame that is on screen at this time."""
        raise NotImplementedError

    def chunks(self) -> list[Chunk]:
        """Split the file into chunks whose features fit in memory."""
        count = self.page_count()
        return [Chunk(first, min(first + _CHUNK_PAGES, count)) for first in range(0, count, _CHUNK_PAGES)]

    def locators(self, chunk: Chunk) -> Iterator[Locator]:
        """Yield the pages or times of a chunk that are to be indexed."""
        if self.always_paged or self.page_count() > 1:
            return (Locator(index + 1) for index in range(int(chunk.start), int(chunk.stop)))
        return iter([WHOLE])

    def crop(self, box: Box) -> None:
        """Make the next `decode` give only this part."""
        raise NotImplementedError

    def draft(self, scale: float) -> bool:
        """Allow `decode` to reduce the page, to no less than `scale`. Says whether it will."""
        return False

    def held_pixels(self) -> int:
        """Return how many pixels `decode` has in memory at once."""
        return self.size[0] * self.size[1]

    def metadata(self) -> Metadata:
        return Metadata()

    def close(self) -> None:
        """Let go of the pixels. It may be called twice."""
        return


def decode_with_orientation(image: Image.Image) -> Decoded:
    """Decode a Pillow image, and return it with the orientation that its EXIF or XMP gives."""
    image.load()  # first, as plugins that turn the pixels then drop the tag
    try:
        return Decoded(image, int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    except Exception:  # a viewer shows a picture with broken metadata unturned
        return Decoded(image)
