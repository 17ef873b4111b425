"""The routes that list what recurs."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import HTTPException, Query, Response

import cbir
from cbir.engine.progress import Reporter
from cbir.rows import place_rows
from cbir.web import schemas
from cbir.web.downloads import FILE, as_csv
from cbir.web.forms import Limit, Narrowed, Offset, router
from cbir.web.service import Base, Served, Service

routes = router()
MinImages = Annotated[int, Query(ge=2, description="That a motif must recur in.")]


def _motifs(service: Service, filters: dict[str, Any], min_images: int) -> list[list[cbir.Place]] | None:
    def find(report: Reporter) -> list[list[cbir.Place]]:
        return service.index.motifs(min_images=min_images, workers=service.workers, progress=report, **filters)

    return service.motifs.outcome((service.contents(filters), min_images), find)


@routes.get("/motifs")
def motifs(
    service: Served,
    base: Base,
    filters: Narrowed,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=50)] = 12,
    first_place: Offset = 0,
    places: Limit = 6,
    min_images: MinImages = 3,
) -> schemas.Motifs:
    """The most frequent first, each with some of its places. The first request starts the work."""
    if (found := _motifs(service, filters, min_images)) is None:
        return schemas.Motifs(done=False, progress=service.motifs.progress, stage=service.motifs.stage)

    def shown(motif: Sequence[cbir.Place]) -> schemas.Motif:
        some = motif[first_place : first_place + places]
        entries = {entry.key: entry for entry in service.gallery.entries(place.key for place in some)}
        listed = [schemas.Place.of(entries[place.key], base, box=place.box) for place in some if place.key in entries]
        return schemas.Motif(total=len(motif), places=listed)

    return schemas.Motifs(total=len(found), motifs=list(map(shown, found[offset : offset + limit])))


@routes.get("/motifs/export", **FILE)
def export(service: Served, filters: Narrowed, min_images: MinImages = 3) -> Response:
    """As `cbir motifs --csv`."""
    if (found := _motifs(service, filters, min_images)) is None:
        raise HTTPException(409, "the motifs are being sought; ask when their list is there")
    return as_csv("motifs", place_rows(found))
