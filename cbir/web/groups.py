"""The routes that list the pictures of each thing, place or subject."""

from typing import Annotated, Any

from fastapi import HTTPException, Query, Response

import cbir
from cbir.engine.progress import Reporter
from cbir.rows import group_rows
from cbir.web import schemas
from cbir.web.downloads import FILE, as_csv
from cbir.web.forms import Limit, Narrowed, Offset, router
from cbir.web.service import Base, Served, Service

routes = router()


def _groups(service: Service, filters: dict[str, Any]) -> list[list[cbir.GroupMember]] | None:
    def find(report: Reporter) -> list[list[cbir.GroupMember]]:
        return service.index.groups(workers=service.workers, progress=report, **filters)

    return service.groups.outcome(service.contents(filters), find)


@routes.get("/groups")
def groups(
    service: Served,
    base: Base,
    filters: Narrowed,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=100)] = 24,
    first_member: Offset = 0,
    members: Limit = 4,
) -> schemas.Groups:
    """The largest first, each with some of its members. The first request starts the work."""
    if (found := _groups(service, filters)) is None:
        return schemas.Groups(done=False, progress=service.groups.progress, stage=service.groups.stage)
    page = found[offset : offset + limit]
    keys = [[member.key for member in group[first_member : first_member + members]] for group in page]
    entries = {entry.key: entry for entry in service.gallery.entries(key for some in keys for key in some)}
    shown = [
        schemas.Group(
            total=len(group), members=[schemas.Picture.of(entries[key], base) for key in some if key in entries]
        )
        for group, some in zip(page, keys, strict=True)
    ]
    return schemas.Groups(total=len(found), groups=shown)


@routes.get("/groups/export", **FILE)
def export(service: Served, filters: Narrowed) -> Response:
    """As `cbir groups --csv`."""
    if (found := _groups(service, filters)) is None:
        raise HTTPException(409, "the images are being grouped; ask when the list of groups is there")
    return as_csv("groups", group_rows(found))
