import json
import queue
import shutil
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

import cbir
from cbir.engine.updating import planning, watching
from cbir.store import Writer
from tests.helpers import album, best, encoded, save, tiny

pytest.importorskip("watchdog")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(watching, "WATCHING", replace(watching.WATCHING, quiet=0.15, tick=0.05, after_failure=0.1))


def eventually(holds):
    end = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < end
        time.sleep(0.05)


@contextmanager
def watched(index):
    """Yields the reports of its updates, after that of the first walk."""
    stop, reports = threading.Event(), queue.Queue()
    (thread := threading.Thread(target=index.watch, args=[stop], kwargs={"updated": reports.put})).start()
    try:
        reports.get(timeout=60)
        yield reports
    finally:
        stop.set()
        thread.join()


def test_it_follows_changes_without_walking_the_folder(build, tmp_path, monkeypatch):
    photos = tmp_path / "photos"
    paths, index = album(photos, range(4)), build([photos], exclude="draft*")
    index.remove(paths[0])
    with watched(index):
        monkeypatch.setattr(planning.Walk, "entries", lambda self, *folders: iter(()) if not folders else 1 / 0)
        for ignored in ("draft.png", ".Trash/5.png"):
            save(photos / ignored, tiny(5))
        (photos / "notes.txt").write_text("no picture")
        paths[0].rename(photos / "removed.png"), paths[1].rename(photos / "moved.png"), paths[2].unlink()
        album(tmp_path / "card", [7])
        (tmp_path / "card").rename(photos / "card")
        with Writer.locked(index.store):
            save(photos / "new/6.png", tiny(6))
        expected = sorted(str(photos / name) for name in ("3.png", "moved.png", "new/6.png", "card/7.png"))
        eventually(lambda: list(index) == expected)
        shutil.rmtree(photos / "card")
        eventually(lambda: len(index) == 3)
    assert index.skipped == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports that a file is still open")
def test_it_waits_for_a_writer_that_stalls(build, tmp_path):
    album(tmp_path / "photos", [0])
    index, content = build([tmp_path / "photos"]), encoded(tiny(1), "JPEG")
    with watched(index) as reports:
        with open(slow := tmp_path / "photos/slow.jpg", "wb", buffering=0) as file:
            file.write(content[:1500])
            save(tmp_path / "photos/2.png", tiny(2))
            report = reports.get(timeout=60)
            assert (report.added, report.skipped, slow in index) == (1, [], False)
            file.write(content[1500:])
        assert (reports.get(timeout=60).added, best(index, tiny(1))) == (1, str(slow))


def test_it_survives_an_unplugged_drive(build, tmp_path, caplog):
    [first, _] = album(drive := tmp_path / "drive", [0, 1])
    (index := build([drive])).annotate(first, {"title": "kept"})
    with watched(index):
        drive.rename(tmp_path / "away")
        drive.mkdir()  # the bare mount point
        eventually(lambda: "are kept" in caplog.text)
        save(tmp_path / "away/2.png", tiny(2))
        drive.rmdir(), (tmp_path / "away").rename(drive)
        eventually(lambda: len(index) == 3)
        save(drive / "3.png", tiny(3))
        eventually(lambda: len(index) == 4)
    assert (index[first].metadata, index.orphans) == ({"title": "kept"}, [])


def test_the_command_reports_each_update(run, tmp_path, monkeypatch):
    album(tmp_path / "photos", [0])
    watch = cbir.Index.watch

    def until_a_photo_arrives(index, workers, updated):
        stop = threading.Event()
        save(tmp_path / "photos/1.png", tiny(1))
        watch(index, stop, updated=lambda report: (updated(report), stop.set()))

    monkeypatch.setattr(cbir.Index, "watch", until_a_photo_arrives)
    status, output, _ = run("index", tmp_path / "photos", "--watch", "--json")
    assert (status, [json.loads(line)["images"] for line in output.splitlines()]) == (0, [1, 2])


def test_a_server_can_watch(build, tmp_path):
    testing = pytest.importorskip("fastapi.testclient")
    from cbir.web.app import create_app

    album(tmp_path / "photos", [0])
    with testing.TestClient(create_app(build([tmp_path / "photos"]), watch=True), "http://127.0.0.1") as client:
        save(tmp_path / "photos/1.png", tiny(1))
        eventually(lambda: client.get("/api/images").json()["total"] == 2)
