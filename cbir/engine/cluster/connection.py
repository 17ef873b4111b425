"""Reaching a Dask cluster whose workers share the index's file system."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from cbir.errors import ClusterError
from cbir.images.formats import install_advice
from cbir.version import __version__

Client: TypeAlias = Any  # a `distributed.Client`; where a caller gives one, a scheduler's address will do

_CONNECT_SECONDS = 3
_WORKER_SECONDS = 60  # for a first worker to arrive, or a dead one to be restarted
_POLL_SECONDS = 2


@contextmanager
def connected(client: Client | None) -> Iterator[Client | None]:
    """Yield the caller's own client, or one for this address that is closed afterwards."""
    if not isinstance(client, str):
        yield client
        return
    if not find_spec("distributed"):
        raise ClusterError(f"using a Dask scheduler {install_advice('cluster')}")
    import distributed

    try:
        opened = distributed.Client(client, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(
            f"cannot reach a Dask scheduler at {client} ({error}); check the address, any TLS settings, and that"
            " `dask scheduler` is running"
        ) from error
    with opened:
        yield opened


@contextmanager
def _translated() -> Iterator[None]:
    from distributed.client import ClosedClientError

    try:
        yield
    except (OSError, CancelledError, ClosedClientError) as error:
        raise ClusterError(f"lost the Dask scheduler ({error}); nothing committed is lost, so run it again") from error


def threads_by_worker(client: Client) -> dict[str, int]:
    """Return each worker's number of threads, waiting a while for a first worker."""
    deadline = time.monotonic() + _WORKER_SECONDS
    with _translated():
        while not (workers := client.nthreads()):
            if time.monotonic() > deadline:
                raise ClusterError("the Dask scheduler has no workers; start some with `dask worker ADDRESS`")
            time.sleep(0.2)
    return dict(sorted(workers.items()))


def check_workers(client: Client, catalogue: Path) -> None:
    """Raise `ClusterError` unless every worker has this version of cbir and can see the index."""
    threads_by_worker(client)
    with _translated():
        answers = client.run(_introduce, str(catalogue), on_error="return")
    for worker, answer in answers.items():
        if isinstance(answer, OSError):  # it has just died, and its work will go to others
            continue
        if isinstance(answer, Exception) or answer[0] != __version__:
            raise ClusterError(f"the Dask worker {worker} does not have cbir {__version__}; install it there")
        if not answer[1]:
            raise ClusterError(f"the Dask worker {worker} cannot see {catalogue.parent}; share it at the same path")


def _introduce(catalogue: str) -> tuple[str, bool]:
    return __version__, os.path.exists(catalogue)


def submit(client: Client, work: Any, **placement: Any) -> Any:
    """Start a callable that carries its arguments, so that Dask takes none of them for the name of a task."""
    with _translated():
        return client.submit(work, pure=False, **placement)


def wait_for(client: Client, futures: Sequence[Any]) -> None:
    """Wait until each future has a result or an error of its own, but not for ever on a cluster with no workers."""
    import distributed

    with _translated():
        while not all(future.done() for future in futures):
            try:
                with client.as_current():
                    distributed.wait(futures, timeout=_POLL_SECONDS)
            except TimeoutError:
                threads_by_worker(client)


def result_of(client: Client, future: Any) -> Any:
    """Return the task's result, or None if it was given up because its workers kept dying."""
    import distributed

    wait_for(client, [future])
    with _translated():
        try:
            return future.result()
        except distributed.KilledWorker:
            return None
