"""Running work on threads, and controlling the threads of the libraries that it calls.

Decoders, OpenCV and the kernels all release the GIL, so each core takes its own picture or query.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from queue import SimpleQueue
from signal import SIGINT, getsignal, signal
from types import FrameType
from typing import Any, TypeVar, cast

from threadpoolctl import LibController, ThreadpoolController

from cbir.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
_MAX_WAIT_SECONDS = 1.0  # for a turn


def worker_count(workers: int | None) -> int:
    """Return `workers`, or by default the number of cores that this process may use."""
    if workers is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    return workers


def on_demand(make: Callable[[Any], T]) -> T:
    """Cache a property. Python 3.11's own has one lock for all instances, which makes threads take turns."""

    class Attribute:
        def __get__(self, instance: object, _owner: type) -> object:
            return self if instance is None else vars(instance).setdefault(make.__name__, make(instance))

    return cast(T, Attribute())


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
            pending.append((True, work) if is_quick(item) else (False, start(pool, without_library_threads()(work))))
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


class _LibraryThreads:
    """Keeps BLAS and OpenCV to the calling thread for as long as any thread asks for that.

    Both have one setting for the whole process, so the first to ask changes it and the last to finish puts it back.
    """

    def __init__(self) -> None:
        self._undo, self._limited = ExitStack(), set[str]()
        self.forget_holders()

    def forget_holders(self) -> None:
        self._lock, self._holders = threading.Lock(), set[object]()

    def acquire(self, holder: object) -> None:
        with self._lock:
            self._holders.add(holder)
            self._limit()

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            if not self._holders:
                self._limited.clear()
                self._undo.close()

    def _limit(self) -> None:
        if "cv2" not in self._limited:
            import cv2

            self._limited.add("cv2")
            self._undo.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(0)  # unlike 1, this does not end the threads that the host program has started
        for library in _thread_pools(len(sys.modules)).lib_controllers:
            is_global = library.user_api == "blas" and getattr(library, "threading_layer", None) != "openmp"
            if is_global and library.filepath not in self._limited:
                self._limited.add(library.filepath)
                self._undo.callback(_set_blas_threads, library, library.num_threads)
                _set_blas_threads(library, 1)


def _set_blas_threads(library: LibController, count: int) -> None:
    library.set_num_threads(count)
    if hasattr(library, "clear_controlling_thread"):  # or threadpoolctl 3.8 would ignore every other thread
        library.clear_controlling_thread()


_LIBRARY_THREADS = _LibraryThreads()
if hasattr(os, "register_at_fork"):  # a child has none of the other threads
    os.register_at_fork(after_in_child=_LIBRARY_THREADS.forget_holders)


@lru_cache(1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Find the loaded libraries that have threads. That is slow, so it is done again only after an import."""
    return ThreadpoolController()


@contextmanager
def without_library_threads() -> Iterator[None]:
    """Keep BLAS and OpenCV from using threads of their own, and then restore the host program's settings.

    Their threads gain little on one picture, and they spin while they wait, on cores that other work needs.
    """
    holder = object()
    try:
        _LIBRARY_THREADS.acquire(holder)
        yield
    finally:
        _LIBRARY_THREADS.release(holder)


@contextmanager
def without_openmp() -> Iterator[None]:
    """Keep OpenMP to the calling thread, whose own setting this is. Otherwise a child that it forks would hang."""
    with _thread_pools(len(sys.modules)).select(user_api="openmp").limit(limits=1):
        yield


@contextmanager
def taking_turns() -> Iterator[None]:
    """Wait until fewer threads are in such a block than there are cores. More would evict each other from the cache.

    The wait is bounded, so a holder that is slow, or that waits for this thread, delays it only a little.
    """
    admitted = (cores := _free_cores(os.getpid())).acquire(timeout=_MAX_WAIT_SECONDS)
    try:
        yield
    finally:
        if admitted:
            cores.release()


@lru_cache(1)
def _free_cores(process: int) -> threading.Semaphore:
    """Return this process's semaphore. A forked child gets its own, as it has none of the threads that hold it."""
    return threading.Semaphore(worker_count(None))


def start_no_blas_threads() -> None:
    """Keep OpenBLAS from starting threads as it loads, unless the user asks for some. It is for a program of our own.

    Several libraries bring a copy, and each copy starts a spinning thread for every core.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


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
