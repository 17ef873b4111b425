"""Putting the routes, the page and the guard together."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse

import cbir
from cbir.engine.updating.watching import require_watchdog
from cbir.parallel import worker_count
from cbir.web import browsing, duplicates, entries, finding, groups, motifs, schemas, searching
from cbir.web.guard import Guard, origin_of
from cbir.web.page_files import PageFiles
from cbir.web.service import Service

_WATCHER_SECONDS = 3  # that a shutdown waits for an update; a longer one is resumed at the next start
_STATUSES = {
    cbir.UnknownEntryError: 404,
    cbir.InputError: 422,
    cbir.ImageError: 404,
    cbir.IndexLockedError: 503,
    cbir.Error: 500,
}


def create_app(
    index: cbir.Index,
    token: str | None = None,
    names: Iterable[str] = (),
    workers: int | None = None,
    *,
    writable: bool = False,
    origins: Iterable[str] = (),
    watch: bool = False,
) -> FastAPI:
    """What `cbir serve` runs, to serve or to mount in another app.

    `names` are the hosts that it answers to besides loopback, and `origins` the other sites that may call it.
    With `watch`, it keeps the index current with its folders while it runs.
    """
    if writable and not token:
        raise cbir.InputError("a writable server needs a token")
    if watch:
        require_watchdog()
    hosts, sites = _listed(names), list(map(origin_of, _listed(origins)))
    service = Service(index, worker_count(workers), writable)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        stop = threading.Event()
        watcher = threading.Thread(target=index.watch, args=[stop], kwargs={"workers": workers}, daemon=True)
        if watch:
            watcher.start()
        yield
        stop.set()
        if watch:
            await asyncio.to_thread(watcher.join, _WATCHER_SECONDS)
        await asyncio.to_thread(service.close)

    # FastAPI's own documentation pages load their scripts from elsewhere.
    app = FastAPI(title="cbir", version=cbir.__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.service = service
    for module in (browsing, searching, finding, duplicates, groups, motifs, entries):
        app.include_router(module.routes)
    app.mount("/", PageFiles())
    app.add_middleware(Guard, token=token, names=hosts, origins=sites)
    if sites:  # outermost, as a browser asks first without the token, and must be able to read a refusal
        allowed: Any = {"allow_methods": ["GET", "POST", "PUT", "DELETE"], "allow_headers": ["Authorization"]}
        app.add_middleware(CORSMiddleware, allow_origins=sites, expose_headers=["Retry-After"], **allowed)
    for kind in (cbir.Error, RequestValidationError):
        app.add_exception_handler(kind, _problem)
    return app


def _listed(texts: Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _problem(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        fields = ((str(item["loc"][:2][-1]), item["msg"]) for item in error.errors())
        status, detail = 422, "; ".join(map(": ".join, fields))
    else:
        status, detail = next(code for kind, code in _STATUSES.items() if isinstance(error, kind)), str(error)
    headers = {"Retry-After": "5"} if status == 503 else None
    return JSONResponse(schemas.Problem(detail=detail).model_dump(), status, headers)
