import csv
import json
import shutil

import numpy as np
import pytest

import cbir
from benchmarks.generators.synthetic import text_page
from tests.helpers import emblem, pasted, photo, save

# For each page: the marks on it, with their places and sides.
PLANTED = [
    [(0, 40, 30, 110)],
    [(0, 380, 500, 130), (1, 60, 80, 120)],
    [(0, 200, 300, 100)],
    [(0, 60, 600, 120), (0, 420, 40, 120)],
    [(1, 300, 420, 140)],
    [(1, 100, 250, 110), (2, 400, 600, 120)],
    [(2, 250, 100, 120)],
    [],
]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """Ruled pages of one font. The third is mirrored, and has a name that is not plain text."""
    folder = tmp_path_factory.mktemp("pages")
    for number, marks in enumerate(PLANTED):
        page = text_page(np.random.default_rng(number), 560, 760, 24).copy()
        page[22:25, 20:-20] = page[:, -8:] = 0
        for seed, x, y, side in marks:
            page = pasted(page, emblem(seed)[:, :: -1 if number == 2 else 1], x, y, side)
        save(folder / "pages" / f"{number}{'&b;' * (number == 2)}.png", page)
    return cbir.Index.build(folder / "index", [folder / "pages"])


def test_the_marks_on_three_pages_or_more_are_found_and_nothing_else(index):
    motifs = index.motifs()
    assert list(map(len, motifs)) == [5, 3]
    for seed, motif in enumerate(motifs):
        planted = [(at, *box) for at, marks in enumerate(PLANTED) for own, *box in marks if own == seed]
        found = sorted((int(place.path.name[0]), *place.box) for place in motif)
        for (number, x, y, side), (page, left, top, width, height) in zip(planted, found, strict=True):
            shared = max(min(x + side, left + width) - max(x, left), 0) * (min(y + side, top + height) - max(y, top))
            assert (page, shared / (side**2 + width * height - shared) > 0.5) == (number, True)
    index.store.motifs.unlink()
    assert index.motifs(workers=1) == motifs


def test_they_are_remembered_until_the_images_change(index):
    motifs, stages = index.motifs(), set()
    copy = cbir.Index.open(shutil.copytree(index.directory, index.directory.with_name("copy")))
    assert copy.motifs(progress=lambda stage, *_: stages.add(stage)) == motifs
    assert not stages
    copy.add([("another", photo(0))])
    copy.motifs(progress=lambda stage, *_: stages.add(stage))
    assert "Seeding" in stages


def test_a_place_is_a_region_to_search_with(index):
    first, *_ = motif = index.motifs()[1]
    hits = index.search(first.path, None, region=first.box, verified_only=True)
    assert {hit.path for hit in hits} == {place.path for place in motif}


def test_narrowing_leaves_pages_out_before_they_are_counted(index):
    assert [sorted(place.path.name[0] for place in motif) for motif in index.motifs(without=["1.png"])] == [
        list("0233")
    ]
    assert index.motifs(within=[]) == []


def test_copies_of_a_picture_are_no_motif(tmp_path):
    entries = {**{f"copy {at}": photo(0)[at:] for at in range(4)}, "blank": np.zeros((90, 90)), "other": photo(1)}
    assert cbir.Index.build(tmp_path, entries).motifs() == []


def test_the_command_lists_them_in_each_form(index, run, tmp_path):
    status, listing, _ = run("motifs", "-i", index.directory, "--html", tmp_path / "motifs.html")
    assert (status, listing.splitlines()[0]) == (0, "Motif 1: 5 places")
    page = (tmp_path / "motifs.html").read_text()
    assert (page.count("data:image/jpeg"), "&b;" in page, "2&amp;b;.png" in page) == (8, False, True)
    rows = list(csv.DictReader(run("motifs", "-i", index.directory, "--csv")[1].splitlines()))
    motifs = map(json.loads, run("motifs", "-i", index.directory, "--json")[1].splitlines())
    assert [
        (int(row["motif"]), row["id"], [int(row[name]) for name in ("x", "y", "width", "height")]) for row in rows
    ] == [(motif["motif"], place["id"], place["box"]) for motif in motifs for place in motif["places"]]
    assert run("motifs", "-i", index.directory, "--html", tmp_path / "motifs.png")[0] == 1
