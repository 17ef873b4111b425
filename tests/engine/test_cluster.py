"""A real scheduler with two worker processes, on loopback."""

import json
import os
import signal
import socket

import pytest

import cbir
from cbir.engine.cluster import connection
from cbir.engine.segments import compaction, maintenance
from cbir.engine.updating import ingest
from cbir.store import Store
from tests.helpers import album, best, photo, save, tiny

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("cluster")

POISON = """
import os
from cbir.features import Extractor
def extract(self, picture, real=Extractor.extract):
    return os._exit(1) if picture.width == 99 else real(self, picture)
Extractor.extract = extract
"""


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1, "preload": [POISON]}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(ingest, "BATCH", 8)
    monkeypatch.setattr(compaction, "COMPACTION", compaction.CompactionParameters(max_images=8))
    monkeypatch.setattr(maintenance, "RETRAINING", maintenance.RetrainingParameters(min_features_midway=800))


def rankings(index, seeds, **options):
    return [index.search(tiny(seed)[8:, 8:], None, **options) for seed in seeds]


@pytest.mark.parametrize("preset", ["balanced", "fast"])
def test_a_build_and_a_search_equal_local_ones(client, tmp_path, extractions, preset):
    album(tmp_path / "photos", range(27))
    (tmp_path / "photos/broken.jpg").write_bytes(b"no picture")
    entries, options = [tmp_path / "photos", ("entry", tiny(30))], {"max_side": 128, "preset": preset}
    remote = cbir.Index.build(tmp_path / "remote", entries, client=client, **options)
    assert not extractions
    local = cbir.Index.build(tmp_path / "local", entries, **options)
    assert (len(remote), remote.skipped, remote.last_update.added) == (28, local.skipped, 28)
    assert sorted(os.listdir(remote.directory)) == sorted(os.listdir(local.directory))
    for index in (remote, local):
        index.remove([tmp_path / "photos/3.png"])
    assert len(Store(remote.directory).state().segments) > 1
    for method in ("asmk", "tfidf"):
        expected = rankings(local, (2, 3, 30), method=method)
        assert rankings(remote, (2, 3, 30), method=method) == expected
        assert rankings(remote, (2, 3, 30), method=method, client=client) == expected
    assert len(remote.add(entries, client=client).skipped) == 0
    assert remote.last_update.unchanged == 27


def test_a_killed_worker_loses_and_duplicates_nothing(client, build, tmp_path):
    paths, victims = album(tmp_path / "photos", range(40)), list(client.run(os.getpid).values())[:1]

    def kill_once(stage, done, total):
        if done and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    index = build(paths, client=client, progress=kill_once)
    assert (victims, len(index), index.skipped, cbir.check(index.directory).damage) == ([], 40, [], [])
    assert [best(index, path) for path in paths] == list(map(str, paths))


def test_an_image_that_kills_its_worker_is_skipped_and_named(client, run, tmp_path):
    album(tmp_path / "photos", range(6))
    poison, where = save(tmp_path / "photos/2a.png", photo(9, 99, 99)), ["--scheduler", client.scheduler.address]
    status, output, notices = run("index", tmp_path / "photos", "--max-side", 128, *where)
    assert (status, "6 added, 1 skipped" in output) == (0, True)
    assert f"skipped {poison}: it killed the cluster worker" in notices
    hit = json.loads(run("search", tmp_path / "photos/2.png", "-k", 1, "--json", *where)[1])
    assert hit["id"] == str(tmp_path / "photos/2.png")


def test_an_unreachable_scheduler_is_a_clear_error_and_leaves_no_index(run, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        status, _, notices = run("index", *album(tmp_path, [0]), "--scheduler", address)
    assert (status, f"cannot reach a Dask scheduler at {address}" in notices) == (1, True)
    assert not os.path.exists(os.environ["CBIR_INDEX"])
