"""Marks and reports, through HTTP and through the command."""

import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

from cbir.geometry.placement import corners
from tests.films import scans
from tests.helpers import encoded, photo, save
from tests.web.clients import client_of
from tests.web.scenes import LETTERHEAD_SIDE, LETTERHEADS, key_of, pictures

pytest.importorskip("fastapi")
pytest.importorskip("httpx")


def names_of(hits):
    return {hit["id"].replace("\\", "/").rpartition("/")[2] for hit in hits if hit["verified"]}


def pictures_in(report):
    return [Image.open(io.BytesIO(base64.b64decode(each))) for each in re.findall('base64,([^"]+)', report)]


def test_marks_give_the_hits_of_the_library_in_http_and_in_the_command(mixed, run):
    photos, box = mixed.directory.parent / "photos", (20, 20, 280, 200)
    query, right, wrong = "products/tea.png", "prints/first.png", "prints/recut.png"
    expected = mixed.search([photos / query, (photos / right, box)], unlike=[(photos / wrong, box)])
    expected = [hit.to_json() for hit in expected]
    assert names_of(expected) == {"tea.png", "tea again.png", "first.png"}

    boxed = {"like": right, "unlike": wrong}
    data = {field: f"{key_of(mixed, name)}@20,20,280,200" for field, name in boxed.items()}
    hits = (
        client_of(mixed).post("/api/search", files={"image": (photos / query).read_bytes()}, data=data).json()["hits"]
    )
    assert [(hit["id"], hit["outlines"]) for hit in hits] == [(hit["id"], hit["outlines"]) for hit in expected]

    options = [f"--{field}={photos / name}@20,20,280,200" for field, name in boxed.items()]
    printed = map(json.loads, run("search", photos / query, *options, "--json", "-i", mixed.directory)[1].splitlines())
    assert [(hit["id"], hit["outlines"]) for hit in printed] == [(hit["id"], hit["outlines"]) for hit in expected]


def test_a_counter_example_may_be_uploaded(mixed):
    files = {"image": encoded(photo(4), "PNG"), "unlike_image": ("bad.txt", b"words")}
    assert "cannot read bad.txt" in client_of(mixed).post("/api/search", files=files).json()["detail"]
    expected = mixed.search(photo(4), unlike=[photo(4)[:, 100:]])
    files["unlike_image"] = encoded(photo(4)[:, 100:], "PNG")
    hits = client_of(mixed).post("/api/search", files=files).json()["hits"]
    assert [hit["score"] for hit in hits] == [hit.score for hit in expected]


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        ({"like": "dog.jpg"}, 422, "a mark is a key"),
        ({"like": "2@1,2,3"}, 422, "four numbers"),
        ({"like": "2@9000,9000,5,5"}, 422, "outside"),
        ({"unlike": "999"}, 404, "no image 999"),
        ({"unlike": ["2"] * 99}, 413, "marks"),
        ({"ticked": "[1]"}, 422, "`ticked` must be"),
    ],
)
def test_bad_marks_and_ticks_are_refused(mixed, data, status, cause):
    answer = client_of(mixed).post("/api/find/report", data={"key": 1, **data})
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)


def test_an_example_may_name_its_page_and_a_file_may_look_like_a_box(mixed, run, tmp_path):
    book, odd = scans(tmp_path / "book.pdf", [photo(9), photo(4)]), save(tmp_path / "a@1,2,3,4.png", photo(4))
    for example in (f"{book}@page=2", f"{book}@page=2@10,10,300,220", odd):
        printed = run("search", "--like", example, "--json", "-i", mixed.directory)[1]
        assert names_of(map(json.loads, printed.splitlines())) == {"first.png", "recut.png"}
    status, _, said = run("search", odd, "--unlike", tmp_path / "gone.png", "-i", mixed.directory)
    assert (status, "gone.png" in said) == (1, True)


def test_the_command_and_the_page_write_one_report_and_notes_are_never_overwritten(mixed, run, tmp_path):
    letter, file = mixed.directory.parent / "photos/letters/a.png", tmp_path / "report.html"
    box = ",".join(map(str, [*LETTERHEADS["letters/a.png"], LETTERHEAD_SIDE, LETTERHEAD_SIDE]))
    command = "search", letter, "--region", box, "--likely", "-i", mixed.directory, "--html", file
    assert [run(*command)[0], run(*command, "--note", "=<i>mine</i>")[0]] == [0, 0]
    report = file.read_text("utf-8")
    sent = {"files": {"image": (str(letter), letter.read_bytes())}, "data": {"region": box, "note": "=<i>mine</i>"}}
    assert client_of(mixed).post("/api/find/report", **sent).text == report
    assert ("<i>" in report, report.count("given as an example"), report.count("verified")) == (False, 1, 1)
    query, *hits = (np.asarray(each.convert("L").resize((32, 32))).ravel() for each in pictures_in(report)[::2])
    assert len(hits) == 2
    assert np.corrcoef([query, *hits]).min() > 0.9
    assert (run(*command)[0], file.read_text("utf-8")) == (1, report)


@pytest.mark.parametrize("flip", [1, -1])
def test_a_whole_page_matches_by_its_letterhead_but_keeps_its_outline(mixed, flip):
    [hit] = mixed.search(pictures()["letters/a.png"][:, ::flip], 1, without="a.png")
    (x, y), (u, v), side = *LETTERHEADS.values(), LETTERHEAD_SIDE
    order = [0, 1, 2, 3] if flip == 1 else [1, 0, 3, 2]
    assert np.abs(hit.matched[0] - corners(u, v, side, side)[order]).max() < 40
    assert np.abs(hit.outline - corners(u - x, v - y, 560, 640)[order]).max() < 40


def test_a_ticked_picture_is_reported_even_if_the_search_no_longer_finds_it(mixed):
    first, recut = key_of(mixed, "prints/first.png"), key_of(mixed, "prints/recut.png")
    data = {"key": first, "ticked": json.dumps({recut: "my note", 999: ""})}
    report = client_of(mixed).post("/api/find/report?taken=1900", data=data).text
    assert re.findall("<h3>(.*?)</h3>", report) == ["Query", "1. recut.png"]
    assert all(text in report for text in ("my note", "not a hit of this search", "1900"))
