"""What the routes share."""

from typing import Annotated, Any

from fastapi import Depends, Request

import cbir
from cbir.engine.showing.gallery import Gallery
from cbir.engine.updating.queue import WriteQueue
from cbir.options import Filter
from cbir.web.work import Job, Queue


class Service:
    """One served index, with its queues and background jobs."""

    def __init__(self, index: cbir.Index, workers: int, writable: bool) -> None:
        self.index, self.workers, self.gallery = index, workers, Gallery(index)
        self.duplicates, self.groups, self.motifs = Job[Any](), Job[Any](), Job[Any]()
        self.searches, self.pictures, self.extractions = Queue(workers, 32), Queue(workers, 512), Queue(workers, 128)
        self.videos = Queue(1, 128)  # decoding them must not hold up the pictures
        self.writes = WriteQueue(index.store, workers) if writable else None

    def contents(self, filters: dict[str, Any]) -> object:
        """Return a value that compares equal for as long as these conditions leave the same images."""
        return self.gallery.contents(Filter(**filters))

    def close(self) -> None:
        self.duplicates.stopped = self.groups.stopped = self.motifs.stopped = True
        if self.writes:
            self.writes.close()


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _base(request: Request) -> str:
    """Return where the app is mounted."""
    return request.scope.get("root_path", "")


Served = Annotated[Service, Depends(_service)]
Base = Annotated[str, Depends(_base)]
