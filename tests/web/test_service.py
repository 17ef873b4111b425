"""Adding and deleting through the API, strict fields, other sites, and mounting."""

import errno
import json
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import urlsplit

import filelock
import pytest

import cbir
from cbir.engine.showing.gallery import Gallery
from cbir.engine.updating import queue
from cbir.features import Extractor
from cbir.features.table import as_stored
from cbir.images import load
from tests.helpers import album, encoded, on_disk, tiny
from tests.web.clients import client_of

fastapi = pytest.importorskip("fastapi")
httpx = pytest.importorskip("httpx")

from starlette.testclient import TestClient  # noqa: E402

from cbir.web import create_app  # noqa: E402

TOKEN = "a-long-secret"
BEARER = {"authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def index(build):
    return build([])


@pytest.fixture
def client(index):
    with client_of(index, BEARER, token=TOKEN, writable=True) as client:
        yield client


def image(seed):
    return "image", (f"{seed}.png", encoded(tiny(seed), "PNG"))


def put(client, name, seed, **metadata):
    data = {"metadata": json.dumps(metadata)} if metadata else {}
    return client.put(f"/api/entries/{name}", files=[] if seed is None else [image(seed)], data=data)


def found(client, seed, **fields):
    answer = client.post("/api/search", files=[image(seed)], data={"verified_only": True, **fields})
    return [(hit["id"], hit["metadata"]) for hit in answer.raise_for_status().json()["hits"]]


def test_the_life_of_an_entry(client, index):
    added = put(client, "shop/é 1", 0, shelf="b").json()
    assert found(client, 0) == found(client, 0, where="shelf=b") == [("shop/é 1", {"shelf": "b"})]
    assert (found(client, 0, where="shelf=c"), client.get("/api/entries/shop%2F%C3%A9%201").json()) == ([], added)
    assert client.get(added["url"]).headers["content-type"] == "image/jpeg"
    put(client, "shop/é 1", 1)
    assert (found(client, 0), found(client, 1)) == ([], [("shop/é 1", {"shelf": "b"})])
    put(client, "shop/é 1", None, title="Emma")
    put(client, "other", 2)
    assert found(client, 1) == [("shop/é 1", {"title": "Emma"})]
    listed = client.get("/api/images", params={"where": "title=Emma"}).json()
    assert (listed["total"], [each["id"] for each in listed["images"]]) == (1, ["shop/é 1"])
    assert [client.delete("/api/entries/shop/é 1").status_code for _ in range(2)] == [200, 404]
    assert (found(client, 1), client.get("/api/entries/shop/é 1").status_code, list(index)) == ([], 404, ["other"])


@pytest.mark.parametrize(
    ("name", "sent", "status", "cause"),
    [
        ("a", {"files": {"image": ("notes.txt", b"words")}, "data": {"metadata": "{}"}}, 422, "cannot read notes.txt"),
        ("a", {"files": [image(1), image(2)]}, 422, "`image` takes one value"),
        ("a", {"files": [image(1)], "data": {"metdata": "{}"}}, 422, "did you mean `metadata`"),
        ("a", {"files": [image(1)], "data": {"metadata": "shelf=b"}}, 422, "JSON object"),
        ("a", {"files": [image(1)], "data": {"metadata": "[1]"}}, 422, "map names to values"),
        ("a", {"data": {"metadata": '{"a": NaN}'}}, 422, "JSON values"),
        ("a", {"json": {"metadata": {}}}, 422, "give a form"),
        ("a", {"files": [image(1)], "headers": {"authorization": "Bearer wrong"}}, 401, "token"),
        ("%FF", {"files": [image(1)]}, 422, "UTF-8"),
        ("", {"files": [image(1)]}, 422, "id"),
        ("b", {"data": {"metadata": "{}"}}, 404, "no entry b"),
    ],
)
def test_a_refused_write_changes_nothing(client, index, name, sent, status, cause):
    put(client, "a", 0, shelf="b")
    before = index["a"]
    answer = client.put(f"/api/entries/{name}", **sent)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)
    assert (list(index), index["a"], index.skipped) == (["a"], before, [])


def test_an_indexed_file_is_not_an_entry(client, index, tmp_path):
    index.add(paths := album(tmp_path / "photos", [0]))
    for path in (paths[0], paths[0].parent):
        assert [client.request(verb, f"/api/entries/{path}").status_code for verb in ("GET", "DELETE")] == [404, 404]
    assert len(index) == 1


def test_writing_needs_the_flag_and_a_token(index):
    assert put(client_of(index, BEARER, token=TOKEN), "a", 0).status_code == 405
    with pytest.raises(cbir.InputError, match="needs a token"):
        create_app(index, writable=True)


def test_a_held_lock_gives_503(client, index, monkeypatch):
    monkeypatch.setattr("cbir.store.writer._LOCK_TIMEOUT_SECONDS", 0.05)
    with filelock.FileLock(index.store.lock):
        answer = put(client, "a", 0)
    assert (answer.status_code, "retry-after" in answer.headers, len(index)) == (503, True, 0)
    assert put(client, "a", 0).is_success


def test_waiting_writes_share_a_commit_and_keep_their_order(index, monkeypatch):
    index.add({"old": tiny(9)})
    writes, batches, commit = queue.WriteQueue(index.store, 1), [], queue.WriteQueue._commit
    monkeypatch.setattr(writes, "_commit", lambda *given: batches.append(len(given[1])) or commit(writes, *given))
    line = [queue.Write(name, encoded(tiny(seed), "PNG")) for seed, name in enumerate("abc")]
    line += [queue.Write("old"), queue.Write("unknown"), queue.Write("a"), queue.Write("b", metadata={"n": "1"})]
    with writes._changed:
        done = [writes.submit(writes.prepare(write)) for write in line]
    writes.close()
    assert [type(each.exception()) for each in done].index(cbir.UnknownEntryError) == 4
    assert (batches[:2], list(index), index["b"].metadata) == ([5, 2], ["b", "c"], {"n": 1})


def test_a_write_follows_a_rebuild_that_came_after_its_extraction(index, build):
    writes = queue.WriteQueue(index.store, 1)
    write = writes.prepare(queue.Write("a", encoded(tiny(0), "PNG")))
    build([("b", tiny(1))], rebuild=True, max_side=96)
    writes.submit(write).result()
    writes.close()
    assert index.with_parts(lambda parts: {entry.frame.width for entry in parts.snapshot.entries().values()}) == {96}


def test_what_is_deleted_leaves_the_disk(build, monkeypatch):
    monkeypatch.setattr(queue, "PURGE_SECONDS", 0.2)
    index = build([("the secret id", tiny(0), {"note": "confidential"}), *((seed, tiny(seed)) for seed in range(1, 8))])
    preview = re.search(rb"JFIF.*?\xff\xda(.{200})", on_disk(index.directory), re.DOTALL)[1]
    keypoints = as_stored(Extractor(index.options).extract(load(tiny(0))).keypoints)
    traces = preview, b"confidential", b"the secret id", keypoints
    assert all(bytes(trace) in on_disk(index.directory) for trace in traces)
    writes, answered, tidy = queue.WriteQueue(index.store, 1), threading.Event(), queue.WriteQueue._compact
    monkeypatch.setattr(writes, "_compact", lambda maintenance: answered.wait() and tidy(writes, maintenance))
    writes.submit(queue.Write("the secret id")).result()
    worker, left = writes._thread, [bytes(trace) in on_disk(index.directory) for trace in traces]
    answered.set()
    worker.join()
    assert (left, bytes(traces[3]) in on_disk(index.directory)) == ([False, False, False, True], False)


def test_several_images_are_all_answered(client):
    for seed in range(2):
        put(client, seed, seed)
    files = [image(1), ("image", ("notes.txt", b"words")), image(0)]
    results = client.post("/api/search", files=files, data={"k": 1}).json()["results"]
    answered = [(result["query"], [hit["id"] for hit in result["hits"]], bool(result["detail"])) for result in results]
    assert answered == [("1.png", ["1"], False), ("notes.txt", [], True), ("0.png", ["0"], False)]
    assert client.post("/api/search", files=files, data={"taken": "June"}).status_code == 422
    assert client.post("/api/preview", files=files).status_code == 422


@pytest.mark.parametrize(
    ("path", "data", "cause"),
    [
        ("search", {"verifed_only": True}, "did you mean `verified_only`"),
        ("search?k=1", {}, "the address has the unknown field `k`"),
        ("search", {"k": [1, 2]}, "given 2 times"),
        ("images?limt=1", None, "did you mean `limit`"),
    ],
)
def test_unknown_and_repeated_fields_are_refused(client, path, data, cause):
    answer = client.get(f"/api/{path}") if data is None else client.post(f"/api/{path}", files=[image(0)], data=data)
    assert (answer.status_code, cause in answer.json()["detail"]) == (422, True)


def test_only_a_named_site_may_call_and_only_with_the_token(index):
    client = client_of(index, BEARER, token=TOKEN, origins=["https://Shop.example/"])

    def ask(method, origin, **headers):
        answer = client.request(method, "/api/info", headers={"origin": origin, **headers})
        return answer.status_code, answer.headers.get("access-control-allow-origin")

    assert ask("GET", shop := "https://shop.example") == (200, shop)
    assert ask("GET", "http://shop.example") == ask("GET", "https://other.example") == (403, None)
    del client.headers["authorization"]
    client.get(f"/?token={TOKEN}")
    asking = {"access-control-request-method": "PUT", "access-control-request-headers": "authorization"}
    assert (ask("OPTIONS", shop, **asking), ask("GET", shop)) == ((200, shop), (401, shop))
    with pytest.raises(cbir.InputError, match="a scheme and a host"):
        create_app(index, origins=["*"])


def test_it_can_be_mounted_in_another_app(index):
    (shop := fastapi.FastAPI()).mount("/covers", create_app(index, TOKEN, writable=True))
    client = TestClient(shop, base_url="http://127.0.0.1:8000", headers=BEARER)
    assert client.put("/covers/api/entries/a", files=[image(0)]).json()["url"].startswith("/covers/api/")
    [hit] = client.post("/covers/api/search", files=[image(0)]).json()["hits"]
    assert client.get(hit["url"]).is_success
    assert client.get("/covers/api/info", headers={"sec-fetch-site": "cross-site"}).status_code == 403
    del client.headers["authorization"]
    assert client.get("/covers/api/info").status_code == 401
    assert client.get(f"/covers/?token={TOKEN}").url.path == "/covers/"
    assert client.get("/covers/api/info").is_success


def test_the_command_creates_the_index_and_takes_writes_from_many_clients(serving, tmp_path):
    with serving(SimpleNamespace(directory=tmp_path / "new"), "--writable") as address:
        base, _, token = address.partition("?token=")
        headers = {"authorization": f"Bearer {token}"}
        with httpx.Client(base_url=base, headers=headers, timeout=120, trust_env=False) as client:

            def add_and_find(seed):
                put(client, seed, seed).raise_for_status()
                return found(client, seed)

            with ThreadPoolExecutor(4) as pool:
                assert list(pool.map(add_and_find, range(6))) == [[(f"{seed}", {})] for seed in range(6)]
    assert cbir.check(tmp_path / "new").ok


def test_a_write_to_a_semantic_index_is_embedded(build, small_model):
    with client_of(build([], semantic=small_model), BEARER, token=TOKEN, writable=True) as client:
        for seed in range(2):
            put(client, seed, seed).raise_for_status()
        assert found(client, 1, method="embedding") == [("1", {})]


def test_a_delete_that_fails_on_a_full_disk_changes_nothing(client, index, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    index.add([(seed, tiny(seed)) for seed in range(2)])
    with monkeypatch.context() as patch:
        patch.setattr("cbir.store.parts._encode", full_disk)
        assert (client.delete("/api/entries/0").status_code, list(index)) == (500, ["0", "1"])
    assert (client.delete("/api/entries/0").status_code, list(index)) == (200, ["1"])


def test_a_stalled_upload_does_not_hold_up_a_shutdown(index):
    pytest.importorskip("uvicorn")
    command = [sys.executable, "-m", "cbir", "serve", "-i", index.directory, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(server.stdout.readline().strip())
            with socket.create_connection((address.hostname, address.port), timeout=60) as upload:
                upload.sendall(
                    b"POST /api/search HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 1000\r\nExpect: 100-continue\r\n"
                    b"Content-Type: multipart/form-data; boundary=x\r\n\r\n"
                )
                assert b"100 Continue" in upload.recv(100)  # so it now waits for the body
                server.terminate()
                assert "Traceback" not in server.communicate(timeout=30)[1]
        finally:
            server.kill()


def test_a_search_does_not_miss_an_entry_that_is_replaced_before_it_is_shown(client, index, monkeypatch):
    index.add([(seed, tiny(seed)) for seed in range(2)])
    entries = Gallery.entries

    def replace_first(*given):
        monkeypatch.setattr(Gallery, "entries", entries)
        index.add([(0, encoded(tiny(0), "PNG"))])
        return entries(*given)

    monkeypatch.setattr(Gallery, "entries", replace_first)
    assert (found(client, 0), index.last_update.changed) == ([("0", {})], 1)
