"""What gets indexed, and turning one such source into features."""

import io
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cbir.engine.snapshot.entries import read_taken
from cbir.engine.snapshot.identity import fingerprint
from cbir.engine.snapshot.pictures import (
    MIN_PREVIEW_SIDE,
    THUMBNAIL_SIDE,
    Embedders,
    as_preview,
    as_thumbnail,
    embeddings_of,
    preview_as_picture,
    reduced,
)
from cbir.engine.updating.perceptual import perceptual_hash
from cbir.errors import ImageError
from cbir.features import Extractor, Features, Frame
from cbir.features.embedding import Embedding
from cbir.images import Chunk, Excerpt, ImageLike, Picture, chunks_of, load_pages
from cbir.images.formats import reading
from cbir.locators import WHOLE, Locator
from cbir.parallel import stream
from cbir.store import Origin, Record, Stamp

_MAX_KEPT_BYTES = 2 << 20  # of a picture without a file; erasing one rewrites the part that it shares with 127 others
_LARGE_PREVIEW_SIDE = 1600  # of a larger one
_ROUNDING = 2  # pixels by which an image service's reduced copy may be off


@dataclass(frozen=True)
class ImageInput:
    """A file, an image under the user's own id, or an item of a source."""

    path: str | None
    name: str | None = None
    content: bytes | np.ndarray | ImageError | None = None  # for an image without a file
    previous: Record | None = None  # what the index holds for it now
    metadata: Mapping[str, str] | None = None  # as JSON, in place of what it has
    taken: str | None = None  # if `content` no longer tells
    origin: Origin | None = None  # of an item; without `content`, only that and its metadata are new
    modified: int = 0  # of an item
    size: tuple[int, int] | None = None  # of the picture, if `content` is a reduced copy from an image service

    @property
    def label(self) -> str:
        return (self.path or "") if self.name is None else self.name


class Page(NamedTuple):
    """What is stored of one image: a photo, a page or a frame."""

    locator: Locator
    features: Features
    embeddings: dict[str, Embedding]  # by part
    preview: bytes = b""  # of an image under an id
    thumbnail: bytes = b""
    key: int | None = None  # if it must keep the one that it has


@dataclass
class Extraction:
    """The result of reading one input, or one chunk of a long file."""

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
    phash: bytes | None = None  # of a file's first picture
    origin: Origin | None = None
    size: tuple[int, int] | None = None  # as in `ImageInput`
    # A long file comes as several extractions in a row, so that its features are never all in memory.
    continues: bool = False  # whether an earlier one has begun it
    chunks_left: int = 0


class _NamedBytes(bytes):
    """An item's content with its name, which tells a RAW file from a TIFF."""

    name: str


class _Waiting(NamedTuple):
    """One chunk of a long file that is still to be read."""

    result: Extraction
    image: ImageLike
    chunk: Chunk


def extract(extractor: Extractor, embedders: Embedders, source: ImageInput) -> Extraction:
    """Extract a whole input at once.

    A bad image does not raise: the result has the problem, and any pages that read.
    """
    chunks = list(_in_order(_finish(extractor, embedders, each) for each in _begin(extractor, embedders, source)))
    return replace(
        chunks[-1], pages=[page for chunk in chunks for page in chunk.pages], continues=False, phash=chunks[0].phash
    )


def extract_in_chunks(
    extractor: Extractor, embedders: Embedders, sources: Iterable[ImageInput], workers: int
) -> Iterator[Extraction]:
    """Extract each input on all workers. The chunks of a long file are shared among them, and come one by one."""
    cores = threading.Semaphore(workers)  # that the two stages share

    def begin(source: ImageInput) -> Sequence[Extraction | _Waiting]:
        with cores:
            return _begin(extractor, embedders, source)

    def is_done(each: Extraction | _Waiting) -> bool:
        return isinstance(each, Extraction)

    def finish(each: Extraction | _Waiting) -> Extraction:
        with nullcontext() if is_done(each) else cores:
            return _finish(extractor, embedders, each)

    with (
        closing(stream(begin, sources, workers)) as begun,
        closing(stream(finish, chain.from_iterable(begun), workers, is_done)) as finished,
    ):
        yield from _in_order(finished)


def _begin(extractor: Extractor, embedders: Embedders, source: ImageInput) -> Sequence[Extraction | _Waiting]:
    """Return an input's one extraction or, for a long file, its chunks."""
    about: Any = {"metadata": source.metadata, "origin": source.origin, "size": source.size}
    result, previous = Extraction(source.path, source.name, source.previous, **about), source.previous
    if source.origin and source.content is None:
        return [replace(result, unchanged=True)]
    try:
        if isinstance(source.content, ImageError):
            raise source.content
        image = source.path or "" if source.content is None else source.content
        if source.origin and isinstance(image, bytes):
            image = _NamedBytes(image)
            image.name = source.label
        if isinstance(image, str):
            with reading(image):
                result.stamp = Stamp.of(os.stat(image))
        chunks = chunks_of(image)  # which may refuse it, before hashing what may be gigabytes
        stamp, result.digest = fingerprint(image)
        result.stamp = stamp._replace(modified=source.modified % 2**63) if source.origin else stamp
    except ImageError as error:
        return [_with_problem(result, error)]
    settled = previous and not previous.problem and not previous.retry and bool(previous.origin) == bool(source.origin)
    if previous and settled and (previous.digest, previous.path) == (result.digest, source.path):
        return [replace(result, unchanged=True)]
    result.taken = source.taken or read_taken(image)
    waiting = [
        _Waiting(replace(result, chunks_left=len(chunks) - at), image, chunk) for at, chunk in enumerate(chunks, 1)
    ]
    return waiting if len(chunks) > 1 else [_finish(extractor, embedders, waiting[0])]


def _finish(extractor: Extractor, embedders: Embedders, waiting: Extraction | _Waiting) -> Extraction:
    if isinstance(waiting, Extraction):
        return waiting
    result, colour = replace(waiting.result, pages=[]), extractor.detector.needs_colour
    small = THUMBNAIL_SIDE if extractor.options.thumbnails else 0
    try:
        for excerpt, picture in load_pages(waiting.image, extractor.scale, colour, waiting.chunk, small):
            if isinstance(picture, ImageError):
                result = _with_problem(result, picture)
                continue
            if result.size:
                picture = _as_reduced_from(picture, *result.size)
            features = extractor.extract(picture)
            preview = b"" if result.name is None or result.origin else _preview_of(excerpt, features.frame)
            embeddings = embeddings_of(excerpt, features.frame.flipped, embedders)
            thumbnail = b"" if picture.thumbnail is None else as_thumbnail(picture.thumbnail)
            if result.name is None and not result.pages:
                result.phash = perceptual_hash(picture.pixels if picture.thumbnail is None else picture.thumbnail)
            result.pages.append(Page(excerpt.locator, features, embeddings, preview, thumbnail))
    except ImageError as error:
        return _with_problem(result, error)
    return result


def _preview_of(excerpt: Excerpt, frame: Frame) -> bytes:
    """Return what the index keeps of a picture that was given under an id.

    Telling copies apart takes the very pixels, so a lone picture without a file is kept without loss where that is
    small enough. Any other preview suffices to extract it again.
    """
    image, side = excerpt.image, max(MIN_PREVIEW_SIDE, *frame[:2])
    if excerpt.locator == WHOLE and isinstance(image, bytes | np.ndarray):
        if isinstance(image, bytes) and len(image) <= _MAX_KEPT_BYTES:
            return bytes(image)
        if isinstance(image, np.ndarray) and image.nbytes <= _MAX_KEPT_BYTES:
            Image.fromarray(image).save(png := io.BytesIO(), "PNG", compress_level=1)
            return png.getvalue()
        side = max(side, _LARGE_PREVIEW_SIDE)
    return as_preview(reduced(excerpt, side).pixels)


def _as_reduced_from(picture: Picture, width: int, height: int) -> Picture:
    """Return the picture as a copy of a larger one, unless their shapes show that it is none."""
    fits = picture.width < width and abs(picture.height - height * picture.width / width) <= _ROUNDING
    return replace(picture, width=width, height=height) if fits else picture


def _with_problem(result: Extraction, error: ImageError | None) -> Extraction:
    """Add a problem to an extraction. A transient one outweighs any other, as it has the file read again."""
    if error is None or (result.problem and result.problem.transient):
        return result
    # A fresh error, as the traceback would keep the decoder's buffers alive.
    label = (result.path or "") if result.name is None else result.name
    return replace(result, problem=ImageError(label, error.cause, error.transient))


def _in_order(chunks: Iterator[Extraction]) -> Iterator[Extraction]:
    """Yield of each file the chunks that have pages, and a last one, which alone has any problem."""
    for first in chunks:
        rest, problem, continues = islice(chunks, first.chunks_left), None, False
        for chunk in chain([first], rest):
            problem = (chunk := _with_problem(chunk, problem)).problem
            if not chunk.chunks_left or (problem and problem.transient):
                yield replace(chunk, continues=continues, chunks_left=0)
                deque(rest, 0)  # the next update reads the whole file again
            elif chunk.pages:
                yield replace(chunk, continues=continues, problem=None)
                continues = True


def extract_previews(
    extractor: Extractor, embedders: Embedders, record: Record, pages: Mapping[Locator, tuple[bytes, Frame]]
) -> Extraction:
    """Extract an entry that has no file again, from each page's preview and the frame that it had."""
    result = Extraction(record.path, record.name, record, record.stamp, record.digest, taken=record.taken)
    for locator, (preview, frame) in pages.items():
        features = extractor.extract(preview_as_picture(record.label, preview, frame, extractor))
        embeddings = embeddings_of(preview, features.frame.flipped, embedders)
        thumbnail = as_thumbnail(reduced(preview, THUMBNAIL_SIDE).pixels) if extractor.options.thumbnails else b""
        result.pages.append(Page(locator, features, embeddings, preview, thumbnail))
    return result
