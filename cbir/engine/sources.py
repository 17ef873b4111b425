"""What gets indexed, and turning one such source into features."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cbir.errors import ImageError
from cbir.features import Extractor, Features, Frame, embedding
from cbir.images import ImageLike, Region, check_header, load, load_pages
from cbir.images.formats import reading
from cbir.store.files import Files, Record, Stamp

BATCH = 128  # images: the most work that a crash can undo


@dataclass(frozen=True)
class Source:
    """A file, or an image under the user's own id."""

    path: str | None
    name: str | None = None
    content: bytes | np.ndarray | ImageError | None = None  # for an image without a file
    previous: Record | None = None  # what the index holds for it now

    @property
    def label(self) -> str:
        return (self.path or "") if self.name is None else self.name


class Wanted(NamedTuple):
    """What an index takes from the pixels besides the local features."""

    embeddings: bool = False


class Page(NamedTuple):
    number: int | None
    features: Features
    embedding_input: np.ndarray | None


@dataclass
class Extraction:
    path: str | None
    name: str | None
    previous: Record | None
    stamp: Stamp = field(default_factory=Stamp)
    digest: bytes | None = None
    pages: list[Page] = field(default_factory=list)
    page_numbers: list[int | None] = field(default_factory=list)  # what is left of `pages` once they are written
    problem: ImageError | None = None
    unchanged: bool = False


def fingerprint(image: str | bytes | np.ndarray) -> tuple[Stamp, bytes]:
    """The stamp and SHA-256 of a file, of encoded bytes or of pixels."""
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


def records_of_file(files: Files, path: str) -> list[Record]:
    """The records of this very file, by whichever path it was indexed. Copies of it do not count."""
    records = {record.id: record for record in files.under([path]).values() if record.path == path}
    with suppress(ImageError):
        stamp, digest = fingerprint(path)
        records |= {twin.id: twin for twin in files.with_content(stamp.size, digest) if same_file(twin.path, path)}
    return list(records.values())


def embedding_input(image: ImageLike, page: int | None, frame: Frame, region: Region | None = None) -> np.ndarray:
    """What the model sees: the picture in colour, in the handedness of its local features."""
    picture = load(image, region=region, page=page, needed_scale=embedding.needed_scale, colour=True)
    return embedding.model_input(picture.pixels, bool(frame.flipped))


def extract(extractor: Extractor, wanted: Wanted, source: Source) -> Extraction:
    """Never raises for a bad image: the result carries the problem, with any pages that did read."""
    result, previous = Extraction(source.path, source.name, source.previous), source.previous
    try:
        if isinstance(source.content, ImageError):
            raise source.content
        image = source.path or "" if source.content is None else source.content
        if isinstance(image, str):
            with reading(image):
                result.stamp = Stamp.of(os.stat(image))
            check_header(image)  # before hashing what may be gigabytes
        result.stamp, result.digest = fingerprint(image)
        if previous and not previous.problem and (previous.digest, previous.path) == (result.digest, source.path):
            result.unchanged = True
        else:
            _extract_pages(extractor, wanted, image, result)
    except ImageError as error:
        result.problem = error
    if result.problem:  # a fresh error, as the traceback would keep the decoder's buffers alive
        result.problem = ImageError(source.label, result.problem.cause, result.problem.passing)
    return result


def _extract_pages(extractor: Extractor, wanted: Wanted, image: ImageLike, result: Extraction) -> None:
    for page, picture in load_pages(image, extractor.scale):
        if isinstance(picture, ImageError):
            result.problem = result.problem if result.problem and result.problem.passing else picture
        else:
            features = extractor.extract(picture)
            result.pages.append(
                Page(page, features, embedding_input(image, page, features.frame) if wanted.embeddings else None)
            )
