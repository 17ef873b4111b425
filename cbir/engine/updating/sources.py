"""What gets indexed, and turning one such source into features."""

import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from cbir.engine.snapshot.dates import read_taken
from cbir.engine.snapshot.identity import fingerprint
from cbir.engine.snapshot.pictures import (
    LEAST_PREVIEW_SIDE,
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
from cbir.images import ImageLike, Run, load_pages, runs_of
from cbir.images.formats import reading
from cbir.locators import Locator
from cbir.parallel import stream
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
    embeddings: dict[str, np.ndarray]  # by part
    preview: bytes = b""  # a JPEG, of an image under an id
    thumbnail: bytes = b""  # of any other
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
    phash: bytes | None = None  # of a file's first picture
    # A long file comes as several extractions in a row, so that its features are never all in memory.
    continues: bool = False  # whether an earlier one has begun it
    runs_left: int = 0


class _Waiting(NamedTuple):
    """One run of a long file, still to be read."""

    result: Extraction
    image: ImageLike
    run: Run


def extract(extractor: Extractor, embedders: Embedders, source: Source) -> Extraction:
    """All of it at once. Never raises for a bad image: the result carries the problem, with any pages that did read."""
    runs = list(_in_order(_finish(extractor, embedders, each) for each in _begin(extractor, embedders, source)))
    return replace(runs[-1], pages=[page for run in runs for page in run.pages], continues=False, phash=runs[0].phash)


def extract_in_runs(
    extractor: Extractor, embedders: Embedders, sources: Iterable[Source], workers: int
) -> Iterator[Extraction]:
    """As `extract` for each, but the runs of a long file are shared among the workers, and come one by one."""
    cores = threading.Semaphore(workers)  # that the two stages share

    def begin(source: Source) -> Sequence[Extraction | _Waiting]:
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


def _begin(extractor: Extractor, embedders: Embedders, source: Source) -> Sequence[Extraction | _Waiting]:
    """Its one extraction or, for a long file, its runs."""
    result, previous = Extraction(source.path, source.name, source.previous, metadata=source.metadata), source.previous
    try:
        if isinstance(source.content, ImageError):
            raise source.content
        image = source.path or "" if source.content is None else source.content
        if isinstance(image, str):
            with reading(image):
                result.stamp = Stamp.of(os.stat(image))
        runs = runs_of(image)  # which may refuse it, before hashing what may be gigabytes
        result.stamp, result.digest = fingerprint(image)
    except ImageError as error:
        return [_with_problem(result, error)]
    settled = previous and not previous.problem and not previous.passing
    if previous and settled and (previous.digest, previous.path) == (result.digest, source.path):
        return [replace(result, unchanged=True)]
    result.taken = source.taken or read_taken(image)
    waiting = [_Waiting(replace(result, runs_left=len(runs) - at), image, run) for at, run in enumerate(runs, 1)]
    return waiting if len(runs) > 1 else [_finish(extractor, embedders, waiting[0])]


def _finish(extractor: Extractor, embedders: Embedders, waiting: Extraction | _Waiting) -> Extraction:
    if isinstance(waiting, Extraction):
        return waiting
    result, colour = replace(waiting.result, pages=[]), extractor.detector.needs_colour
    small = THUMBNAIL_SIDE if extractor.options.thumbnails and result.name is None else 0
    try:
        for excerpt, picture in load_pages(waiting.image, extractor.scale, colour, waiting.run, small):
            if isinstance(picture, ImageError):
                result = _with_problem(result, picture)
                continue
            features = extractor.extract(picture)
            side = max(LEAST_PREVIEW_SIDE, *features.frame[:2])  # enough to extract it again
            preview = b"" if result.name is None else as_preview(reduced(excerpt, side).pixels)
            embeddings = embeddings_of(excerpt, features.frame.flipped, embedders)
            thumbnail = b"" if picture.thumbnail is None else as_thumbnail(picture.thumbnail)
            if result.name is None and not result.pages:
                result.phash = perceptual_hash(picture.pixels if picture.thumbnail is None else picture.thumbnail)
            result.pages.append(Page(excerpt.locator, features, embeddings, preview, thumbnail))
    except ImageError as error:
        return _with_problem(result, error)
    return result


def _with_problem(result: Extraction, error: ImageError | None) -> Extraction:
    """One that may pass outweighs any other, as it has the file read again."""
    if error is None or (result.problem and result.problem.passing):
        return result
    # A fresh error, as the traceback would keep the decoder's buffers alive.
    label = (result.path or "") if result.name is None else result.name
    return replace(result, problem=ImageError(label, error.cause, error.passing))


def _in_order(runs: Iterator[Extraction]) -> Iterator[Extraction]:
    """Of each file, the runs that have pages, and a last one, which alone has any problem."""
    for first in runs:
        rest, problem, continues = islice(runs, first.runs_left), None, False
        for run in chain([first], rest):
            problem = (run := _with_problem(run, problem)).problem
            if not run.runs_left or (problem and problem.passing):
                yield replace(run, continues=continues, runs_left=0)
                deque(rest, 0)  # the next update reads the whole file again
            elif run.pages:
                yield replace(run, continues=continues, problem=None)
                continues = True


def extract_previews(
    extractor: Extractor, embedders: Embedders, record: Record, pages: Mapping[Locator, tuple[bytes, Frame]]
) -> Extraction:
    """An entry that has no file, again: from each page's preview, and the frame that it had."""
    result = Extraction(record.path, record.name, record, record.stamp, record.digest, taken=record.taken)
    for locator, (preview, frame) in pages.items():
        features = extractor.extract(preview_as_picture(record.label, preview, frame, extractor))
        embeddings = embeddings_of(preview, features.frame.flipped, embedders)
        result.pages.append(Page(locator, features, embeddings, preview))
    return result
