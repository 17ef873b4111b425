import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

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


def assert_boxes(motif, planted):
    """`planted` has the page, x, y and side of each occurrence."""
    found = sorted((int(Path(place.id).name[0]), *place.box) for place in motif)
    for (number, x, y, side), (page, left, top, width, height) in zip(sorted(planted), found, strict=True):
        shared = max(min(x + side, left + width) - max(x, left), 0) * (min(y + side, top + height) - max(y, top))
        assert (page, shared / (side**2 + width * height - shared) > 0.5) == (number, True)


def places_of(seed):
    return [(at, *box) for at, marks in enumerate(PLANTED) for own, *box in marks if own == seed]


def test_the_marks_on_three_pages_or_more_are_found_and_nothing_else(index):
    motifs = index.motifs()
    assert list(map(len, motifs)) == [5, 3]
    for seed, motif in enumerate(motifs):
        assert_boxes(motif, places_of(seed))
    index.store.motifs.unlink()
    assert index.motifs(workers=1) == motifs


def test_what_is_printed_only_twice_is_found_on_request(index, run):
    motifs = index.motifs(min_images=2)
    assert list(map(len, motifs)) == [5, 3, 2]
    assert_boxes(motifs[2], places_of(2))
    assert list(map(len, index.motifs(min_images=4))) == [5]
    assert "Motif 3: 2 places" in run("motifs", "-i", index.directory, "--min-images", 2)[1]
    with pytest.raises(cbir.InputError, match="min_images"):
        index.motifs(min_images=1)


@pytest.mark.parametrize("on_pages", [True, False])
def test_a_logo_that_stands_twice_in_each_image_is_found(tmp_path, on_pages):
    entries, planted = {}, []
    for at in range(4):
        ground = text_page(np.random.default_rng(at), 480, 640, 20) if on_pages else photo(at, 480, 640) // 2
        for box in ((20 + 30 * at, 30 + 50 * at, 120), (330 - 20 * at, 480 - 35 * at, 120)):
            ground = pasted(ground, emblem(0), *box)
            planted.append((at, *box))
        entries[str(at)] = ground
    [motif] = cbir.Index.build(tmp_path, entries).motifs()
    assert_boxes(motif, planted)


def test_on_a_reprinted_page_the_motif_is_the_whole_picture_without_type_or_edge(tmp_path):
    page = text_page(np.random.default_rng(0), 560, 760, 36).copy()
    page[194:466, 144:416] = 255
    page = pasted(page, photo(0) // 2, 150, 200, 260)
    page[:, -14:] = np.random.default_rng(0).integers(0, 2, (38, 1, 1)).repeat(20, axis=0) * 60  # a ragged edge
    scans = {str(at): np.roll(page, 9 * at, axis=0) for at in range(3)}
    others = {f"other {at}": text_page(np.random.default_rng(at), 560, 760, 36) for at in (1, 2)}
    [motif] = cbir.Index.build(tmp_path, scans | others).motifs()
    for place in motif:
        assert np.abs(np.subtract(place.box, (150, 200 + 9 * int(place.id), 260, 260))).max() < 15


def test_a_light_mark_on_a_plain_dark_ground_is_found(tmp_path):
    planted = [(at, 30 + 90 * at, 200 - 50 * at, 120) for at in range(3)]
    ground, mark = np.full((360, 480, 3), 60, np.uint8), np.maximum(255 - emblem(0), 60)
    [motif] = cbir.Index.build(tmp_path, {str(at): pasted(ground, mark, *box) for at, *box in planted}).motifs()
    assert_boxes(motif, planted)


def test_a_stamp_in_colour_is_found_though_it_is_only_lettering(tmp_path):
    entries, font = {}, ImageFont.load_default(24)
    for at in range(3):
        page = Image.fromarray(text_page(np.random.default_rng(at), 560, 600, 24))
        draw = ImageDraw.Draw(page := ImageOps.expand(page, (0, 0, 0, 160), "white"))
        draw.text((40 + 90 * at, 630), "COUNTY RECORD\nOFFICE, BOX 48", (40, 70, 200), font, stroke_width=1, spacing=0)
        draw.text((200 - 60 * at, 15), "Printed for the booksellers", "black", font)
        entries[str(at)] = page
    [motif] = cbir.Index.build(tmp_path, entries).motifs()
    assert sorted((place.id, abs(place.box[1] - 632) < 15) for place in motif) == [(str(at), True) for at in range(3)]


def test_marks_are_still_found_while_the_files_are_out_of_reach(index, caplog):
    folder = index.directory.with_name("pages")
    away = folder.rename(folder.with_name("away"))
    try:
        assert list(map(len, index.motifs()))[:2] == [5, 3]
    finally:
        away.rename(folder)
    assert "8 files out of reach" in caplog.text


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
    entries |= {"strip": np.full((1, 3000), 255, np.uint8), "dot": np.full((1, 1), 255, np.uint8)}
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
