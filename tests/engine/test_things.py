"""Boxed marks, logos and small things, planted at known places."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

import cbir
from benchmarks.generators.synthetic import watermarked
from cbir.geometry.placement import corners
from tests.helpers import emblem, pasted, photo, save

THRICE = [(30, 40, 90, False), (330, 60, 120, True), (150, 230, 70, False)]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    mark, thrice = emblem(0), photo(3, 480, 360)
    for x, y, side, mirrored in THRICE:
        thrice = pasted(thrice, mark[:, ::-1] if mirrored else mark, x, y, side)
    corner = emblem(1)
    corner[:95, :95] = mark[:95, :95]
    entries = {
        "large": pasted(photo(0, 480, 360), mark, 100, 30, 300),
        "tiny": pasted(photo(1, 480, 360), mark, 300, 200, 44),
        "negative": pasted(photo(2, 480, 360), 255 - mark, 50, 100, 110),
        "thrice": thrice,
        "a corner of it": pasted(photo(4, 480, 360), corner, 60, 20, 300),
        **{f"other {seed}": pasted(photo(seed, 480, 360), emblem(seed), 100, 100, 120) for seed in range(5, 10)},
    }
    return cbir.Index.build(tmp_path_factory.mktemp("things"), entries), entries


@pytest.mark.parametrize("boxed", [True, False], ids=["a box", "a logo's file"])
def test_a_mark_is_found_tiny_inverted_and_repeated_but_not_in_part(index, boxed):
    index, entries = index
    query = {"image": entries["large"], "region": (100, 30, 300, 300)} if boxed else {"image": emblem(0)}
    hits = {hit.id: hit for hit in index.search(**query, k=None, verified_only=True)}
    assert hits.keys() == {"large", "tiny", "negative", "thrice"}
    for name, place in (("tiny", (300, 200, 44, 44)), ("negative", (50, 100, 110, 110))):
        assert hits[name].outlines == pytest.approx(corners(*place)[None], abs=4)
    expected = [corners(x, y, side, side)[[1, 0, 3, 2] if mirrored else slice(None)] for x, y, side, mirrored in THRICE]
    found = sorted(hits["thrice"].outlines, key=lambda outline: outline[0, 1])
    assert np.array(found) == pytest.approx(np.array(expected), abs=4)
    assert np.array_equal(hits["thrice"].outline, hits["thrice"].outlines[0])


def test_without_mirrors_the_mirrored_occurrence_is_left_out(index):
    hits = {hit.id: hit for hit in index[0].search(emblem(0), None, mirror=False)}
    assert len(hits["thrice"].outlines) == 2
    assert hits["other 5"].outlines.shape == (0, 4, 2)


@pytest.mark.parametrize("places", [((40, 50), (330, 200)), ((20, 270), (300, 270))], ids=["anywhere", "along an edge"])
def test_a_thing_that_is_small_in_both_is_verified_without_a_box(places):
    first, second = (pasted(photo(seed, 480, 360), photo(9), *at, 90) for seed, at in enumerate(places))
    assert cbir.match(first, second).verified


def test_a_copy_behind_bars_is_no_overlay():
    barred = np.where(np.arange(480)[:, None] % 60 < 30, 0, photo(0, 480, 360))
    assert cbir.match(photo(0, 480, 360), barred).verified


def test_a_watermark_neither_hides_a_match_nor_makes_one_unless_it_is_boxed(tmp_path):
    wide = cv2.GaussianBlur(photo(0, 800, 360), None, 2)
    others = {str(seed): watermarked(photo(seed, 480, 360), None) for seed in range(1, 6)}
    index = cbir.Index.build(tmp_path, {"right": watermarked(wide[:, 320:], None), **others})
    query = watermarked(wide[:, :480], None)
    [hit] = index.search(query, None, verified_only=True)
    assert (hit.id, hit.transform[0, 2]) == ("right", pytest.approx(-320, abs=2))
    assert len(index.search(query, None, region=(50, 150, 380, 60), verified_only=True)) == 6


def test_an_identical_picture_is_verified_however_little_it_shows(tmp_path):
    star = Image.new("L", (400, 300))
    ImageDraw.Draw(star).ellipse((150, 100, 156, 105), 255)
    ramp = np.tile(np.arange(100, 140, 0.1).astype(np.uint8), (300, 1))
    pictures = {"star": np.asarray(star), "ramp": ramp, "grey": np.full((300, 400), 90, np.uint8), "photo": photo(0)}
    paths = {name: save(tmp_path / f"photos/{name}.png", pixels) for name, pixels in pictures.items()}
    index = cbir.Index.build(tmp_path / "index", [tmp_path / "photos"])
    for name, pixels in pictures.items():
        for query in (paths[name], pixels, pixels[:, ::-1]):
            assert [hit.path for hit in index.search(query, verified_only=True)] == [paths[name]]
    assert index.search(ramp[:, ::-1])[0].mirrored
    assert not index.search(paths["grey"], exclude_self=True)
