"""The routes of the page's search, whose hits come in tiers."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Form, Response

from cbir.engine.showing.search_box import BoxSearch, Found
from cbir.images import ImageLike, Region
from cbir.rows import HitRows
from cbir.web import schemas
from cbir.web.downloads import FILE, as_csv
from cbir.web.forms import Limit, Narrowed, Offset, router
from cbir.web.searching import Asked, hits_of
from cbir.web.service import Base

T = TypeVar("T")
_MAX_NEAREST = 5000

routes = router()


@dataclass
class Typed:
    """A query with the words of a search box."""

    asked: Annotated[Asked, Depends()]
    filters: Narrowed
    q: Annotated[str, Form(max_length=500, description="Keywords or a description.")] = ""
    copies: Annotated[bool, Form(description="Only copies of this very picture.")] = False

    async def answer(self, work: Callable[[BoxSearch, str], T]) -> T:
        """`work` also gets the query's name."""
        asked, service = self.asked, self.asked.service

        def run(image: ImageLike | None, region: Region | None) -> T:
            own = None if asked.key is None else service.gallery.entry(asked.key)
            name = own.locator.after(own.id) if own else asked.uploads[0].filename if asked.uploads else None
            search = BoxSearch(service.index, self.q, image, region, own, self.copies, self._found(), **self.filters)
            return work(search, " + ".join(filter(None, (name, self.q))))

        if asked.uploads or asked.key is not None:
            return await asked.answer(run)
        return await service.searches.run(lambda: run(None, asked.box))

    def _found(self) -> Found:
        """Return what was found for the same query since the last commit, so that a further page needs no search."""
        asked, digests = self.asked, []
        for upload in asked.uploads:
            upload.file.seek(0)
            digests.append(hashlib.sha256(upload.file.read()).digest())
        query = repr((digests, asked.key, asked.box, asked.page, asked.seconds, self.q, self.copies, self.filters))
        return asked.service.gallery.found_for(query)


@routes.post("/find")
async def find(
    typed: Annotated[Typed, Depends()], base: Base, offset: Offset = 0, limit: Limit = 60, rest: bool = False
) -> schemas.Found:
    """The sure hits and then the likely ones, with the full count of each. `rest` gives the nearest others instead."""

    def run(search: BoxSearch, name: str) -> schemas.Found:
        sure, likely = search.tiers
        hits = search.rest(min(offset + limit, _MAX_NEAREST)) if rest else [*sure, *likely]
        shown = hits_of(typed.asked.service, base, hits[offset:][:limit], limit).hits
        return schemas.Found(hits=shown, sure=len(sure), likely=len(likely), notice=search.notice)

    return await typed.answer(run)


@routes.post("/find/export", **FILE)
async def export(typed: Annotated[Typed, Depends()]) -> Response:
    """All sure and likely hits, as `cbir search --csv` has them."""

    def run(search: BoxSearch, name: str) -> Response:
        rows = HitRows(typed.asked.service.index)
        return as_csv("hits", [rows.heading, *rows.of(name, (hit for tier in search.tiers for hit in tier))])

    return await typed.answer(run)
