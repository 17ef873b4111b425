"""Finding out which kind of source a path or URL is, opening it, and reading one of its items again later."""

import hashlib
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cbir.errors import ImageError
from cbir.images.finding import archive_kind
from cbir.images.formats import reading
from cbir.sources import remote
from cbir.sources.archives import Tar, Zip
from cbir.sources.buckets import Files
from cbir.sources.iiif import Iiif, looks_like_manifest
from cbir.sources.parquet import Parquet
from cbir.sources.protocols import LIMITS, Item, Kind, Source
from cbir.urls import is_url, is_web_url

SOURCES: dict[str, type[Source]] = {
    Kind.ZIP: Zip,
    Kind.TAR: Tar,
    Kind.PARQUET: Parquet,
    Kind.IIIF: Iiif,
    Kind.FOLDER: Files,
    Kind.FILE: Files,
}
_MAGIC = {b"PK\x03\x04": Kind.ZIP, b"PAR1": Kind.PARQUET, b"\x1f\x8b": Kind.TAR}
_HEAD_BYTES = 1 << 16
_MAX_OPEN = 32


def kind_of_file(path: str) -> str | None:
    """Return the kind of source that a local file is, or None for any other file."""
    if not os.path.isfile(path):
        return None
    if path.lower().endswith((".json", ".jsonld")):
        with suppress(OSError), open(path, "rb") as file:
            return Kind.IIIF if looks_like_manifest(file.read(_HEAD_BYTES)) else None
    return archive_kind(path)


def probe(location: str, kind: str = "", version: str = "") -> Item:
    """Return what is at a path or public URL now: a source, or one picture.

    `kind` and `version` are what was there before. A server is asked for the content only if that has changed.
    """
    if not is_url(location):
        return Item(location, archive_kind(location) or Kind.IIIF, None, _local_version(location))
    if not is_web_url(location):
        details = remote.details_of(location)
        if details["type"] == "directory":
            return Item(location, Kind.FOLDER, None)
        found = archive_kind(location) or (Kind.IIIF if location.lower().endswith(".json") else Kind.FILE)
        address = location if found == Kind.FILE else None
        return Item(location, found, address, remote.version_in(details), modified=remote.modified_in(details))

    def archive_in(head: bytes) -> str | None:
        by_content = (each for magic, each in _MAGIC.items() if head.startswith(magic))
        return archive_kind(location.partition("?")[0]) or next(by_content, None)

    content, version = remote.download(location, version, suffices=archive_in)
    if content is None:
        return Item(location, kind, location if kind == Kind.FILE else None, version)
    if archive := archive_in(content):
        return Item(location, archive, None, version)
    if content[:_HEAD_BYTES].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return Item(location, Kind.IIIF, None, content=content)
    if content[:_HEAD_BYTES].lstrip().lower().startswith((b"<!doctype", b"<html")):  # such as a page to log in
        raise ImageError(location, "it is a web page; give the URL of a picture, an archive or a manifest", True)
    return Item(location, Kind.FILE, location, version, content=content)


def _local_version(path: str) -> str:
    with reading(path):
        status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class _OpenSources:
    """Keeps archives open between reads, as finding a member costs far more than reading it, and recent contents."""

    def __init__(self) -> None:
        self._lock, self._closing, self._close_at = threading.Lock(), False, 0.0
        self._idle: list[tuple[object, Source]] = []
        self._contents, self._bytes = OrderedDict[object, bytes](), 0

    @contextmanager
    def lent(self, kind: str, location: str) -> Iterator[Source]:
        """Yield a source that no other thread is using. One that fails is closed."""
        key = location, SOURCES[kind].concurrent or is_url(location) or _local_version(location)
        with self._lock:
            at = next((at for at, (known, _) in reversed(list(enumerate(self._idle))) if known == key), None)
            source = SOURCES[kind](location) if at is None else self._idle.pop(at)[1]
        try:
            yield source
        except BaseException:
            source.close()
            raise
        with self._lock:
            self._idle += [(key, source)] * (not source.concurrent)
            if len(self._idle) > _MAX_OPEN:
                self._idle.pop(0)[1].close()
            self._close_at = time.monotonic() + LIMITS.idle_seconds
            if self._idle and not self._closing:
                self._closing = True
                threading.Thread(target=self._close_when_unused, name="cbir archives", daemon=True).start()

    def _close_when_unused(self) -> None:
        """Let go of the archives, so that their drive can be ejected and Windows can replace them."""
        while (wait := self._close_at - time.monotonic()) > 0:
            time.sleep(wait)
        self._closing = False
        self.close()

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for _, source in idle:
            source.close()

    def recall(self, key: object) -> bytes | None:
        with self._lock:
            if key in self._contents:
                self._contents.move_to_end(key)
            return self._contents.get(key)

    def keep(self, key: object, content: bytes) -> None:
        with self._lock:
            self._bytes += len(content) - len(self._contents.pop(key, b""))
            self._contents[key] = content
            while self._bytes > LIMITS.cache_bytes:
                self._bytes -= len(self._contents.popitem(last=False)[1])


_open = _OpenSources()
if hasattr(os, "register_at_fork"):  # a child would share its parent's positions in the files
    os.register_at_fork(after_in_child=lambda: _OpenSources.__init__(_open))


def start_afresh() -> None:
    """Close the archives that were left open, and ask again the hosts that were down."""
    _open.close()
    remote.forget_failures()


@dataclass(frozen=True)
class ItemFile:
    """An indexed item as an open file, which goes wherever an image does. Nothing is fetched until it is read."""

    name: str
    kind: str
    location: str
    address: str
    digest: bytes | None  # of the content when it was indexed
    side: int | None = None  # to ask of an image service

    def read(self) -> bytes:
        """Return the content, which is kept in memory for a while."""
        if (content := _open.recall(self)) is None:
            _open.keep(self, content := self.fetch())
        return content

    def fetch(self) -> bytes:
        try:
            with _open.lent(self.kind, self.location) as source:
                content = source.read(self.address, self.side)
                # An image service makes each size anew, so its bytes say nothing.
                if self.digest and self.kind != Kind.IIIF and hashlib.sha256(content).digest() != self.digest:
                    raise ImageError(self.name, "it has changed since it was indexed")
        except ImageError as error:
            raise ImageError(self.name, error.cause, transient=True) from None
        return content
