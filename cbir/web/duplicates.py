"""The route that lists copies."""

from contextlib import suppress
from typing import Annotated

from fastapi import Query

from cbir.errors import UnknownEntryError
from cbir.web import schemas
from cbir.web.forms import Narrowed, Offset, router
from cbir.web.service import Base, Served

routes = router()
_SHOWN = ("bytes", "relation", "reason", "box", "redundant")


@routes.get("/duplicates")
def duplicates(
    service: Served,
    base: Base,
    narrowing: Narrowed,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
    bursts: Annotated[bool, Query(description="Exposures of one view, in place of copies.")] = False,
) -> schemas.Duplicates:
    """Groups of copies, the best first in each. The first request starts the work."""
    if (groups := service.duplicates.groups(bursts, narrowing, slice(offset, offset + limit))) is None:
        return schemas.Duplicates(
            done=False, progress=service.duplicates.progress, total=0, groups=[], freed=0, notice=""
        )
    shown = []
    for group in groups[offset : offset + limit]:
        with suppress(UnknownEntryError):
            facts = ((copy.key, {name: getattr(copy, name) for name in _SHOWN}) for copy in group)
            shown.append([schemas.Copy.of(service.gallery.entry(key), base, **more) for key, more in facts])
    return schemas.Duplicates(
        done=True, progress=1, total=len(groups), groups=shown, freed=groups.freed, notice=groups.notice
    )
