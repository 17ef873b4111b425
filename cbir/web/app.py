"""The routes."""

import base64
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import Field, dataclass
from inspect import Parameter, Signature
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, File, Form, HTTPException, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

import cbir
from cbir.engine import RANKERS
from cbir.engine.gallery import Gallery, UnknownImageError
from cbir.engine.snapshot.pictures import as_jpeg, reduced
from cbir.images import ImageLike, Region, check_header, excerpt_of
from cbir.options import SearchOptions, is_repeatable, offered, parse_region
from cbir.parallel import worker_count
from cbir.web import schemas
from cbir.web.guard import Guard
from cbir.web.page_files import PageFiles
from cbir.web.work import DuplicatesJob, Queue

T = TypeVar("T")
MOST_PIXELS = 120_000_000
_PREVIEW_SIDE = 1280
_MOST_OFFSET = 2**40
_STATUSES = {UnknownImageError: 404, cbir.InputError: 422, cbir.ImageError: 404, cbir.Error: 500}

api = APIRouter(prefix="/api", responses={"4XX": {"model": schemas.Problem}})


class Service:
    def __init__(self, index: cbir.Index, workers: int) -> None:
        self.index, self.gallery, self.duplicates = index, Gallery(index), DuplicatesJob(index, workers)
        self.searches, self.pictures = Queue(workers, 32), Queue(workers, 512)


async def _service(request: Request) -> Service:
    return request.app.state.service


Served = Annotated[Service, Depends(_service)]
Offset = Annotated[int, Query(ge=0, le=_MOST_OFFSET)]


@dataclass
class Asked:
    """The query of a request."""

    service: Served
    image: Annotated[UploadFile | None, File(description="The query photo.")] = None
    key: Annotated[int | None, Form(description="An indexed image, in place of `image`.")] = None
    region: Annotated[str | None, Form(description="X,Y,W,H in pixels of the upright image.")] = None
    page: Annotated[int | None, Form(description="Of an uploaded PDF or TIFF, from 1.")] = None
    seconds: Annotated[float | None, Form(description="The time of a frame in an uploaded video.")] = None

    async def answer(self, work: Callable[[ImageLike, Region | None], T]) -> T:
        if (self.image is None) == (self.key is None):
            raise HTTPException(422, "give either the file `image` or the `key` of an indexed one")
        if self.key is not None and (self.page, self.seconds) != (None, None):
            raise HTTPException(422, "a `key` already names one page or frame; leave out `page` and `seconds`")
        region = parse_region(self.region) if self.region else None

        def run() -> T:
            if self.image is None:
                return work(self.service.gallery.as_query(self.key or 0), region)
            try:
                width, height = check_header(content := excerpt_of(self.image.file.read(), self.page, self.seconds))
                if width * height > MOST_PIXELS:
                    raise HTTPException(413, f"the upload has more than {MOST_PIXELS // 10**6} megapixels")
                return work(content, region)
            except cbir.ImageError as error:
                raise cbir.InputError(f"cannot read {self.image.filename or 'the upload'}: {error.cause}") from error

        return await self.service.searches.run(run)


@api.get("/info")
def info(service: Served) -> schemas.Info:
    return schemas.Info(images=len(service.index), methods=list(RANKERS))


@api.get("/images")
def images(service: Served, offset: Offset = 0, limit: Annotated[int, Query(ge=1, le=500)] = 60) -> schemas.Pictures:
    """The collection, in the order of its paths."""
    found = map(schemas.Picture.of, service.gallery.page(offset, limit))
    return schemas.Pictures(total=len(service.index), images=list(found))


@api.get("/images/{key}")
def image(service: Served, key: int) -> schemas.Picture:
    return schemas.Picture.of(service.gallery.entry(key))


@api.get("/images/{key}/picture", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
async def picture(service: Served, key: int, side: Annotated[int, Query(ge=16, le=2048)] = 480) -> Response:
    """The upright image as a JPEG of at most `side` pixels."""
    content = await service.pictures.run(lambda: service.gallery.jpeg(key, side))
    return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})


@api.post("/preview")
async def preview(asked: Annotated[Asked, Depends()]) -> schemas.Preview:
    """A query as cbir sees it, for formats that a browser cannot show. Nothing is kept."""
    seen = await asked.answer(lambda image, region: reduced(image, _PREVIEW_SIDE, region=region))
    url = f"data:image/jpeg;base64,{base64.b64encode(as_jpeg(seen.pixels)).decode()}"
    return schemas.Preview(width=seen.width, height=seen.height, url=url)


def _form_field(field: Field) -> Any:
    return Form(
        field.default, description=field.metadata["help"], max_length=500 if field.metadata["metavar"] else None
    )


def _search_options(**options: Any) -> dict[str, Any]:
    return options


_search_options.__signature__ = Signature(  # type: ignore[attr-defined]
    [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=_form_field(field),
            annotation=list[str] | None if is_repeatable(field) else field.type,
        )
        for name, field in offered(SearchOptions).items()
        if field.metadata["http"]
    ]
)


@api.post("/search")
async def search(
    asked: Annotated[Asked, Depends()],
    options: Annotated[dict[str, Any], Depends(_search_options)],
    k: Annotated[int, Form(ge=1, le=500)] = 10,
) -> schemas.Hits:
    """The hits, best first. An indexed query is left out of its own."""

    def run(image: ImageLike, region: Region | None) -> schemas.Hits:
        hits = asked.service.index.search(image, k + (asked.key is not None), region=region, **options)
        return _hits(asked.service, hits, k, asked.key)

    return await asked.answer(run)


@api.get("/words")
def known_words(service: Served) -> schemas.KnownWords:
    """Empty before `cbir words learn`."""
    return schemas.KnownWords(words=service.index.words.known)


@api.get("/words/search")
async def search_words(
    service: Served, q: Annotated[str, Query(max_length=500)], k: Annotated[int, Query(ge=1, le=500)] = 10
) -> schemas.Hits:
    return await service.searches.run(lambda: _hits(service, service.index.words.search(q, k), k))


def _hits(service: Service, hits: Iterable[cbir.Hit], k: int, without: int | None = None) -> schemas.Hits:
    entries = service.gallery.entries_of(hits)
    found = [schemas.Hit.of(entry, **hit.to_json()) for entry, hit in entries if entry.key != without]
    return schemas.Hits(hits=found[:k])


@api.post("/match")
async def match(asked: Annotated[Asked, Depends()], hit: Annotated[int, Form(description="Its key.")]) -> schemas.Match:
    """The points that verify one hit."""
    found = await asked.answer(lambda image, region: asked.service.gallery.match(image, region, hit))
    return schemas.Match(**found.to_json())


@api.get("/duplicates")
def duplicates(
    service: Served, offset: Offset = 0, limit: Annotated[int, Query(ge=1, le=200)] = 20
) -> schemas.Duplicates:
    """Groups of copies, the best first in each. The first request starts the work."""
    groups, shown = service.duplicates.groups(), []
    for group in (groups or [])[offset : offset + limit]:
        with suppress(UnknownImageError):
            entries = ((service.gallery.entry(copy.key), copy) for copy in group)
            shown.append([schemas.Copy.of(entry, bytes=copy.bytes, relation=copy.relation) for entry, copy in entries])
    progress = service.duplicates.progress if groups is None else 1
    return schemas.Duplicates(done=groups is not None, progress=progress, total=len(groups or ()), groups=shown)


def _problem(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        status, detail = 422, "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors())
    else:
        status, detail = next(code for kind, code in _STATUSES.items() if isinstance(error, kind)), str(error)
    return JSONResponse(schemas.Problem(detail=detail).model_dump(), status)


def create_app(
    index: cbir.Index, token: str | None = None, names: Iterable[str] = (), workers: int | None = None
) -> FastAPI:
    service = Service(index, worker_count(workers))

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        yield
        service.duplicates.stopped = True

    # FastAPI's own documentation pages load their scripts from elsewhere.
    app = FastAPI(title="cbir", version=cbir.__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.service = service
    app.include_router(api)
    app.mount("/", PageFiles())
    app.add_middleware(Guard, token=token, names=tuple(names))
    for kind in (cbir.Error, RequestValidationError):
        app.add_exception_handler(kind, _problem)
    return app
