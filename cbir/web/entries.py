"""The routes for entries under the caller's own ids. They never reach an indexed file or a source's item."""

import asyncio
import json
from typing import Annotated

from fastapi import Depends, File, Form, HTTPException, Path, Request, UploadFile

import cbir
from cbir.engine.updating.annotating import as_stored
from cbir.engine.updating.queue import Write, WriteQueue
from cbir.web import schemas
from cbir.web.forms import check_pixels, reading_upload, router
from cbir.web.service import Base, Served

_LONGEST_ID = 1024

routes = router()


def _id(request: Request, service: Served, id: Annotated[str, Path(min_length=1, max_length=_LONGEST_ID)]) -> str:
    """Refuse an id that could read as another, as it would if a bad byte were replaced or a line break dropped."""
    if "\ufffd" in id or request.scope["path"].endswith("\n"):
        raise cbir.InputError("an id must be percent-encoded UTF-8, and must not end in a line break")
    with service.index.store.reading() as catalogue:
        if (record := catalogue.named(id)) and record.origin:
            raise cbir.UnknownEntryError(f"{id} belongs to a source, and is no entry of its own")
    return id


async def _writes(service: Served) -> WriteQueue:
    if service.writes is None:
        raise HTTPException(405, "this server is read-only; start it with --writable", {"Allow": "GET"})
    return service.writes


Id = Annotated[str, Depends(_id)]
Writes = Annotated[WriteQueue, Depends(_writes)]


@routes.get("/entries/{id:path}")
def get_entry(service: Served, base: Base, name: Id) -> schemas.Item:
    return schemas.Item.of(service.gallery.item(name), base)


@routes.put("/entries/{id:path}")
async def put_entry(
    service: Served,
    writes: Writes,
    base: Base,
    name: Id,
    image: Annotated[UploadFile | None, File(description="Without it, the entry keeps its image.")] = None,
    metadata: Annotated[str | None, Form(description="A JSON object. Without it, the entry keeps its own.")] = None,
) -> schemas.Item:
    """Add or replace an entry. Once this answers, it is committed and searchable."""
    if image is None and metadata is None:
        raise cbir.InputError("give a form with the file `image`, with `metadata`, or with both")
    write = Write(name, metadata=None if metadata is None else as_stored(name, _parsed(metadata)))

    def extract(upload: UploadFile) -> None:
        with reading_upload(upload):
            write.content = upload.file.read()
            check_pixels(write.content)
            writes.prepare(write)

    if image:
        await service.extractions.run(lambda: extract(image))
    return schemas.Item.of(await asyncio.wrap_future(writes.submit(write)), base)


@routes.delete("/entries/{id:path}")
async def delete_entry(writes: Writes, name: Id) -> schemas.Deleted:
    """Delete an entry. Once this answers, no search returns it."""
    return schemas.Deleted(deleted=(await asyncio.wrap_future(writes.submit(Write(name)))).id)


def _parsed(metadata: str) -> object:
    try:
        return json.loads(metadata)
    except (ValueError, RecursionError) as error:
        raise cbir.InputError(f'`metadata` must be a JSON object, as in {{"shelf": "b"}}: {error}') from None
