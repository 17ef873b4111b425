"""The routes that list copies, and which of them a person has chosen to keep."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Depends, Form, HTTPException, Query, Response
from pydantic import Field, TypeAdapter, ValidationError

from cbir.engine.discovering.copy_groups import Groups
from cbir.engine.progress import Reporter
from cbir.engine.showing.choices import as_chosen, can_go, name_of, require_a_file_stays, version_of
from cbir.errors import InputError, UnknownEntryError
from cbir.rows import copy_rows
from cbir.store import Stamp
from cbir.web import schemas
from cbir.web.downloads import FILE, as_csv, download
from cbir.web.forms import Narrowed, Offset, router
from cbir.web.service import Base, Served, Service

routes = router()
Bursts = Annotated[bool, Query(description="Exposures of one view, in place of copies.")]
_SHOWN = ("bytes", "relation", "reason", "box", "redundant")
_MAX_WATCHED = 200  # of the files that are out of reach
_UNFINISHED = "the images are being compared again; ask when the list of groups is back"
_CHOICES = TypeAdapter(dict[str, list[int]])


async def _choices(
    kept: Annotated[str, Form(description="A JSON object: for a copy's `group`, the keys that stay.")] = "{}",
) -> dict[str, list[int]]:
    try:
        return _CHOICES.validate_json(kept)
    except ValidationError:
        raise InputError('`kept` must be a JSON object, as in {"5f2a": [3, 4]}') from None


Choices = Annotated[dict[str, list[int]], Depends(_choices)]


class Listing(schemas.Duplicates):
    version: str = Field(default="", description="Changes whenever a group, or what is redundant in it, changes.")


@dataclass
class _Found:
    groups: Groups
    stamps: dict[str, Stamp | None]  # of its files, and of some that were out of reach

    def is_current(self, shown: slice) -> bool:
        """Return whether no file that is shown has gone or changed, and no drive has come back."""
        paths = [str(copy.path) for group in self.groups[shown] for copy in group if copy.path]
        watched = (*paths, *(path for path, stamp in self.stamps.items() if stamp is None))
        return all(_stamp_of(path) == self.stamps[path] for path in watched)


def _stamp_of(path: str) -> Stamp | None:
    with suppress(OSError):
        return Stamp.of(os.stat(path))
    return None


def _groups(
    service: Service, bursts: bool, filters: dict[str, Any], shown: slice, afresh: bool = False
) -> Groups | None:
    """Return the groups, or None while they are being found. With `afresh`, every file is looked at again."""

    def find(report: Reporter) -> _Found:
        groups = service.index.duplicate_groups(bursts=bursts, workers=service.workers, progress=report, **filters)
        paths = [str(copy.path) for group in groups for copy in group if copy.path]
        paths += [error.name for error in groups.unread[:: 1 + len(groups.unread) // _MAX_WATCHED]]
        return _Found(groups, {path: _stamp_of(path) for path in paths})

    found = service.duplicates.outcome((service.contents(filters), bursts), find, lambda old: old.is_current(shown))
    if found and afresh:
        vars(found).update(vars(find(lambda *_: None)))  # so that the next listing shows the same
    return found and found.groups


@routes.get("/duplicates")
def duplicates(
    service: Served,
    base: Base,
    filters: Narrowed,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
    bursts: Bursts = False,
) -> Listing:
    """Groups of copies, the best first in each. The first request starts the work."""
    if (groups := _groups(service, bursts, filters, slice(offset, offset + limit))) is None:
        return Listing(done=False, progress=service.duplicates.progress, stage=service.duplicates.stage)
    shown = []
    for group in groups[offset : offset + limit]:
        with suppress(UnknownEntryError):
            name = name_of(group)
            facts = ((copy, {field: getattr(copy, field) for field in _SHOWN}) for copy in group)
            shown.append(
                [
                    schemas.Copy.of(service.gallery.entry(copy.key), base, group=name, whole=can_go(copy), **more)
                    for copy, more in facts
                ]
            )
    return Listing(
        total=len(groups), groups=shown, freed=groups.freed, notice=groups.notice, version=version_of(groups)
    )


@routes.post("/duplicates/freed")
def freed(service: Served, filters: Narrowed, choices: Choices, bursts: Bursts = False) -> schemas.Freed:
    """The space that the files take which these choices do not keep."""
    if (groups := _groups(service, bursts, filters, slice(0))) is None:
        raise HTTPException(409, _UNFINISHED)
    chosen = as_chosen(groups, choices)
    return schemas.Freed(files=len(chosen.redundant), freed=chosen.freed)


@routes.post("/duplicates/export", **FILE)
def export(
    service: Served,
    filters: Narrowed,
    choices: Choices,
    bursts: Bursts = False,
    kind: Annotated[Literal["csv", "print0"], Form()] = "csv",
    version: Annotated[str, Form(description="That of the listing which was reviewed. Any other is refused.")] = "",
) -> Response:
    """As `cbir duplicates --csv` or `--print0`, with these choices. It deletes nothing."""
    # People delete by this list, so every file is looked at again.
    if (groups := _groups(service, bursts, filters, slice(0), afresh=True)) is None:
        raise HTTPException(409, _UNFINISHED)
    if version and version != version_of(groups):
        raise HTTPException(
            409, "the groups have changed since they were shown, so nothing was saved; look through them again"
        )
    chosen, name = as_chosen(groups, choices), "bursts" if bursts else "duplicates"
    require_a_file_stays(chosen)
    if kind == "csv":
        return as_csv(name, copy_rows(chosen))
    return download(f"{name}-to-delete", b"".join(os.fsencode(path) + b"\0" for path in chosen.redundant))
