"""What gets indexed, and turning one such source into features."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cbir.engine.snapshot import previews
from cbir.engine.snapshot.dates import read_taken
from cbir.engine.snapshot.identity import fingerprint
from cbir.engine.snapshot.pictures import as_jpeg, embedding_input, preview_as_picture, reduced
from cbir.errors import ImageError
from cbir.features import Extractor, Features, Frame
from cbir.images import Excerpt, ImageLike, check_header, load_pages
from cbir.images.formats import reading
from cbir.locators import Locator
from cbir.store import Record, Stamp


@dataclass(frozen=True)
class Source:
    """A file, or an image under the user's own id."""

    path: str | None
    name: str | None = None
    content: bytes | np.ndarray | ImageError | None = None  # for an image without a file
    previous: Record | None = None  # what the index holds for it now
    metadata: Mapping[str, str] | None = None  # as JSON, in place of what it has
    taken: str | None = None  # if `content` no longer tells

    @property
    def label(self) -> str:
        return (self.path or "") if self.name is None else self.name


class Page(NamedTuple):
    locator: Locator
    features: Features
    embedding_input: np.ndarray | None
    preview: bytes = b""  # a JPEG, of an image under an id
    key: int | None = None  # if it must keep the one that it has


@dataclass
class Extraction:
    path: str | None
    name: str | None
    previous: Record | None
    stamp: Stamp = field(default_factory=Stamp)
    digest: bytes | None = None
    pages: list[Page] = field(default_factory=list)
    keys: dict[Locator, int] = field(default_factory=dict)  # what is left of `pages` once they are written
    problem: ImageError | None = None
    unchanged: bool = False
    metadata: Mapping[str, str] | None = None
    taken: str | None = None


def extract(extractor: Extractor, semantic: bool, source: Source) -> Extraction:
    """Never raises for a bad image: the result carries the problem, with any pages that did read."""
    result, previous = Extraction(source.path, source.name, source.previous, metadata=source.metadata), source.previous
    try:
        if isinstance(source.content, ImageError):
            raise source.content
        image = source.path or "" if source.content is None else source.content
        if isinstance(image, str):
            with reading(image):
                result.stamp = Stamp.of(os.stat(image))
            check_header(image)  # before hashing what may be gigabytes
        result.stamp, result.digest = fingerprint(image)
        settled = previous and not previous.problem and not previous.passing
        if previous and settled and (previous.digest, previous.path) == (result.digest, source.path):
            result.unchanged = True
        else:
            _extract_pages(extractor, semantic, image, result)
            result.taken = source.taken or read_taken(image)
    except ImageError as error:
        result.problem = error
    if result.problem:  # a fresh error, as the traceback would keep the decoder's buffers alive
        result.problem = ImageError(source.label, result.problem.cause, result.problem.passing)
    return result


def extract_previews(
    extractor: Extractor, semantic: bool, record: Record, pages: Mapping[Locator, tuple[bytes, Frame]]
) -> Extraction:
    """An entry that has no file, again: from each page's preview, and the frame that it had."""
    result = Extraction(record.path, record.name, record, record.stamp, record.digest, taken=record.taken)
    for locator, (preview, frame) in pages.items():
        features = extractor.extract(preview_as_picture(record.label, preview, frame, extractor))
        seen = embedding_input(preview, features.frame.flipped) if semantic else None
        result.pages.append(Page(locator, features, seen, preview))
    return result


def _extract_pages(extractor: Extractor, semantic: bool, image: ImageLike, result: Extraction) -> None:
    for locator, picture in load_pages(image, extractor.scale, extractor.detector.needs_colour):
        if isinstance(picture, ImageError):
            result.problem = result.problem if result.problem and result.problem.passing else picture
        else:
            features = extractor.extract(picture)
            side = max(previews.LEAST_SIDE, *features.frame[:2])  # enough to extract it again
            preview = b"" if result.name is None else as_jpeg(reduced(Excerpt(image, locator), side).pixels)
            seen = embedding_input(Excerpt(image, locator), features.frame.flipped) if semantic else None
            result.pages.append(Page(locator, features, seen, preview))
