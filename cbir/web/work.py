"""Bounding what the server does at once."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from starlette.exceptions import HTTPException

from cbir.engine.gallery import Gallery
from cbir.engine.index import Index
from cbir.engine.results import Groups
from cbir.options import EVERYTHING, Narrowing

T = TypeVar("T")
_MOST_OUTCOMES, _MOST_WATCHED = 4, 200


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


class _Found(NamedTuple):
    groups: Groups
    present: dict[str, bool]  # its files, and some that were out of reach, with whether each was there

    def is_current(self, shown: slice) -> bool:
        """Whether no file that is shown has gone, and no drive has come back."""
        paths = [str(copy.path) for group in self.groups[shown] for copy in group if copy.path]
        watched = (*paths, *(path for path, there in self.present.items() if not there))
        return all(os.path.isfile(path) == self.present[path] for path in watched)


class DuplicatesJob:
    """Finding duplicates takes a while, so it runs in the background, and again when the images change."""

    def __init__(self, index: Index, workers: int) -> None:
        self._index, self._workers, self._lock = index, workers, threading.Lock()
        self._outcomes: dict[object, _Found | Exception] = {}
        self._running = False
        self.progress, self.stopped = 0.0, False

    def groups(self, bursts: bool, narrowing: dict[str, Any], shown: slice) -> Groups | None:
        """None while these, or others, are being found."""
        among = Narrowing(**narrowing)
        contents = Gallery(self._index).contents() if among == EVERYTHING else self._index.store.generation()
        with self._lock:
            outcome = self._outcomes.pop(question := (contents, bursts, among), None)
            if isinstance(outcome, Exception):
                raise outcome
            if outcome and outcome.is_current(shown):
                self._outcomes[question] = outcome
                return outcome.groups
            if not self._running:
                self._running, self.progress = True, 0.0
                threading.Thread(target=self._find, args=(question, bursts, narrowing), daemon=True).start()
            return None

    def _find(self, question: object, bursts: bool, narrowing: dict[str, Any]) -> None:
        def report(stage: str, done: int, total: int | None) -> None:
            if self.stopped:
                raise _StoppedError
            self.progress = done / (total or 1)

        outcome: _Found | Exception
        try:
            groups = self._index.duplicate_groups(bursts=bursts, workers=self._workers, progress=report, **narrowing)
            paths = [str(copy.path) for group in groups for copy in group if copy.path]
            paths += [error.name for error in groups.unread[:: 1 + len(groups.unread) // _MOST_WATCHED]]
            outcome = _Found(groups, {path: os.path.isfile(path) for path in paths})
        except Exception as error:  # raised in the next request
            outcome = error
        with self._lock:
            self._outcomes, self._running = (
                dict([*self._outcomes.items(), (question, outcome)][-_MOST_OUTCOMES:]),
                False,
            )
