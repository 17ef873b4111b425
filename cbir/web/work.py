"""Bounding what the server does at once."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.exceptions import HTTPException

from cbir.engine.gallery import Gallery
from cbir.engine.index import Index
from cbir.engine.results import Copy

T = TypeVar("T")


class Queue:
    """A few threads with a limited line in front of them."""

    def __init__(self, threads: int, most_waiting: int) -> None:
        self._pool, self._free = ThreadPoolExecutor(threads), threads + most_waiting

    async def run(self, work: Callable[[], T]) -> T:
        if not self._free:
            raise HTTPException(429, "the server is busy; try again in a moment", {"Retry-After": "1"})
        self._free -= 1
        try:
            return await asyncio.wrap_future(self._pool.submit(work))
        finally:
            self._free += 1


class _StoppedError(Exception):
    pass


class DuplicatesJob:
    """Finding duplicates takes minutes, so it runs once in the background, and again when the images change."""

    def __init__(self, index: Index, workers: int) -> None:
        self._index, self._workers, self._lock = index, workers, threading.Lock()
        self._contents: object = None
        self._outcome: list[list[Copy]] | Exception | None = []
        self.progress, self.stopped = 0.0, False

    def groups(self) -> list[list[Copy]] | None:
        """None while they are being found."""
        with self._lock:
            if isinstance(error := self._outcome, Exception):
                self._outcome, self._contents = [], None
                raise error
            if self._outcome is not None and (contents := Gallery(self._index).contents()) != self._contents:
                self._outcome, self._contents, self.progress = None, contents, 0.0
                threading.Thread(target=self._find, daemon=True).start()
                return None
            return self._outcome if isinstance(self._outcome, list) else None

    def _find(self) -> None:
        def report(stage: str, done: int, total: int | None) -> None:
            if self.stopped:
                raise _StoppedError
            self.progress = done / (total or 1)

        try:
            self._outcome = self._index.duplicate_groups(workers=self._workers, progress=report)
        except Exception as error:  # raised in the next request
            self._outcome = error
