"""The routes that take a query."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, TypeVar

from fastapi import Depends, File, Form, HTTPException, Query, UploadFile

import cbir
from cbir.engine import RANKERS
from cbir.engine.showing.examples import QueryPicture, as_pairs, split_box
from cbir.engine.snapshot.pictures import as_jpeg, data_url, reduced
from cbir.images import excerpt_of, page_count
from cbir.locators import Locator
from cbir.options import SearchOptions, parse_region
from cbir.web import schemas
from cbir.web.forms import Narrowed, NarrowedInForm, Stages, check_pixels, reading_upload, router
from cbir.web.service import Base, Served, Service

T = TypeVar("T")
MOST_QUERIES = 32  # in one request
_PREVIEW_SIDE = 1280
_NO_IMAGE = "give either the file `image` or the `key` of an indexed one"

routes = router()


@dataclass
class Asked:
    """The query of a request."""

    service: Served
    image: Annotated[list[UploadFile] | None, File(description="The query photo; a search takes several.")] = None
    key: Annotated[int | None, Form(description="An indexed image, in place of `image`.")] = None
    region: Annotated[str | None, Form(description="X,Y,W,H in pixels of the upright image.")] = None
    page: Annotated[int | None, Form(description="Of an uploaded PDF or TIFF, from 1.")] = None
    seconds: Annotated[float | None, Form(description="The time of a frame in an uploaded video.")] = None

    def __post_init__(self) -> None:
        if self.image and self.key is not None:
            raise HTTPException(422, _NO_IMAGE)
        if self.key is not None and (self.page, self.seconds) != (None, None):
            raise HTTPException(422, "a `key` already names one page or frame; leave out `page` and `seconds`")
        self.uploads, self.box = self.image or [], parse_region(self.region) if self.region else None

    def is_empty(self) -> bool:
        """Return whether it has no image, and refuse what would then have nothing to refer to."""
        empty = not self.uploads and self.key is None
        if empty and (self.box, self.page, self.seconds) != (None, None, None):
            raise HTTPException(422, "`region`, `page` and `seconds` need an image; give one to search for")
        return empty

    async def answer(self, work: Callable[[QueryPicture], T]) -> T:
        if len(self.uploads) > 1:
            raise HTTPException(422, f"`image` takes one file here, but was given {len(self.uploads)}")
        if self.uploads:
            return await self.answer_for(self.uploads[0], work)
        if (key := self.key) is None:
            raise HTTPException(422, _NO_IMAGE)
        return await self.service.searches.run(lambda: work(self.service.gallery.as_query(key, self.box)))

    async def answer_for(self, upload: UploadFile, work: Callable[[QueryPicture], T]) -> T:
        def run() -> T:
            with reading_upload(upload):
                return work(self.picture_of(upload))

        return await self.service.searches.run(run)

    def picture_of(self, upload: UploadFile) -> QueryPicture:
        return _uploaded(upload, self.page, self.seconds)._replace(region=self.box)


def _uploaded(upload: UploadFile, page: int | None = None, seconds: float | None = None) -> QueryPicture:
    with reading_upload(upload):
        check_pixels(content := excerpt_of(upload.file.read(), page, seconds))
    return QueryPicture(Locator(page, seconds).after(upload.filename or ""), content)


def _decoded(upload: UploadFile) -> QueryPicture:
    """Read an upload through once, so that a fault in it is not blamed on the query."""
    with reading_upload(upload):
        reduced((picture := _uploaded(upload)).image, _PREVIEW_SIDE)
    return picture


@dataclass
class Marks:
    """The indexed images that a request gives as further examples, and as counter-examples."""

    service: Served
    like: Annotated[list[str] | None, Form(description="A hit that is right: its key, or KEY@X,Y,W,H.")] = None
    unlike: Annotated[list[str] | None, Form(description="A hit that is wrong, likewise.")] = None

    def __post_init__(self) -> None:
        if len(self.like or ()) + len(self.unlike or ()) > MOST_QUERIES:
            raise HTTPException(413, f"a search takes at most {MOST_QUERIES} marks")
        self.right, self.wrong = (list(map(self._picture_of, marks or ())) for marks in (self.like, self.unlike))

    def _picture_of(self, mark: str) -> QueryPicture:
        key, region = split_box(mark)
        if not re.fullmatch(r"[0-9]{1,18}", key):
            raise cbir.InputError(f"a mark is a key, or a key and a box as in 7@120,80,300,200, not {mark[:80]!r}")
        return self.service.gallery.as_query(int(key), region)


@routes.post("/search")
async def search(
    asked: Annotated[Asked, Depends()],
    marks: Annotated[Marks, Depends()],
    options: Stages,
    base: Base,
    k: Annotated[int, Form(ge=1, le=500)] = 10,
    together: Annotated[bool, Form(description="The images are examples in one query.")] = False,
    unlike_image: Annotated[list[UploadFile] | None, File(description="A counter-example that is not indexed.")] = None,
) -> schemas.Hits | schemas.Results:
    """The hits, best first, or `results` for several images. An indexed query is left out of its own hits.

    A `text` goes with any image, or alone.
    """
    if len(asked.uploads) + len(unlike_image or ()) > MOST_QUERIES:
        raise HTTPException(413, f"a search takes at most {MOST_QUERIES} images")
    unlike = marks.wrong + [await asked.service.searches.run(partial(_decoded, each)) for each in unlike_image or ()]

    def run(*pictures: QueryPicture) -> schemas.Hits:
        like, count = as_pairs([*pictures, *marks.right]) or None, k + (asked.key is not None)
        find = partial(asked.service.index.search, like, count, unlike=as_pairs(unlike), **options)
        return _current_hits(asked.service, base, find, k, asked.key)

    def run_together() -> schemas.Hits:
        if asked.box:
            raise cbir.InputError("a region is of one picture, so it cannot go with several examples")
        examples = list(map(asked.picture_of, asked.uploads))
        try:
            return run(*examples)
        except cbir.ImageError as error:
            raise cbir.InputError(f"cannot read one of the uploads: {error.cause}") from error

    if (options["text"] or marks.right) and asked.is_empty():
        return await asked.service.searches.run(run)
    if len(asked.uploads) < 2:
        return await asked.answer(run)
    if together:
        return await asked.service.searches.run(run_together)
    RANKERS[options["method"]].check(SearchOptions(**options))
    results = []
    for upload in asked.uploads:  # one at a time, so that other callers keep their turns
        hits, detail = [], None
        try:
            hits = (await asked.answer_for(upload, run)).hits
        except cbir.InputError as error:
            detail = str(error)
        except HTTPException as error:  # too large; a full queue raises another kind, and ends the request
            detail = error.detail
        results.append(schemas.Result(query=upload.filename or "", hits=hits, detail=detail))
    return schemas.Results(results=results)


@routes.post("/identify")
async def identify(
    asked: Annotated[Asked, Depends()],
    filters: NarrowedInForm,
    base: Base,
    by: Annotated[
        str | None, Form(description="Pictures that share this metadata are one entry.", max_length=500)
    ] = None,
) -> schemas.Identification:
    """Which entries the photo shows, and where in it."""
    if asked.box:
        raise HTTPException(422, "identify looks at the whole photo; leave out `region`")

    def run(photo: QueryPicture) -> schemas.Identification:
        index, gallery, shown = asked.service.index, asked.service.gallery, []
        for found in index.identify(photo.image, by=by, **filters):
            with suppress(cbir.UnknownEntryError):  # it has just been removed
                others = [schemas.Picture.of(gallery.entry(index[id].keys[0]), base) for id, _ in found.alternatives]
                shown.append(
                    schemas.Identified.of(gallery.entry(found.key), base, look_alikes=others, **found.to_json())
                )
        return schemas.Identification(found=shown)

    return await asked.answer(run)


@routes.post("/preview")
async def preview(asked: Annotated[Asked, Depends()]) -> schemas.Preview:
    """A query as cbir sees it, for formats that a browser cannot show. Nothing is kept."""

    def run(picture: QueryPicture) -> schemas.Preview:
        seen = reduced(picture.image, _PREVIEW_SIDE, region=picture.region)
        url = data_url(as_jpeg(seen.pixels))
        return schemas.Preview(width=seen.width, height=seen.height, url=url, pages=page_count(picture.image))

    return await asked.answer(run)


@routes.post("/match")
async def match(asked: Annotated[Asked, Depends()], hit: Annotated[int, Form(description="Its key.")]) -> schemas.Match:
    """The points that verify one hit."""
    found = await asked.answer(lambda query: asked.service.gallery.match(query.image, query.region, hit))
    return schemas.Match(**found.to_json())


@routes.get("/words")
def known_words(service: Served) -> schemas.KnownWords:
    """Empty before `cbir words learn`."""
    return schemas.KnownWords(words=service.index.words.known)


@routes.get("/words/search")
async def search_words(
    service: Served,
    filters: Narrowed,
    base: Base,
    q: Annotated[str, Query(max_length=500)],
    k: Annotated[int, Query(ge=1, le=500)] = 10,
) -> schemas.Hits:
    find = partial(service.index.words.search, q, k, **filters)
    return await service.searches.run(lambda: _current_hits(service, base, find, k))


def _current_hits(
    service: Service, base: str, find: Callable[[], list[cbir.Hit]], k: int, without: int | None = None
) -> schemas.Hits:
    """Search, and search again if a write has replaced one of the hits before it could be looked up."""
    while True:
        generation, hits = service.index.store.generation(), find()
        shown = hits_of(service, base, hits, k, without)
        complete = len(shown.hits) == min(k, sum(hit.key != without for hit in hits))
        if complete or service.index.store.generation() == generation:
            return shown


def hits_of(service: Service, base: str, hits: Iterable[cbir.Hit], k: int, without: int | None = None) -> schemas.Hits:
    entries = service.gallery.entries_of(hits)
    found = [schemas.Hit.of(entry, base, **hit.to_json()) for entry, hit in entries if entry.key != without]
    return schemas.Hits(hits=found[:k])
