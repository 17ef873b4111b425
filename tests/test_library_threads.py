import json
import os
import subprocess
import sys
import threading

import cv2
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from cbir.parallel import on_passing_thread, stream, without_library_threads
from tests.helpers import tiny


def settings():
    pools = [pool for pool in threadpool_info() if pool.get("threading_layer") == "pthreads"]
    return {cv2.getNumThreads(), *(pool["num_threads"] for pool in pools)}


@pytest.fixture
def host():
    """A program that has given every library three threads."""
    if "pthreads" not in cv2.getBuildInformation():
        pytest.skip("this OpenCV does not report the threads that were set")
    before = cv2.getNumThreads()
    cv2.setNumThreads(3)
    with on_passing_thread(lambda: threadpool_limits(3, "blas")):  # so that no thread is left in control of them
        yield
    cv2.setNumThreads(before)


def test_workers_use_no_library_threads_and_the_host_keeps_its_own(host):
    assert list(stream(lambda _: settings(), range(4), 2)) == [{1}] * 4
    with pytest.raises(ZeroDivisionError):
        list(stream(lambda number: 1 / number, [1, 0, 2], 2))
    assert settings() == {3}


def test_so_does_a_search(host, build):
    index = build([("one", tiny(0))])
    assert index.with_parts(lambda _: settings()) == {1}
    assert settings() == {3}


def test_the_last_of_overlapping_calls_restores_the_settings(host):
    entered, leave = threading.Event(), threading.Event()
    other = threading.Thread(target=without_library_threads()(lambda: (entered.set(), leave.wait())))
    with without_library_threads():
        other.start()
        entered.wait()
    during = settings()
    leave.set()
    other.join()
    assert (during, settings()) == ({1}, {3})


def test_the_command_loads_blas_without_threads():
    code = """import atexit, json, sys, threadpoolctl, cbir.__main__
atexit.register(lambda: print(json.dumps(threadpoolctl.threadpool_info()), file=sys.stderr))
cbir.__main__.run()"""
    clean = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    pools = json.loads(subprocess.run([sys.executable, "-c", code, "--version"], env=clean, capture_output=True).stderr)
    assert {pool["num_threads"] for pool in pools if pool.get("threading_layer") == "pthreads"} <= {1}
