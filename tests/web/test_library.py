"""The routes that the page browses, searches and reviews with."""

import base64
import csv
import io
import json
import os
import shutil
import time
from pathlib import Path

import pytest
from PIL import Image

import cbir
from cbir.engine.searching import text
from cbir.engine.showing import folder_tree as folder_tree
from tests.helpers import album, emblem, encoded, landscape, pasted, photo, save, tiny
from tests.web.clients import client_of

pytest.importorskip("fastapi")
pytest.importorskip("httpx")


def when_done(client, path):
    while not (answer := client.get(path).json())["done"]:
        time.sleep(0.02)
    return answer


def rows_of(answer):
    return list(csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig"))))


def test_images_and_folders_are_in_natural_order_under_readable_names(build, tmp_path):
    latin = os.fsdecode(b"Z\xfcrich")
    names = ["a/deep/down/1.png", "a b/1.png", "box 2/IMG_9.png", "box 2/img_10.png", "Box 10/1.png", f"{latin}/1.png"]
    for seed, name in enumerate(names):
        save(tmp_path / "photos" / name, tiny(seed))
    client = client_of(build([tmp_path / "photos", ("sku/9", tiny(9))]))
    *files, named = client.get("/api/images").json()["images"]
    top = client.get("/api/folders").json()
    assert [f"{each['folder']}/{each['name']}" for each in files] == [
        f"{top['base']}/{name.replace(latin, 'Zürich')}" for name in names
    ]
    assert (named["folder"], named["name"], top["above"]) == ("", "sku/9", [])
    listed = [(folder["name"], folder["images"]) for folder in top["inside"]]
    assert listed == [("a/deep/down", 1), ("a b", 1), ("box 2", 2), ("Box 10", 1), ("Zürich", 1)]
    for folder in top["inside"]:
        within = {"within": folder["path"]}
        assert client.get("/api/images", params=within).json()["total"] == folder["images"]
        assert client.get("/api/folders", params=within).json()["above"] == [folder]
    middle = client.get(f"/api/images/{files[2]['key']}").json()
    assert [middle["previous"], middle["next"]] == [files[1]["key"], files[3]["key"]]


def test_the_grid_shows_with_the_drive_unplugged_and_says_so(build, tmp_path):
    client = client_of(build(album(tmp_path / "photos", range(2))))
    shutil.rmtree(tmp_path / "photos")
    first, inline = (client.get(f"/api/images?inline={inline}").json()["images"][0] for inline in (0, 1))
    jpeg = client.get(first["thumbnail"]).content
    assert (first["missing"], Image.open(io.BytesIO(jpeg)).size) == (True, (128, 96))
    assert base64.b64decode(inline["thumbnail"].partition(",")[2]) == jpeg
    assert client.get(f"/api/images/{first['key']}").json()["problem"] == "the file is out of reach"
    assert Image.open(io.BytesIO(client.get(f"{first['url']}&region=8,8,40,20").content)).size == (40, 20)
    assert client.get(f"{first['url']}&region=200,8,40,20").status_code == 422


def test_hits_are_counted_in_full_and_the_rest_is_apart(build):
    index = build({**{f"crop {at}": photo(0)[at:] for at in range(7)}, "=other": photo(1)}, max_side=320)
    client, query = client_of(index), {"key": index["crop 0"].keys[0]}
    pages = [client.post(f"/api/find?limit=4&offset={offset}", data=query).json() for offset in (0, 4)]
    assert [(page["sure"], page["likely"], len(page["hits"])) for page in pages] == [(6, 0, 4), (6, 0, 2)]
    listed = [hit["id"] for page in pages for hit in page["hits"]]
    assert sorted(listed) == [f"crop {at}" for at in range(1, 7)]
    assert [hit["id"] for hit in client.post("/api/find?rest=1", data=query).json()["hits"]] == ["=other"]
    assert [row["id"] for row in rows_of(client.post("/api/find/export", data=query))] == listed
    rows = rows_of(client.post("/api/find/export", files={"image": ("@q.png", encoded(photo(1), "PNG"))}))
    assert [(row["query"], row["id"]) for row in rows] == [("'@q.png", "'=other")]


def test_the_rows_of_a_box_are_those_of_the_command(build, tmp_path, run):
    twice = pasted(pasted(photo(0), emblem(0), 10, 10, 120), emblem(0), 180, 100, 120)
    paths = [save(tmp_path / "a.png", twice), save(tmp_path / "b.png", pasted(photo(1), emblem(0), 90, 60, 120))]
    index, box = build(paths, max_side=320), "10,10,120,120"
    rows = rows_of(client_of(index).post("/api/find/export", data={"key": index[paths[0]].keys[0], "region": box}))
    assert sorted(Path(row["id"]).name for row in rows) == ["a.png", "a.png", "b.png"]
    printed = run("search", paths[0], "--region", box, "--likely", "--csv", "-i", index.directory)[1]
    assert rows == list(csv.DictReader(io.StringIO(printed)))


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("cat", ["old/Cat 2.png", "old/cat 10.png"]),
        ("CAFÉ", ["new/cafe\u0301.png"]),
        (" 0042 ", ["new/IMG_0042 (1).png"]),
        ("42 (1", ["new/IMG_0042 (1).png"]),
        ("new/c", ["new/cafe\u0301.png", "new/certificate.png"]),
        ("old", []),
        (".*", []),
    ],
)
def test_a_file_is_found_by_its_name(named, typed, found):
    answer = client_of(named).post("/api/find", data={"q": typed}).json()
    assert [Path(hit["id"]).relative_to(named.directory.parent).as_posix() for hit in answer["hits"]] == found
    assert (answer["named"], "No file has that name" in answer["notice"]) == (len(found), not found)
    within = {"within": named.directory.parent / "old"}
    narrowed = client_of(named).post("/api/find", params=within, data={"q": typed}).json()
    assert narrowed["named"] == sum(name.startswith("old") for name in found)


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    names = ["old/cat 10.png", "old/Cat 2.png", "new/certificate.png", "new/cafe\u0301.png", "new/IMG_0042 (1).png"]
    paths = [save(folder / name, tiny(seed)) for seed, name in enumerate(names)]
    return cbir.Index.build(folder / "index", paths, max_side=64)


def test_further_pages_need_no_search_until_the_next_commit(build, monkeypatch):
    index, searches = build({f"crop {at}": photo(0)[at:] for at in range(3)} | {"other": photo(1)}, max_side=320), []
    monkeypatch.setattr(cbir.Index, "search", lambda *a, own=cbir.Index.search, **k: searches.append(1) or own(*a, **k))
    client = client_of(index)

    def listed(seed, query="offset=0"):
        found = client.post(f"/api/find?{query}", files={"image": encoded(photo(seed), "PNG")}).json()
        return [hit["id"] for hit in found["hits"]]

    assert [*listed(0, "limit=2"), *listed(0, "limit=2&offset=2")] == listed(0)
    assert (listed(0, "rest=1&limit=1"), listed(0, "rest=1&offset=1"), len(searches)) == (["other"], [], 2)
    assert listed(1) == ["other"]
    index.add([("later", photo(1)[5:])])
    assert listed(1) == ["other", "later"]


def test_a_commit_sorts_only_the_new_and_renamed_images(build, tmp_path, monkeypatch):
    files = [save(tmp_path / f"photos/{2 * at}.png", tiny(at)[:16, :16]) for at in range(40)]
    client, sorts = client_of(index := build([tmp_path / "photos"], max_side=32)), []
    client.get("/api/images")
    files.pop(5).unlink()
    files[7] = files[7].rename(files[7].with_name("71.png"))
    files.append(save(tmp_path / "photos/9.png", tiny(99)))
    cbir.Index.build(index.directory)
    monkeypatch.setattr(folder_tree, "natural", lambda name, own=folder_tree.natural: sorts.append(name) or own(name))
    names = [each["name"] for each in client.get("/api/images").json()["images"]]
    assert names == [file.name for file in sorted(files, key=lambda file: int(file.stem))]
    assert len(sorts) < 25


@pytest.mark.parametrize(
    ("typed", "sure", "notice"),
    [
        ("The sky and the sand", 2, ""),
        ("sky", 4, ""),
        ("New Yrok", 0, "No image is tagged “new”"),
        ("grasss", 4, "Searched for “grass” instead."),
        ("sky without sand", 0, "No image is tagged “without”"),
        ("the", 0, "No image is tagged “the”"),
    ],
)
def test_words_are_read_as_people_type_them(build, typed, sure, notice):
    scenes = [("sky", "sand"), ("sky", "grass"), ("new york", "grass")] * 2
    index = build([(at, landscape(*things, at)) for at, things in enumerate(scenes)])
    client = client_of(index)
    assert "cbir words learn" in client.post("/api/find", data={"q": typed}).json()["notice"]
    index.words.learn(dict(enumerate(scenes)), segmenter="grid")
    found = client.post("/api/find", data={"q": typed}).json()
    assert (found["sure"], found["likely"], found["notice"][: len(notice) or None]) == (sure, 0, notice)


def test_the_box_puts_tagged_images_before_those_that_a_text_describes(build, text_model, monkeypatch):
    monkeypatch.setattr(text, "_FITTING_LOG_ODDS", -100)  # so that this untrained model finds every image likely
    scenes = [("sky", "sand"), ("new york", "grass"), ("sky", "grass")]
    index = build([(at, landscape(*things, at)) for at, things in enumerate(scenes)], text=text_model[1])
    index.words.learn({0: "sky", 1: "rex", 2: "sky"}, segmenter="grid")
    for typed, sure in (("Rex", 1), ("rex on a beach", 0)):
        found = client_of(index).post("/api/find", data={"q": typed}).json()
        assert (found["sure"], found["likely"], found["hits"][0]["id"], found["notice"]) == (sure, 3 - sure, "1", "")


def test_a_choice_of_copies_is_exported_only_if_a_file_stays(build, tmp_path):
    original, small = save(tmp_path / "photos/a.png", photo(0)), tmp_path / "photos/small\n.png"
    save(small, photo(0)[40:, 60:])
    twin = save(tmp_path / "photos/twin.png", photo(0))
    client = client_of(index := build([original, small, twin], max_side=320))
    [group] = when_done(client, "/api/duplicates")["groups"]
    keys = {path: index[path].keys[0] for path in (original, small, twin)}

    def export(*kept, kind="print0", of=group[0]["group"]):
        choice = json.dumps({of: [keys[path] for path in kept]})
        return client.post("/api/duplicates/export", data={"kind": kind, "kept": choice})

    def listed(answer):
        return {Path(os.fsdecode(path)) for path in answer.content.split(b"\0")[:-1]}

    assert (listed(export(of="another group")), listed(export(small))) == ({twin, small}, {original, twin})
    assert listed(export(small, of="the group as it once was")) == {twin}
    assert [row["redundant"] for row in rows_of(export(twin, kind="csv"))] == ["1", "0", "1"]
    freed = client.post("/api/duplicates/freed", data={"kept": json.dumps({group[0]["group"]: [keys[small]]})}).json()
    assert freed == {"files": 2, "freed": original.stat().st_size + twin.stat().st_size}
    assert "would keep no file" in export().json()["detail"]
    assert client.post("/api/duplicates/export", data={"kept": "[1]"}).status_code == 422
    twin.unlink()
    twin.symlink_to(original)
    assert "would keep no file" in export(twin).json()["detail"]
    original.unlink()
    assert listed(export(original)) == set()


def test_a_list_that_has_changed_since_it_was_shown_is_not_exported(build, tmp_path):
    paths = [save(tmp_path / f"photos/{name}.png", tiny(0)) for name in "abc"]
    client = client_of(build([tmp_path / "photos"]))

    def export(listing):
        return client.post("/api/duplicates/export", data={"kind": "print0", "version": listing.get("version")})

    first = when_done(client, "/api/duplicates")
    assert export(first).content.count(b"\0") == 2
    paths[2].with_suffix(".xmp").write_text("five stars")  # so the file that was shown as kept would go
    assert export(first).status_code == 409
    assert export(when_done(client, "/api/duplicates")).content.split(b"\0")[:-1] == list(map(os.fsencode, paths[:2]))


def test_a_token_is_asked_for_by_the_page_and_guards_all_but_its_scripts(shown):
    client = client_of(shown, token="a-long-secret")
    assert ((page := client.get("/")).status_code, page.headers["content-type"][:9]) == (401, "text/html")
    paths = ["/app.js", "/openapi.json", "/api/folders", "/api/images/1/thumbnail", "/app.js/../api/info"]
    assert [client.get(path).status_code for path in paths] == [200, 401, 401, 401, 401]
    assert client.get("/", headers={"authorization": "bearer wrong"}).status_code == 401
    assert client.get("/", headers={"authorization": "bearer a-long-secret"}).status_code == 200
    assert client.get("/api/info").status_code == 200
