"""The routes that show the collection."""

from typing import Annotated

from fastapi import Query, Response

from cbir.engine import RANKERS
from cbir.options import Narrowing
from cbir.ranking.protocols import TEXT
from cbir.web import schemas
from cbir.web.forms import Narrowed, Offset, router
from cbir.web.service import Base, Served

routes = router()


@routes.get("/info")
def info(service: Served) -> schemas.Info:
    state, writable = service.index.store.state(), service.writes is not None
    return schemas.Info(images=state.live, methods=list(RANKERS), writable=writable, text=TEXT in state.embedders)


@routes.get("/images")
def images(
    service: Served,
    narrowing: Narrowed,
    base: Base,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=500)] = 60,
) -> schemas.Pictures:
    """The collection, in the order of its paths."""
    among = Narrowing(**narrowing)
    found = [schemas.Picture.of(entry, base) for entry in service.gallery.page(offset, limit, among)]
    return schemas.Pictures(total=service.gallery.count(among), images=found)


@routes.get("/images/{key}")
def image(service: Served, base: Base, key: int) -> schemas.Picture:
    return schemas.Picture.of(service.gallery.entry(key), base)


@routes.get("/images/{key}/picture", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
async def picture(
    service: Served,
    key: int,
    side: Annotated[int, Query(ge=16, le=2048)] = 480,
    v: Annotated[str, Query(description="Tells versions apart for a cache.")] = "",
) -> Response:
    """The upright image as a JPEG of at most `side` pixels."""
    content = await service.pictures.run(lambda: service.gallery.jpeg(key, side))
    return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})
