"""Running work on threads. Decoders, OpenCV and the kernels all release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from signal import SIGINT, getsignal, signal
from types import FrameType
from typing import TypeVar

from cbir.errors import InputError

T = TypeVar("T")
R = TypeVar("R")


def worker_count(workers: int | None) -> int:
    """Return `workers`, or by default the number of cores that this process may use."""
    if workers is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    return workers


def stream(
    function: Callable[[T], R], items: Iterable[T], workers: int, is_quick: Callable[[T], bool] = lambda item: False
) -> Generator[R, None, None]:
    """Map in order, reading only a few items ahead, so that memory stays bounded.

    A quick item needs no thread, and no reading ahead.
    """
    pool = ThreadPoolExecutor(workers)
    pending: deque[tuple[bool, Callable[[], R]]] = deque()
    try:
        for item in items:
            work = partial(function, item)
            pending.append((True, work) if is_quick(item) else (False, start(pool, work)))
            while pending and (pending[0][0] or len(pending) > 4 * workers):
                yield pending.popleft()[1]()
        while pending:
            yield pending.popleft()[1]()
    finally:
        pool.shutdown(cancel_futures=True)


def in_batches(function: Callable[[T], R], items: Sequence[T], workers: int) -> list[R]:
    """Map in order, for work so quick that handing it to a thread item by item would cost as much."""
    size = max(1, min(len(items) // (4 * workers), 32))
    batches = (items[first : first + size] for first in range(0, len(items), size))
    done = stream(lambda batch: list(map(function, batch)), batches, workers)
    return list(map(function, items)) if len(items) < 2 else [result for batch in done for result in batch]


def on_passing_thread(work: Callable[[], R]) -> R:
    """Call `work` on a thread that ends with it. Work that uses OpenMP on several cores needs this.

    OpenMP's threads belong to the thread that began them, and end with it. If that thread forks instead, the child
    waits for them for ever.
    """
    with ThreadPoolExecutor(1) as pool:
        return start(pool, work)()


def start(pool: ThreadPoolExecutor, work: Callable[[], R]) -> Callable[[], R]:
    """Begin `work`, and return a function that waits for its result, once.

    Ctrl-C inside `submit` or `Future.result` can leave their locks held, and the threads stuck on them for ever.
    A `SimpleQueue` is written in C, so waiting on that is safe.
    """
    finished: SimpleQueue[Future[R]] = SimpleQueue()
    with _ctrl_c_postponed():
        pool.submit(work).add_done_callback(finished.put)
    return lambda: finished.get().result()


@contextmanager
def _ctrl_c_postponed() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or not callable(handler := getsignal(SIGINT)):
        yield
        return
    interrupted: list[FrameType | None] = []
    signal(SIGINT, lambda _, frame: interrupted.append(frame))
    try:
        yield
    finally:
        signal(SIGINT, handler)
        if interrupted:
            handler(SIGINT, interrupted[0])
