import asyncio
import io
import mimetypes
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from tests.helpers import album, encoded, photo, save, tiny
from tests.web.clients import client_of

pytest.importorskip("fastapi")
httpx = pytest.importorskip("httpx")


from cbir.web import forms, guard, work  # noqa: E402


@pytest.fixture
def client(shown):
    return client_of(shown)


def upload(pixels):
    return {"image": ("query.png", encoded(pixels, "PNG"))}


def test_scripts_are_served_as_scripts_whatever_the_system_calls_them(client, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    kinds = [client.get(path).headers["content-type"].partition(";")[0] for path in ("/", "/app.js", "/style.css")]
    assert kinds == ["text/html", "text/javascript", "text/css"]


def test_search_answers_as_the_library_does(client, shown):
    hits = client.post("/api/search", files=upload(photo(1)), data={"k": 3, "region": "40,30,200,150"}).json()["hits"]
    expected = [hit.to_json() for hit in shown.search(photo(1), 3, region=(40, 30, 200, 150))]
    assert [{name: hit[name] for name in expected[0]} for hit in hits] == expected
    assert "/api/search" in client.get("/openapi.json").json()["paths"]


def test_a_turned_photo_is_served_and_matched_upright(client):
    [hit] = client.post("/api/search", files=upload(photo(0)), data={"k": 1}).json()["hits"]
    assert np.abs(np.asarray(Image.open(io.BytesIO(client.get(hit["url"]).content)), float) - photo(0)).mean() < 12
    found = client.post(
        "/api/match", files=upload(photo(0)), data={"hit": hit["key"], "region": "100,50,200,150"}
    ).json()
    assert np.median(np.abs(np.array(found["points_a"]) - found["points_b"])) < 0.5
    assert hit["key"] not in [
        other["key"] for other in client.post("/api/search", data={"key": hit["key"]}).json()["hits"]
    ]


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        ({"files": {"image": ("notes.txt", b"words")}}, 422, "cannot read notes.txt"),
        ({"files": upload(tiny(0)), "data": {"region": "1,2,3"}}, 422, "four numbers"),
        ({"files": upload(tiny(0)), "data": {"region": "500,500,9,9"}}, 422, "outside the 128x96 image"),
        ({"files": upload(tiny(0)), "data": {"k": 0}}, 422, "k: "),
        ({"files": upload(tiny(0)), "data": {"method": "magic"}}, 422, "unknown method"),
        ({"data": {"key": 10**30}}, 404, "no image"),
        ({}, 422, "give either"),
        ({"files": {"image": ("big.png", bytes(300_000))}}, 413, "larger than"),
        (
            {"content": iter([bytes(300_000)]), "headers": {"content-type": "multipart/form-data; boundary=x"}},
            413,
            "larger than",
        ),
        ({"files": upload(np.zeros((1100, 1000), np.uint8))}, 413, "megapixels"),
    ],
)
def test_bad_requests_name_their_cause(client, monkeypatch, sent, status, cause):
    monkeypatch.setattr(guard, "MOST_UPLOAD", 200_000)
    monkeypatch.setattr(forms, "MOST_PIXELS", 10**6)
    answer = client.post("/api/search", **sent)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8000", "origin": "http://localhost:8000"}, 200),
        ({"host": "photos.example:8000"}, 400),
        ({"origin": "http://photos.example"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_host_and_origin_are_checked(client, headers, status):
    assert client.get("/api/images", headers=headers).status_code == status


def test_a_token_is_taken_as_a_header_or_once_in_the_address(shown):
    client = client_of(shown, token="a-long-secret")
    assert [client.get(path).status_code for path in ("/", "/api/images/1/picture", "/?token=wrong")] == [401] * 3
    assert client.get("/api/info", headers={"authorization": "Bearer a-long-secret"}).status_code == 200
    assert client.get("/?token=a-long-secret").url.query == b""
    assert client.get("/api/info").status_code == 200


def test_another_name_brings_a_token(shown, serving):
    with serving(shown, "--allow-host", "photos.example") as address:
        assert "?token=" in address
        assert httpx.get(address.partition("?")[0], trust_env=False).status_code == 401


def test_only_what_was_indexed_is_served(build, tmp_path):
    paths = [*album(tmp_path / "photos", range(2)), save(tmp_path / "photos" / os.fsdecode(b"\xff.png"), tiny(2))]
    client = client_of(index := build(paths))
    urls = [image["url"] for image in client.get("/api/images").json()["images"]]
    save(paths[0], tiny(9))
    index.remove(paths[1:2])
    assert [client.get(url).status_code for url in urls] == [404, 404, 200]


def test_a_full_queue_refuses_more():
    async def overfill():
        queue, gate = work.Queue(1, 1), threading.Event()
        jobs = [asyncio.ensure_future(queue.run(gate.wait)) for _ in range(3)]
        await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
        gate.set()
        return await asyncio.gather(*jobs, return_exceptions=True)

    assert [getattr(result, "status_code", result) for result in asyncio.run(overfill())] == [True, True, 429]


def test_searches_go_on_during_updates_and_see_them(build, serving, tmp_path):
    paths = album(tmp_path / "photos", range(14))
    with serving(index := build(paths[:2])) as address, ThreadPoolExecutor(4) as pool:

        def first_hit(seed):
            return httpx.post(f"{address}api/search", files=upload(tiny(seed)), timeout=120, trust_env=False).json()[
                "hits"
            ][0]["id"]

        for seed, path in enumerate(paths[2:], 2):
            during = pool.map(first_hit, [seed - 1] * 4)
            index.add([path])
            assert list(during) == [str(paths[seed - 1])] * 4


def test_duplicates_say_when_the_drive_is_unplugged_and_notice_its_return(build, tmp_path):
    save(tmp_path / "photos/a.png", photo(0))
    save(tmp_path / "photos/b.jpg", photo(0)[20:], quality=90)
    index = build([tmp_path / "photos"])

    def answer(**fields):
        while not (found := client.get("/api/duplicates", params=fields).json())["done"]:
            time.sleep(0.05)
        return found

    (tmp_path / "photos").rename(tmp_path / "away")
    with client_of(index) as client:
        assert "2 image(s) could not be compared" in answer()["notice"]
        (tmp_path / "away").rename(tmp_path / "photos")
        [[best, crop]] = (found := answer())["groups"]
        assert (found["notice"], best["reason"], found["freed"]) == ("", "it shows the most", crop["bytes"])
        assert answer(without="*.jpg")["total"] == 0
