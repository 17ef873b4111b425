"""The routes that show the collection."""

from typing import Annotated, Any

from fastapi import Query, Response

from cbir.engine import RANKERS
from cbir.engine.snapshot.pictures import data_url
from cbir.options import Filter, parse_region
from cbir.ranking.protocols import EMBEDDINGS, TEXT
from cbir.web import schemas
from cbir.web.forms import Limit, Narrowed, Offset, router
from cbir.web.service import Base, Served

routes = router()
Version = Annotated[str, Query(description="Tells versions apart for a cache.")]
_JPEG: Any = {"response_class": Response, "responses": {200: {"content": {"image/jpeg": {}}}}}
_VIDEO: Any = {"response_class": Response, "responses": {200: {"content": {"video/mp4": {}, "video/webm": {}}}}}
Seconds = Annotated[float, Query(ge=0, le=10**7)]
_MAX_VALUES = 200


@routes.get("/info")
def info(service: Served) -> schemas.Info:
    with service.index.store.reading() as catalogue:
        state, names = catalogue.state(), catalogue.metadata_names()
    return schemas.Info(
        images=state.live,
        methods=list(RANKERS),
        writable=service.writes is not None,
        text=TEXT in state.embedders,
        semantic=EMBEDDINGS in state.embedders,
        metadata=names,
    )


@routes.get("/metadata")
def metadata_values(service: Served, name: Annotated[str, Query(max_length=500)]) -> schemas.Values:
    """The most frequent values that it has."""
    with service.index.store.reading() as catalogue:
        return schemas.Values(values=catalogue.select.values_of(name, _MAX_VALUES))


@routes.get("/folders")
def folders(service: Served, filters: Narrowed) -> schemas.Folders:
    """Around the first `within`, or else in the folder that holds everything."""
    return schemas.Folders.of(service.gallery.folders(Filter(**filters)))


@routes.get("/images")
def images(
    service: Served,
    filters: Narrowed,
    base: Base,
    offset: Offset = 0,
    limit: Limit = 60,
    inline: Annotated[bool, Query(description="Give each stored thumbnail as a data URL.")] = False,
) -> schemas.Pictures:
    """The collection, in the natural order of its paths."""
    total, page = service.gallery.page(offset, limit, Filter(**filters))
    found = [
        schemas.Picture.of(entry, base, **{"thumbnail": data_url(jpeg)} if inline and jpeg else {})
        for entry, jpeg in page
    ]
    return schemas.Pictures(total=total, images=found)


@routes.get("/images/{key}")
def image(service: Served, base: Base, key: int) -> schemas.Detail:
    entry, (previous, following) = service.gallery.entry(key), service.gallery.beside(key)
    more = {"path": entry.path, "problem": service.gallery.problem(key), "previous": previous, "next": following}
    return schemas.Detail.of(entry, base, tags=service.gallery.tags(entry), **more)


@routes.get("/images/{key}/picture", **_JPEG)
async def picture(
    service: Served,
    key: int,
    side: Annotated[int, Query(ge=16, le=2048)] = 480,
    region: Annotated[str | None, Query(description="X,Y,W,H in pixels of the upright image.")] = None,
    v: Version = "",
) -> Response:
    """The upright image as a JPEG of at most `side` pixels."""
    if region and (box := parse_region(region)):
        return _cached(await service.pictures.run(lambda: service.gallery.crop(key, box, side)))
    return _cached(await service.pictures.run(lambda: service.gallery.jpeg(key, side)))


@routes.get("/images/{key}/thumbnail", **_JPEG)
async def thumbnail(service: Served, key: int, v: Version = "") -> Response:
    """As it was indexed, even if its file is out of reach."""
    return _cached(await service.pictures.run(lambda: service.gallery.thumbnail(key)))


@routes.get("/images/{key}/stretch")
async def stretch(service: Served, key: int, first: Seconds, last: Seconds) -> schemas.Stretch:
    """From the cut before a video hit's `stretch` to the cut after it."""
    start, end = await service.videos.run(lambda: service.gallery.stretch(key, first, last))
    return schemas.Stretch(start=start, end=end)


@routes.get("/images/{key}/clip", **_VIDEO)
async def clip(service: Served, key: int, start: Seconds, end: Seconds) -> Response:
    """A stretch of the image's video, without the file's tags. The header `Clip-Start` says when it really begins."""
    found = await service.pictures.run(lambda: service.gallery.clip(key, start, end))
    return Response(found.content, media_type=found.media_type, headers={"Clip-Start": f"{found.start:.3f}"})


def _cached(jpeg: bytes) -> Response:
    return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})
