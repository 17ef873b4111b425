"""Bounding what the server does at once."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from starlette.exceptions import HTTPException

from cbir.engine.progress import Reporter

T = TypeVar("T")
_MAX_OUTCOMES = 4


class Queue:
    """A few threads with a limited line in front of them."""

    def __init__(self, threads: int, max_waiting: int) -> None:
        self._pool, self._free = ThreadPoolExecutor(threads), threads + max_waiting

    async def run(self, work: Callable[[], T]) -> T:
        """Do the work on one of the threads, or answer 429 if the line is full."""
        if not self._free:
            raise HTTPException(429, "the server is busy; try again in a moment", {"Retry-After": "1"})
        self._free -= 1
        try:
            return await asyncio.wrap_future(self._pool.submit(work))
        finally:
            self._free += 1


class _StoppedError(Exception):
    pass


class Job(Generic[T]):
    """Work that takes a while, so it runs in the background, for one question at a time."""

    def __init__(self) -> None:
        self._outcomes: dict[object, T | Exception] = {}
        self._lock, self._running = threading.Lock(), False
        self.stage, self.progress, self.stopped = "", 0.0, False

    def outcome(
        self, question: object, find: Callable[[Reporter], T], is_current: Callable[[T], bool] = lambda _: True
    ) -> T | None:
        """Return the answer to a question, or start finding it. It is None while this one or another is being found."""
        with self._lock:
            outcome = self._outcomes.pop(question, None)
            if isinstance(outcome, Exception):
                raise outcome
            if outcome is not None and is_current(outcome):
                self._outcomes[question] = outcome
                return outcome
            if not self._running:
                self._running, self.stage, self.progress = True, "", 0.0
                threading.Thread(target=self._find, args=(question, find), daemon=True).start()
            return None

    def _find(self, question: object, find: Callable[[Reporter], T]) -> None:
        def report(stage: str, done: int, total: int | None) -> None:
            if self.stopped:
                raise _StoppedError
            self.stage, self.progress = stage, done / (total or 1)

        outcome: T | Exception
        try:
            outcome = find(report)
        except Exception as error:  # raised in the next request
            outcome = error
        with self._lock:
            self._outcomes = dict([*self._outcomes.items(), (question, outcome)][-_MAX_OUTCOMES:])
            self._running = False
