"""Worker processes for PDFium, which serves one thread at a time, and cannot be stopped within a page.

A PDF of two kilobytes can ask for any amount of memory and time. In a worker, it costs only that worker. They are
plain subprocesses: `multiprocessing` cannot start one from a daemonic process, such as a worker of Dask, and would run
an unguarded script again.
"""

import atexit
import io
import marshal
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cbir.errors import ImageError
from cbir.images.readers import OpenFile, pdf_worker
from cbir.parallel import worker_count


@dataclass(frozen=True)
class PdfLimits:
    seconds: float = 60  # of processor time for one page, so that a busy machine skips no more than an idle one
    memory: int = 1536 * 2**20  # bytes for one page, apart from the drawing itself
    shared_memory: int = 512 * 2**20  # a page that needs more is drawn again, and only one such page at a time
    idle_memory: int = 256 * 2**20  # a worker that still holds more after a request is ended
    excessive_pages: int = 3  # after so many pages beyond the limits, the rest of a file is not indexed


LIMITS = PdfLimits()


class PageLimitError(ImageError):
    """A page took more memory or time than it may, or crashed PDFium."""


class _Worker:
    def __init__(self) -> None:
        self.document: object = None  # stands for the one that it has open
        self.memory = 0
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-P", os.path.abspath(pdf_worker.__file__)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path if path)},
            cwd=os.path.abspath(os.sep),  # Windows cannot delete a folder that a process is in
            # Ctrl-C in a terminal is for the parent alone.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def ask(self, file: OpenFile, document: object, *request: Any) -> tuple[str, Any]:
        """Send a request, and serve the worker's reads. Returns its answer, or "ended" and its exit status."""
        is_new, self.document = self.document is not document, document
        reply = self._exchange(is_new, file.stream.seek(0, io.SEEK_END), *request)
        while reply[0] == "read":
            file.stream.seek(reply[1])
            reply = self._exchange(file.stream.read(reply[2]))
        outcome, value, self.memory = reply
        return outcome, value

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:  # closes the pipes and waits
            pass

    def _exchange(self, *message: Any) -> Any:
        assert self.process.stdin
        assert self.process.stdout
        with suppress(OSError):  # it has ended, which reading will show
            marshal.dump(message, self.process.stdin)
            self.process.stdin.flush()
        try:
            return marshal.load(self.process.stdout)
        except EOFError:
            return "ended", self.process.wait(), 0


class _Pool:
    """At most one worker for each core. They are started when needed, and lent for one request at a time."""

    def __init__(self) -> None:
        self.lock, self.large_page = threading.RLock(), threading.Lock()
        self._cores = threading.Semaphore(worker_count(None))
        self._workers: set[_Worker] = set()
        self._idle: list[_Worker] = []

    def ask(self, file: OpenFile, document: object, *request: Any) -> tuple[str, Any]:
        with self._cores:
            worker, reusable = self._take(document), False
            try:
                outcome, value = worker.ask(file, document, *request)
                reusable = outcome != "ended" and worker.memory <= LIMITS.idle_memory
                return outcome, value
            finally:
                with self.lock:
                    (self._idle.append if reusable else self._discard)(worker)

    def stop_idle(self) -> None:
        with self.lock:
            while self._idle:
                self._discard(self._idle.pop())

    def disown(self) -> None:
        """Close a forked child's copies of the pipes, which would keep the workers alive after their parent."""
        for worker in self._workers:
            for pipe in (worker.process.stdin, worker.process.stdout):
                pipe.raw.close()  # type: ignore[union-attr]  # beneath the buffer, which may be locked or half full
            worker.process.returncode = 0  # it is not this process's to wait for

    def _take(self, document: object) -> _Worker:
        with self.lock:
            self._idle.sort(key=lambda worker: worker.document is document)
            while self._idle:
                if (worker := self._idle.pop()).process.poll() is None:
                    return worker
                self._discard(worker)
            self._workers.add(worker := _Worker())
            return worker

    def _discard(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        worker.stop()


def request(file: OpenFile, document: object, method: str, *arguments: Any, result_bytes: int = 0) -> Any:
    """Call a method of `pdf_worker.Document` in a worker. Requests with the same `document` share an open PDF."""

    def attempt(memory: int) -> tuple[str, Any]:
        return _pool.ask(file, document, memory + result_bytes, LIMITS.seconds, method, arguments)

    outcome, value = attempt(LIMITS.shared_memory)
    if (outcome, value) == ("ended", pdf_worker.OUT_OF_MEMORY):
        with _pool.large_page:
            outcome, value = attempt(LIMITS.memory)
    if outcome == "done":
        return value
    if outcome == "failed":
        raise ImageError(file.name, value)
    if value in (1, -signal.SIGTERM, -9):  # Python's own failure, or a signal from outside; Windows has no SIGKILL
        raise ImageError(file.name, "the process that draws PDFs could not run, or was stopped", True)
    causes = {
        pdf_worker.OUT_OF_MEMORY: f"drawing it takes more than {LIMITS.memory >> 20:,} MB of memory",
        pdf_worker.OUT_OF_TIME: f"drawing it takes more than {LIMITS.seconds:g} seconds",
    }
    raise PageLimitError(file.name, causes.get(value, "PDFium crashed on it, or ran out of memory"))


def _renew_pool() -> None:
    global _pool
    _pool.disown()
    _pool = _Pool()


_pool = _Pool()
atexit.register(lambda: _pool.stop_idle())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _pool.lock.acquire(), after_in_parent=lambda: _pool.lock.release(), after_in_child=_renew_pool
    )
