"""ZIP and tar archives, read in memory. Files beside a picture give its metadata, as in a WebDataset sample."""

import bz2
import io
import json
import lzma
import os
import posixpath
import tarfile
import time
import zipfile
import zlib
from bisect import bisect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, BinaryIO

from cbir.errors import ImageError
from cbir.images.formats import suffix_of
from cbir.sources.protocols import (
    LIMITS,
    Item,
    Kind,
    Source,
    Wanted,
    attempt,
    check_length,
    too_compressed,
    unpacking,
)
from cbir.sources.remote import open_file

_SIDECARS = (".json", ".txt", ".cls")
_CHECKPOINT_BYTES = 4 << 20  # of a gzip stream, between two copies of its decompressor, which take 40 KB each
_MAX_SAMPLE_MEMBERS = 16  # names such as "scan.1.jpg" and "scan.2.jpg" would make a whole archive one sample
_UTF_8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1
# zipfile unpacks all that it has read of these at once, so it is given few enough bytes to bound the result.
_ZIP_STEPS = {zipfile.ZIP_BZIP2: 64, zipfile.ZIP_LZMA: 4096}


def _sample_of(name: str) -> str:
    """Return WebDataset's key: the name up to the first dot after its folder."""
    folder, file = posixpath.split(name)
    return posixpath.join(folder, file.partition(".")[0])


def _sidecars_of(name: str) -> Iterator[str]:
    for stem in dict.fromkeys([_sample_of(name), posixpath.splitext(name)[0]]):
        yield from (stem + suffix for suffix in _SIDECARS)


class _Archive(Source):
    def _metadata(self, sidecars: Mapping[str, bytes | ImageError]) -> dict[str, Any]:
        """Return the fields of a sample's JSON, with its text as `txt` and its class as `cls`."""
        metadata: dict[str, Any] = {}
        for name, content in sidecars.items():
            if isinstance(content, ImageError) and content.transient:
                raise content
            try:
                if isinstance(content, ImageError):
                    raise ValueError(content.cause)
                text, kind = content.decode("utf-8-sig").strip(), suffix_of(name)[1:]
                value = (
                    json.loads(text) if kind == "json" else int(text) if kind == "cls" and text.isdecimal() else text
                )
            except (ValueError, RecursionError) as error:
                self.notices.append(f"left out the metadata in {self.location}/{name}: {error}")
                continue
            metadata |= value if isinstance(value, dict) else {kind: value}
        return metadata

    def _is_sidecar(self, name: str) -> bool:
        return name.endswith(_SIDECARS)


class Zip(_Archive):
    """A member's address is its place in the archive's directory, and its version is its size and CRC."""

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        with unpacking(self.location):
            file = self._opened.enter_context(open_file(self.location))
            size, archive = file.seek(0, os.SEEK_END), zipfile.ZipFile(file)
        if sum(member.compress_size for member in archive.infolist()) > size:  # they share their bytes
            raise too_compressed(self.location)
        return archive

    @cached_property
    def _refused(self) -> set[zipfile.ZipInfo]:
        """The members that are packed beyond the ratio, and that the archive's allowance does not cover."""
        refused, left = set(), LIMITS.allowance_bytes
        for member in sorted(self._archive.infolist(), key=lambda member: member.file_size):
            if member.file_size > LIMITS.max_ratio * member.compress_size and (left := left - member.file_size) < 0:
                refused.add(member)
        return refused

    def items(self, wanted: Wanted) -> Iterator[Item]:
        members = [(_name_of(member), member) for member in self._archive.infolist()]
        places = {name: str(at) for at, (name, _) in enumerate(members)}
        for at, (name, member) in enumerate(members):
            if member.filename.endswith("/") or self._is_sidecar(name) or not self._is_picture(name):
                continue
            item = Item(self._id_of(name), Kind.ZIP, str(at), f"{member.file_size} {member.CRC}")
            content = attempt(self.read, str(at)) if wanted(item.id, item.version) else None
            texts = {each: attempt(self._text, places[each]) for each in _sidecars_of(name) if each in places}
            modified = int(time.mktime((*member.date_time, 0, 0, -1))) * 10**9
            yield item._replace(metadata=self._metadata(texts), modified=modified, content=content)

    def read(self, address: str, side: int | None = None) -> bytes:
        return self._unpack(address, LIMITS.max_item_bytes)

    def _text(self, address: str) -> bytes:
        return self._unpack(address, LIMITS.max_text_bytes)

    def _unpack(self, address: str, limit: int) -> bytes:
        with unpacking(self.location):
            check_length(self.location, (member := self._archive.infolist()[int(address)]).file_size, limit)
            if member in self._refused:
                raise too_compressed(self.location)
            if member.flag_bits & _ENCRYPTED_FLAG:
                raise ImageError(self.location, "it is encrypted")
            file: Any
            with self._archive.open(member) as file:
                file.MIN_READ_SIZE = step = _ZIP_STEPS.get(member.compress_type, 1 << 20)
                return b"".join(iter(lambda: file.read1(step), b""))


def _name_of(member: zipfile.ZipInfo) -> str:
    """Return a member's name. macOS and Info-ZIP write UTF-8 without saying so."""
    with suppress(UnicodeError):
        return member.filename if member.flag_bits & _UTF_8_FLAG else member.filename.encode("cp437").decode()
    return member.filename


class _Gzip:
    """A gzip stream that can go back without starting over each time, as in zlib's example zran.c.

    It keeps checkpoints only once it has had to go back, so that reading it through takes constant memory.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._at, self._unread = file, 0, b""
        self._inflater = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self._checkpoints, self._keeps = [(0, 0, self._inflater.copy())], False  # unpacked and packed offsets

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int) -> int:
        self._keeps |= offset < self._at
        at, packed, inflater = self._checkpoints[bisect(self._checkpoints, offset, key=lambda each: each[0]) - 1]
        if offset < self._at or at > self._at:
            self._file.seek(packed)
            self._at, self._unread, self._inflater = at, b"", inflater.copy()
        while self._at < offset and self._next(min(offset - self._at, _CHECKPOINT_BYTES)):
            pass
        return self._at

    def read(self, size: int) -> bytes:
        end = self._at + size
        return b"".join(iter(lambda: self._next(end - self._at) if self._at < end else b"", b""))

    def _next(self, most: int) -> bytes:
        """Return some more bytes, or none at the end."""
        if self._keeps and self._at >= self._checkpoints[-1][0] + _CHECKPOINT_BYTES:
            self._checkpoints.append((self._at, self._file.tell() - len(self._unread), self._inflater.copy()))
        while True:
            packed = self._unread or self._file.read(1 << 16)
            if self._inflater.eof:  # several streams may follow each other
                self._inflater = self._checkpoints[0][2].copy()
            unpacked = self._inflater.decompress(packed, most)
            self._unread = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            if unpacked or not packed:
                self._at += len(unpacked)
                return unpacked


_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": _Gzip, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}


class _Unpacked(io.RawIOBase):
    """A tar's bytes, which it refuses to read in huge pieces or far beyond the size of the packed file."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        head, self._name, self.latest = file.read(tarfile.BLOCKSIZE), name, b""
        decompress = next((each for magic, each in _DECOMPRESSORS.items() if head.startswith(magic)), None)
        packed = decompress and head[257:262] != b"ustar"
        self._end = LIMITS.allowance_bytes + LIMITS.max_ratio * file.seek(0, os.SEEK_END) if packed else None
        file.seek(0)
        self._file = decompress(file) if decompress and packed else file

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._check(offset)
        return self._file.seek(offset)

    def read(self, size: int = -1) -> bytes:
        check_length(self._name, size)
        self._check(self.tell() + size)
        self.latest = self._file.read(max(size, 0))
        return self.latest

    def _check(self, offset: int) -> None:
        if self._end is not None and offset > self._end:
            raise too_compressed(self._name)


class Tar(_Archive):
    """A member's address is its offset and length. It has no checksum, so its version is the archive's."""

    @cached_property
    def _file(self) -> Any:
        return _Unpacked(self._opened.enter_context(open_file(self.location)), self.location)

    def items(self, wanted: Wanted) -> Iterator[Item]:
        pictures: list[tuple[str, Item]] = []
        texts: dict[str, bytes | ImageError] = {}
        latest, fault = "", None
        try:
            for member in self._members():
                name, address = member.name, f"{member.offset_data} {member.size}"
                is_full = len(pictures) + len(texts) >= _MAX_SAMPLE_MEMBERS
                group = (lambda name: posixpath.splitext(name)[0]) if is_full else _sample_of
                if group(name) != group(latest):
                    yield from self._described(pictures, texts)
                    pictures, texts = [], {}
                latest = name
                if self._is_sidecar(name):
                    texts[name] = attempt(self._unpack, address, LIMITS.max_text_bytes)
                elif self._is_picture(name):
                    modified = int(member.mtime) * 10**9
                    item = Item(self._id_of(name), Kind.TAR, address, self._version, modified=modified)
                    content = attempt(self.read, address) if wanted(item.id, item.version) else None
                    pictures.append((name, item._replace(content=content)))
        except ImageError as error:
            fault = error
        yield from self._described(pictures, texts)
        if fault:
            raise fault

    def _described(self, pictures: list[tuple[str, Item]], texts: Mapping[str, bytes | ImageError]) -> Iterator[Item]:
        for name, item in pictures:
            own = {each: texts[each] for each in _sidecars_of(name) if each in texts}
            yield item._replace(metadata=self._metadata(own))

    def _members(self) -> Iterator[tarfile.TarInfo]:
        """Yield the regular files. Links are never followed."""
        with unpacking(self.location):
            archive: Any = tarfile.TarFile(fileobj=self._file, encoding="utf-8")
            while member := archive.next():
                archive.members.clear()  # or it would keep every header
                if member.size < 0:
                    break
                if member.isreg() and not member.issparse():
                    yield member
            if self._file.latest != bytes(tarfile.BLOCKSIZE):  # tarfile takes any bad header for the end
                raise ImageError(self.location, "it is cut off or damaged before its end")

    def read(self, address: str, side: int | None = None) -> bytes:
        return self._unpack(address, LIMITS.max_item_bytes)

    def _unpack(self, address: str, limit: int) -> bytes:
        offset, size = map(int, address.split())
        check_length(self.location, size, limit)
        with unpacking(self.location):
            self._file.seek(offset)
            if len(content := self._file.read(size)) < size:
                raise ImageError(self.location, "the archive is cut off", transient=True)
            return content
