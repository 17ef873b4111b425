import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

import cbir
from cbir.images import load, load_pages
from cbir.images.readers import pdf_pool
from tests.films import drawn
from tests.images.samples import MEDIA

PAGE = "/MediaBox[0 0 144 72]"
PLAIN = drawn([(PAGE, "")])
ROOT = os.path.dirname(os.path.dirname(cbir.__file__))


def slow(pattern="x"):
    """A PDF with a page for each letter. An "x" takes hours to draw and little memory; any other is empty."""
    fill, mask = (
        f"<</Subtype/Form/BBox[0 0 144 72]/Group<</S/Transparency>>/Length {len(content)}>>stream\n{content}\nendstream"
        for content in ("0 0 m 144 72 l 0 72 l 144 0 l f " * 30, "/F Do " * 2000)
    )
    entries = f"{PAGE}/Resources<</XObject<</F 3 0 R>>/ExtGState<</G<</SMask<</S/Alpha/G 4 0 R>>>>>>>>"
    pages = [(entries, "/G gs " + "0 0 144 72 re f " * 5000 if letter == "x" else "") for letter in pattern]
    return drawn(pages, more=[fill, mask])


def limit(monkeypatch, **limits):
    monkeypatch.setattr(pdf_pool, "LIMITS", replace(pdf_pool.LIMITS, **limits))


def is_worker(process):
    with suppress(psutil.NoSuchProcess):
        return any("pdf_worker" in part for part in process.cmdline())


def workers():
    return list(filter(is_worker, psutil.Process().children()))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    assert any(condition() or time.sleep(0.02) for _ in range(1000))


def script(tmp_path, text):
    """Start a script without a `__main__` guard, with the PDFs beside it."""
    (tmp_path / "plain.pdf").write_bytes(PLAIN)
    (tmp_path / "slow.pdf").write_bytes(slow())
    (tmp_path / "script.py").write_text(f"import multiprocessing, os, sys\nfrom cbir.images import load\n{text}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, env=os.environ | {"PYTHONPATH": ROOT}, **pipes)


def test_forms_within_forms_are_skipped_and_named(monkeypatch, build, tmp_path):
    limit(monkeypatch, shared_memory=100 * 2**20, memory=150 * 2**20)
    (tmp_path / "plain.pdf").write_bytes(PLAIN)
    index = build([MEDIA / "nested-forms.pdf", tmp_path / "plain.pdf"])
    named = [(item.path.name, item.reason) for item in index.skipped]
    assert (len(index), named) == (1, [("nested-forms.pdf", "page 1: drawing it takes more than 150 MB of memory")])


def test_a_large_page_is_drawn_again_with_more_memory(monkeypatch):
    limit(monkeypatch, shared_memory=0)
    assert load(drawn([(PAGE, "0 0 m 144 72 l 0 72 l f " * 2000)])).pixels.min() == 0


def test_slow_pages_hide_no_others_until_there_are_too_many(monkeypatch):
    limit(monkeypatch, seconds=0.3, excessive_pages=2)
    pages = load_pages(slow("x-x-"), lambda *size: 1)
    causes = [getattr(next(pages)[1], "cause", None) for _ in range(3)]
    assert causes == [
        f"page {page}: drawing it takes more than 0.3 seconds" if page != 2 else None for page in (1, 2, 3)
    ]
    with pytest.raises(cbir.ImageError, match="pages 1, 3 take too much"):
        next(pages)


def test_a_worker_is_used_again_and_replaced_if_it_dies():
    load(PLAIN)
    before = workers()
    load(PLAIN)
    assert set(workers()) == set(before) != set()
    for worker in before:
        worker.kill()
    psutil.wait_procs(before, 20)
    assert load(PLAIN).width == 600


def test_pages_are_drawn_side_by_side(monkeypatch):
    monkeypatch.setattr(pdf_pool, "worker_count", lambda _: 2)
    monkeypatch.setattr(pdf_pool, "_pool", pool := pdf_pool._Pool())
    both, ask = threading.Barrier(2, timeout=20), pdf_pool._Worker.ask
    monkeypatch.setattr(pdf_pool._Worker, "ask", lambda *given: (both.wait(), ask(*given))[1])
    with ThreadPoolExecutor(2) as threads:
        assert [picture.width for picture in threads.map(load, [PLAIN] * 2)] == [600, 600]
    pool.stop_idle()


def test_a_worker_that_cannot_start_leaves_the_file_to_be_read_later(monkeypatch):
    monkeypatch.setattr(pdf_pool, "_pool", pdf_pool._Pool())
    monkeypatch.setattr(sys, "path", [path for path in sys.path if not os.path.isdir(f"{path}/pypdfium2")])
    with pytest.raises(cbir.ImageError, match="could not run") as raised:
        load(PLAIN)
    assert raised.value.transient


def test_a_daemonic_process_as_dasks_workers_are(tmp_path):
    text = "multiprocessing.current_process().daemon = True\nprint(load('plain.pdf').width)"
    assert script(tmp_path, text).communicate(timeout=60)[0] == "600\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_has_its_own_workers_and_keeps_none_of_its_parents_alive(tmp_path):
    text = """
load("plain.pdf")
if not os.fork():
    print(load("plain.pdf").width, flush=True)
sys.stdin.read()
"""
    with script(tmp_path, text) as parent:
        try:
            assert parent.stdout.readline() == "600\n"
            [worker] = filter(is_worker, psutil.Process(parent.pid).children())
        finally:
            parent.kill()
        wait_until(lambda: has_ended(worker))  # while the forked child still lives


def test_a_worker_ends_with_a_parent_that_is_killed_within_a_page(tmp_path):
    with script(tmp_path, "load('plain.pdf')\nprint(os.getpid(), flush=True)\nload('slow.pdf')") as started:
        parent = psutil.Process(int(started.stdout.readline()))
        try:
            worker = [child for child in parent.children(recursive=True) if is_worker(child)][-1]
            idle = worker.cpu_times().user
            wait_until(lambda: worker.cpu_times().user > idle + 0.1)
        finally:
            parent.kill()
    wait_until(lambda: has_ended(worker))


def test_a_server_refuses_forms_within_forms_and_carries_on(monkeypatch, library):
    pytest.importorskip("fastapi")
    from starlette.testclient import TestClient

    from cbir.web.app import create_app

    limit(monkeypatch, shared_memory=100 * 2**20, memory=100 * 2**20)
    client = TestClient(create_app(library[0]), base_url="http://127.0.0.1:8000")
    refused, answered = (
        client.post("/api/search", files={"image": ("a.pdf", content)})
        for content in ((MEDIA / "nested-forms.pdf").read_bytes(), PLAIN)
    )
    assert (refused.is_client_error, "100 MB of memory" in refused.text, answered.status_code) == (True, True, 200)
