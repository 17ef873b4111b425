"""One reader for each kind of file. To add one, write a `Reader` and give it a row in `formats.FORMATS`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from types import MappingProxyType
from typing import Any, BinaryIO, NamedTuple

from PIL import ExifTags, Image


class Source(NamedTuple):
    file: BinaryIO
    name: str
    identity: Callable[[], Hashable]  # changes with the content: a key for what is costly to find out


class Metadata(NamedTuple):
    xmp: bytes = b""
    iptc: bytes = b""
    exif: Mapping[str, Any] = MappingProxyType({})  # some of its tags, by name
    times: tuple[str, ...] = ()  # when it was taken, in a format without EXIF, the most reliable first
    steps: tuple[int, ...] = ()  # to which a JPEG rounds the 64 frequencies of its brightness
    raw: bool = False
    more: bool = False  # the file holds more than this picture: an animation, layers or other views


class Decoded(NamedTuple):
    image: Image.Image  # in any mode, with its colour profile as `info["icc_profile"]`
    orientation: int = 1  # EXIF's code for the turn that it still needs


class OtherFormatError(Exception):
    """The file only starts like one of this reader's."""


class Reader(ABC):
    """An open file, at its first page. It is made from a `Source`, and reads no more than the header until asked."""

    size: tuple[int, int]  # of the current page as stored: width, height

    @abstractmethod
    def decode(self) -> Decoded:
        """The current page."""

    def page_count(self) -> int:
        return 1

    def seek(self, index: int) -> None:
        """Go to a page, counted from 0."""
        return

    def draft(self, scale: float) -> bool:
        """Allow `decode` to reduce the page, to no less than `scale`. Says whether it will."""
        return False

    def held_pixels(self) -> int:
        """How many `decode` has in memory at once."""
        return self.size[0] * self.size[1]

    def metadata(self) -> Metadata:
        return Metadata()

    def close(self) -> None:
        """Let go of the pixels. It may be called twice."""
        return


def loaded(image: Image.Image) -> Decoded:
    """A Pillow image's pixels, with the orientation that its EXIF or XMP gives."""
    image.load()  # first, as plugins that turn the pixels then drop the tag
    try:
        return Decoded(image, int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    except Exception:  # a viewer shows a picture with broken metadata unturned
        return Decoded(image)
