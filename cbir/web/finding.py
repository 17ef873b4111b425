"""The routes of the page's search, whose hits come in tiers."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Form, HTTPException, Query, Response
from pydantic import TypeAdapter, ValidationError

import cbir
from cbir.engine.searching.search import hit_of
from cbir.engine.showing.examples import QueryPicture
from cbir.engine.showing.search_box import BoxSearch, Found
from cbir.plots.hit_report import Search, report_of
from cbir.rows import HitRows
from cbir.web import schemas
from cbir.web.downloads import FILE, REPORT, as_csv, download
from cbir.web.forms import Limit, Narrowed, Offset, router
from cbir.web.searching import Asked, Marks, hits_of
from cbir.web.service import Base

T = TypeVar("T")
_MAX_NEAREST = 5000
_MAX_REPORTED = 1000
_NOTES = TypeAdapter(dict[int, str])

routes = router()


@dataclass
class Typed:
    """A query with the words of a search box."""

    asked: Annotated[Asked, Depends()]
    marks: Annotated[Marks, Depends()]
    filters: Narrowed
    q: Annotated[str, Form(max_length=500, description="Keywords, a description or a file's name.")] = ""
    copies: Annotated[bool, Form(description="Only copies of this very picture.")] = False

    async def answer(self, work: Callable[[BoxSearch], T]) -> T:
        asked, marks = self.asked, self.marks

        def run(*query: QueryPicture) -> T:
            like = [*query, *marks.right]
            own = None if asked.box else asked.key  # a box's picture is a hit, as it may show the thing again
            found = self._found()
            return work(
                BoxSearch(asked.service.index, self.q, like, marks.wrong, own, self.copies, found, self.filters)
            )

        return await (asked.service.searches.run(run) if asked.is_empty() else asked.answer(run))

    def _found(self) -> Found:
        """Return what was found for the same query since the last commit, so that a further page needs no search."""
        asked, digests = self.asked, []
        for upload in asked.uploads:
            upload.file.seek(0)
            digests.append(hashlib.sha256(upload.file.read()).digest())
        query = digests, asked.key, asked.box, asked.page, asked.seconds, self.q, self.copies, self.filters
        return asked.service.gallery.found_for(repr((query, self.marks.like, self.marks.unlike)))


@routes.post("/find")
async def find(
    typed: Annotated[Typed, Depends()], base: Base, offset: Offset = 0, limit: Limit = 60, rest: bool = False
) -> schemas.Found:
    """The sure hits and then the likely ones, with the full count of each. `rest` gives the nearest others instead."""

    def run(search: BoxSearch) -> schemas.Found:
        hits = search.rest(min(offset + limit, _MAX_NEAREST)) if rest else search.tiers.best
        shown = hits_of(typed.asked.service, base, hits[offset:][:limit], limit).hits
        counts = {name: len(tier) for name, tier in search.tiers._asdict().items()}
        return schemas.Found(hits=shown, notice=search.notice, **counts | {"sure": counts["sure"] + counts["named"]})

    return await typed.answer(run)


@routes.post("/find/export", **FILE)
async def export(typed: Annotated[Typed, Depends()]) -> Response:
    """All sure and likely hits, as `cbir search --csv` has them."""

    def run(search: BoxSearch) -> Response:
        rows = HitRows(typed.asked.service.index)
        name = " + ".join(filter(None, [*(picture.name for picture in search.like), search.typed]))
        return as_csv("hits", [rows.heading, *rows.of(name, search.tiers.best)])

    return await typed.answer(run)


@routes.post("/find/report", **REPORT)
async def report(
    typed: Annotated[Typed, Depends()],
    ticked: Annotated[str, Form(description="A JSON object from each hit's key to its note.")] = "{}",
    note: Annotated[str, Form(description="On the whole search.")] = "",
    rest: Annotated[int, Query(ge=0, le=_MAX_NEAREST, description="How many of the rest may be ticked.")] = 0,
) -> Response:
    """The ticked hits, or else all sure and likely ones, as `cbir search --html` has them."""
    try:
        notes = _NOTES.validate_json(ticked)
    except ValidationError:
        raise cbir.InputError('`ticked` must be a JSON object, as in {"7": "recut", "12": ""}') from None
    service = typed.asked.service

    def run(search: BoxSearch) -> Response:
        hits = search.tiers.best
        if notes:
            hits = [hit for hit in [*hits, *search.rest(rest)] if hit.key in notes]
            # A tick outlasts the marks and conditions under which its hit was found.
            others = service.gallery.entries(sorted(notes.keys() - {hit.key for hit in hits}))
            hits += [hit_of(entry, 0, probability=0) for entry in others]
        if len(hits) > _MAX_REPORTED:
            raise HTTPException(413, f"a report holds at most {_MAX_REPORTED} hits; tick those that you need")
        section = Search(search.like, search.unlike, search.typed, search.filters, hits, notes)
        return download("report.html", report_of(service.index, [section], note, service.workers), "text/html")

    return await typed.answer(run)
