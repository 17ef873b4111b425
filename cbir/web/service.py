"""What the routes share."""

from typing import Annotated

from fastapi import Depends, Request

import cbir
from cbir.engine.gallery import Gallery
from cbir.engine.updating.queue import WriteQueue
from cbir.web.work import DuplicatesJob, Queue


class Service:
    def __init__(self, index: cbir.Index, workers: int, writable: bool) -> None:
        self.index, self.gallery, self.duplicates = index, Gallery(index), DuplicatesJob(index, workers)
        self.searches, self.pictures, self.extractions = Queue(workers, 32), Queue(workers, 512), Queue(workers, 128)
        self.writes = WriteQueue(index.store, workers) if writable else None

    def close(self) -> None:
        self.duplicates.stopped = True
        if self.writes:
            self.writes.close()


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _base(request: Request) -> str:
    """Where the app is mounted."""
    return request.scope.get("root_path", "")


Served = Annotated[Service, Depends(_service)]
Base = Annotated[str, Depends(_base)]
