"""The route that lists copies."""

from contextlib import suppress
from typing import Annotated

from fastapi import Query

from cbir.errors import UnknownEntryError
from cbir.web import schemas
from cbir.web.forms import Offset, router
from cbir.web.service import Base, Served

routes = router()


@routes.get("/duplicates")
def duplicates(
    service: Served, base: Base, offset: Offset = 0, limit: Annotated[int, Query(ge=1, le=200)] = 20
) -> schemas.Duplicates:
    """Groups of copies, the best first in each. The first request starts the work."""
    groups, shown = service.duplicates.groups(), []
    for group in (groups or [])[offset : offset + limit]:
        with suppress(UnknownEntryError):
            entries = ((service.gallery.entry(copy.key), copy) for copy in group)
            shown.append(
                [schemas.Copy.of(entry, base, bytes=copy.bytes, relation=copy.relation) for entry, copy in entries]
            )
    progress = service.duplicates.progress if groups is None else 1
    return schemas.Duplicates(done=groups is not None, progress=progress, total=len(groups or ()), groups=shown)
