"""Write-once HDF5 files of named arrays, read by memory mapping."""

import hashlib
import io
import mmap
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import h5py
import numpy as np

from cbir.atomic import atomic_write
from cbir.store.failures import damaged, translated

FILE_NAME = re.compile(r"[\w-]+-[0-9a-f]{32}\.(h5|offer)(\.tmp)?")
_ALIGNMENT = 64
_HEADER_BYTES = 8192
_CHECKED_ON_READ = 4 * 2**20  # hashing larger files at every opening would cost more than a search


class PartFile(NamedTuple):
    name: str
    size: int
    checksum: str


@dataclass(frozen=True)
class Pieces:
    """An array that is too large to join in memory, as at least one block of consecutive rows."""

    blocks: Sequence[np.ndarray]


def write_part(folder: Path, kind: str, arrays: Mapping[str, np.ndarray | Pieces], model: str = "") -> PartFile:
    """Write a new file durably. It belongs to the index once the catalogue names it."""
    path, digest = folder / f"{kind}-{uuid.uuid4().hex}.h5", hashlib.sha256()
    blocks = {name: array.blocks if isinstance(array, Pieces) else [array] for name, array in arrays.items()}
    with translated(path):
        folder.mkdir(exist_ok=True)
        with atomic_write(path) as temporary, open(temporary, "wb") as file:
            for chunk in _encode(blocks, {"part": kind, "model": model}):
                digest.update(chunk)
                file.write(chunk)
        return PartFile(path.name, path.stat().st_size, digest.hexdigest())


def _encode(blocks: Mapping[str, Sequence[np.ndarray]], attributes: Mapping[str, str]) -> Iterator[bytes | memoryview]:
    """Yield the bytes of the file.

    HDF5 lays it out in memory and never touches the disk: it can crash on a failed write.
    """
    header, offsets = io.BytesIO(), {}
    reserved = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    reserved.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    reserved.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    reserved.set_obj_track_times(False)
    layout = {"libver": ("v110", "v110"), "meta_block_size": _HEADER_BYTES, "alignment_interval": _ALIGNMENT}
    with h5py.File(header, "w", **layout) as file:
        file.attrs.update({name: np.bytes_(value or "-") for name, value in attributes.items()})
        for name, pieces in blocks.items():
            space = h5py.h5s.create_simple((sum(map(len, pieces)), *pieces[0].shape[1:]))
            dataset = h5py.h5d.create(file.id, name.encode(), h5py.h5t.py_create(pieces[0].dtype), space, reserved)
            if dataset.get_storage_size():
                offsets[name] = dataset.get_offset()
        file.flush()
        end = file.id.get_filesize()
    skeleton, written = header.getvalue(), 0
    for name in sorted(offsets, key=offsets.__getitem__):
        yield skeleton[written : offsets[name]].ljust(offsets[name] - written, b"\0")
        yield from (np.ascontiguousarray(piece).data for piece in blocks[name])
        written = offsets[name] + sum(piece.nbytes for piece in blocks[name])
    yield skeleton[written:].ljust(end - written, b"\0")


def fault_of(folder: Path, part: PartFile, thorough: bool) -> str | None:
    """Return what is wrong with a file, or None. It checks the size and, if `thorough`, the checksum."""
    path = folder / part.name
    with translated(path):
        try:
            if (size := path.stat().st_size) != part.size:
                return f"has {size} bytes, not {part.size}"
            if thorough:
                with open(path, "rb") as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() != part.checksum:
                        return "fails its checksum"
        except FileNotFoundError:
            return "is missing"
    return None


def read_part(folder: Path, part: PartFile, thorough: bool = False) -> dict[str, np.ndarray]:
    """Map a file's arrays, in today's layout. They are read-only, and hold the file until the last of them goes."""
    if fault := fault_of(folder, part, thorough or part.size <= _CHECKED_ON_READ):
        raise damaged(folder / part.name, fault)
    with _opened(path := folder / part.name) as file:
        return _adapted(_map_arrays(file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path))


def _adapted(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Add what a part of an older format lacks. Up to format 2, no signature of a feature was left to its posting."""
    if "feature_signatures" in arrays and "own_counts" not in arrays:
        no_bits = np.zeros(-(-len(arrays["feature_words"]) // 8), np.uint8)
        arrays |= {"own_counts": arrays["feature_counts"], "in_postings": no_bits}
    return arrays


def offset_of(mapped: np.ndarray) -> int:
    """Return where an array from `read_part` starts in its file."""
    return mapped.ctypes.data - np.frombuffer(cast(mmap.mmap, mapped.base), np.uint8).ctypes.data


def read_bytes(folder: Path, part: PartFile, start: int, end: int) -> bytes:
    with _opened(folder / part.name) as file:
        file.seek(start)
        return file.read(end - start)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with translated(path):
        try:
            with open(path, "rb") as file:
                yield file
        except FileNotFoundError:
            raise damaged(path, "is missing") from None


def read_unrecorded(path: Path) -> dict[str, np.ndarray]:
    """Map a file that no catalogue names, and that so has no checksum."""
    with translated(path), open(path, "rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
        return read_part(path.parent, PartFile(path.name, file.tell(), checksum))


def _map_arrays(file: BinaryIO, memory: mmap.mmap, path: Path) -> dict[str, np.ndarray]:
    try:
        with h5py.File(file, "r") as layout:
            return {
                name: np.ndarray(dataset.shape, dataset.dtype, memory, dataset.id.get_offset() if dataset.size else 0)
                for name, dataset in ((name, layout[name]) for name in layout)
            }
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise damaged(path, "has an unreadable header") from error
