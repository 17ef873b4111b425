"""The interface of a source: it lists items with a version, and reads one."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from importlib.util import find_spec
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias, TypeVar

from cbir.errors import ImageError
from cbir.images.finding import is_litter
from cbir.images.formats import has_image_suffix, install_advice, reading, suffix_of


@dataclass(frozen=True)
class SourceParameters:
    """Limits on what is unpacked and fetched."""

    max_item_bytes: int = 512 << 20  # an item is held in memory
    max_text_bytes: int = 1 << 20  # of a sample's JSON, text or class
    max_manifest_bytes: int = 128 << 20
    max_ratio: int = 100  # of unpacked to packed bytes; photos have about 1, and archive bombs 1,000 or more
    allowance_bytes: int = 128 << 20  # that an archive may unpack beyond that ratio, as its blank pages do
    fetchers: int = 16  # requests at a time
    per_host: int = 12  # of those, to one host
    timeout_seconds: float = 30  # to connect, and between two bytes
    attempts: int = 5
    backoff_seconds: float = 0.25  # before the second attempt; it doubles each time
    max_wait_seconds: float = 120  # a longer Retry-After is left to a later update
    failures_to_give_up: int = 16  # of requests in a row, after which a host counts as down
    down_seconds: float = 10  # for which such a host is not asked
    cache_bytes: int = 128 << 20  # of pictures that were read again, as for a comparison
    idle_seconds: float = 5  # after which the archives that were opened for that are closed


LIMITS = SourceParameters()
T = TypeVar("T")


class Kind(StrEnum):
    ZIP = "zip"
    TAR = "tar"
    PARQUET = "parquet"
    IIIF = "iiif"
    FOLDER = "folder"  # at a URL, as in a bucket
    FILE = "file"  # likewise


class Item(NamedTuple):
    """A picture in a source or, without an address, a further source."""

    id: str  # its source's location, then its own name
    kind: str  # of the source that reads it
    address: str | None  # by which that source finds it again
    version: str = ""  # it changes with the content; empty if that cannot be told
    metadata: Mapping[str, Any] = MappingProxyType({})
    modified: int = 0  # in nanoseconds
    numbered: bool = False  # its id is only a row's number, which may pass to another picture
    content: bytes | ImageError | None = None  # if listing has read it on the way


Wanted: TypeAlias = Callable[[str, str], bool]  # whether the content of this id, in this version, is needed


class Source(ABC):
    """Pictures that are not files in a local folder. Every failure is an `ImageError` that holds no credentials."""

    concurrent = False  # whether many threads may read at once

    def __init__(self, location: str, version: str = "", content: bytes | None = None) -> None:
        self.location, self._version, self._content = location, version, content
        self.passed_over = Counter[str]()  # other files, by extension
        self.notices: list[str] = []
        self._opened, self._names = ExitStack(), Counter[str]()

    def version(self) -> str:
        """Return a text that changes whenever an item does, or an empty one if only a listing can tell."""
        return self._version

    @abstractmethod
    def items(self, wanted: Wanted) -> Iterator[Item]:
        """Yield what it holds. One that is read as a stream gives the `wanted` items their content."""

    @abstractmethod
    def read(self, address: str, side: int | None = None) -> bytes:
        """Return an item's content. An image service reduces the picture to `side` pixels on its long side."""

    def close(self) -> None:
        self._opened.close()

    def _id_of(self, name: str) -> str:
        """Return the id for a member's name, which is only ever text. A name that comes again is numbered."""
        self._names[name] += 1
        return f"{self.location}{f'#{count}' if (count := self._names[name]) > 1 else ''}/{name}"

    def _is_picture(self, name: str) -> bool:
        """Return whether a member is to be indexed, and count it if it is some other file."""
        if is_hidden(name):
            return False
        if not has_image_suffix(name):
            self.passed_over[suffix_of(name)] += 1
        return has_image_suffix(name)


def is_hidden(name: str) -> bool:
    """Return whether a member is a system's own file, or lies in a bin or a cache."""
    return any(is_litter(part) for part in name.split("/") if part != "Trash")  # that one is told by the disk


def attempt(read: Callable[..., T], *arguments: Any) -> T | ImageError:
    """Return what `read` gives, or its error without a traceback."""
    try:
        return read(*arguments)
    except ImageError as error:
        return ImageError(error.name, error.cause, error.transient)


def check_length(name: str, length: int, limit: int | None = None) -> None:
    if length > (limit := limit or LIMITS.max_item_bytes):
        raise ImageError(name, f"larger than the limit of {limit >> 20} MB")


def too_compressed(name: str) -> ImageError:
    return ImageError(name, f"it unpacks to over {LIMITS.max_ratio} times its size, as an archive bomb does")


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    """Turn whatever the reader of an archive raises into an `ImageError`."""
    try:
        with reading(name):
            yield
    except ImageError as error:
        raise ImageError(name, error.cause.replace("damaged image data", "damaged"), error.transient) from None


def require(module: str, name: str) -> None:
    if not find_spec(module):
        raise ImageError(name, f"it {install_advice('sources')}", transient=True)
