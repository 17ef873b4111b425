"""Recognising a file or an array by its content."""

import hashlib
import os
from contextlib import suppress
from typing import Any

import numpy as np

from cbir.errors import ImageError
from cbir.images import Excerpt, ImageLike, detach, file_of
from cbir.images.formats import reading
from cbir.store import Catalogue, Record, Stamp


def fingerprint(image: str | bytes | np.ndarray) -> tuple[Stamp, bytes]:
    """Return the stamp and SHA-256 of a file, of encoded bytes or of pixels."""
    if isinstance(image, np.ndarray):
        digest = hashlib.sha256(repr(image.shape).encode())
        digest.update(np.ascontiguousarray(image).data)
        return Stamp(image.nbytes), digest.digest()
    if isinstance(image, bytes):
        return Stamp(len(image)), hashlib.sha256(image).digest()
    with reading(image):
        stamp = Stamp.of(os.stat(image))  # before reading, so that a write during it shows at the next update
        if not os.path.isfile(image):
            raise ImageError(image, "not a regular file")
        with open(image, "rb") as file:
            return stamp, hashlib.file_digest(file, "sha256").digest()


def same_file(first: str | None, second: str) -> bool:
    with suppress(OSError):
        return first is not None and os.path.samefile(first, second)
    return False


def short_hash(digest: bytes | None) -> int:
    """Return the first bytes of a digest, which is what a segment keeps of it."""
    return int.from_bytes((digest or b"")[:8])


def records_of_image(catalogue: Catalogue, image: ImageLike) -> list[Record]:
    """Return the records of this very file, by whichever path it was indexed; or, without a file, of this content."""
    image = image.image if isinstance(image, Excerpt) else image
    content: Any = (path := file_of(getattr(image, "filename", None) or image)) or detach(image)
    records = {record.id: record for record in catalogue.under([path] if path else []).values() if record.path == path}
    with suppress(ImageError):
        stamp, digest = fingerprint(content)
        twins = catalogue.with_content(stamp.size, digest)
        records |= {twin.id: twin for twin in twins if not path or same_file(twin.path, path)}
    return list(records.values())
