"""Running work on threads. Decoders, OpenCV and the kernels all release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from cbir.errors import InputError

T = TypeVar("T")
R = TypeVar("R")


def worker_count(workers: int | None) -> int:
    """`workers`, or the number of cores that this process may use."""
    if workers is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    return workers


def stream(function: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    """Map in order, reading only a few items ahead, so that memory stays bounded."""
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
