"""What is verified, where, and in which handedness, on pictures whose relation is known."""

import cv2
import numpy as np
import pytest

import cbir
from benchmarks.generators.synthetic import watermarked
from cbir.geometry.dense import Alignment
from cbir.geometry.placement import corners
from cbir.reranking import STAGES
from tests.helpers import emblem, pasted, photo, save


def test_dense_evidence_tells_light_and_a_small_error_from_other_detail_and_other_colours():
    template, shifted = photo(0, 96, 96), np.array([[1, 0, 0.02], [0, 1, -0.02], [0, 0, 1]])
    grey = cv2.cvtColor(template, cv2.COLOR_RGB2GRAY)[..., None].astype(float)
    pictures = np.uint8(template * (0.8, 0.7, 0.5)), np.uint8((2 * grey - template).clip(0, 255)), photo(1, 96, 96)
    dim, recoloured, other = (Alignment(template, picture, shifted).evidence() for picture in pictures)
    assert min(dim["agreement"], recoloured["agreement"]) > 0.7 > 0.3 > other["agreement"]
    assert dim["colour_correlation"] > 0.8 > 0 > recoloured["colour_correlation"]
    assert "colour_correlation" not in Alignment(template, np.uint8(grey.repeat(3, axis=2)), shifted).evidence()


def test_the_verdicts_follow_the_probability(library):
    index, paths = library
    hits = index.search(photo(3)[40:, 60:], None)
    assert (hits[0].path, hits[0].probability > 0.99, max(hit.probability for hit in hits[1:]) < 0.3) == (
        paths[3],
        1,
        1,
    )
    assert all(hit.likely == (hit.probability >= 0.5) for hit in hits)
    assert hits[0].key == index[paths[3]].keys[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_real_thing_at_the_same_place_in_two_pictures_is_no_watermark(seed):
    first, second = (pasted(photo(2 * seed + at, 480, 360), photo(9 + seed), 190, 130, 100) for at in range(2))
    assert cbir.match(first, second).verified
    assert not cbir.match(*(watermarked(photo(2 * seed + at, 480, 360), None) for at in range(2))).verified


def test_two_pages_with_one_woodcut_at_one_place_match_both_ways(data):
    pages = [next((data / "chapbooks").glob(f"{name}*"), None) for name in ("108598485", "108607317")]
    if None in pages:
        pytest.skip("the data has no chapbooks")
    assert [cbir.match(*pair).verified for pair in (pages, pages[::-1])] == [True, True]


@pytest.mark.parametrize("pitch", [24, 40])
def test_a_copy_behind_dense_bars_is_no_watermark(pitch):
    assert cbir.match(
        np.where(np.arange(480)[:, None] % pitch < pitch / 3, 0, photo(0, 480, 360)), photo(0, 480, 360)
    ).verified


@pytest.mark.parametrize("box", [np.s_[60:180, 80:240], np.s_[:120, :160], np.s_[90:150, 120:200]])
def test_a_crop_that_keeps_the_centre_or_a_corner_is_no_watermark(library, box):
    index, paths = library
    for seed in range(3):
        assert [hit.path for hit in index.search(photo(seed)[box], verified_only=True)] == [paths[seed]]


def test_a_flat_thing_at_a_steep_angle_is_found_by_tilted_views(library, monkeypatch):
    index, paths = library
    squeeze = np.array([[0.9, -0.5, 130], [-0.5, 0.9, 170]])  # by a factor of 3.5, along a diagonal
    views = [cv2.warpAffine(photo(seed), squeeze, (440, 400), borderValue=(128,) * 3) for seed in range(6)]

    def found():
        return sum(
            hit.path == paths[seed] for seed, view in enumerate(views) for hit in index.search(view, verified_only=True)
        )

    assert found() >= 5
    monkeypatch.setattr(STAGES, "_rows", {name: row for name, row in STAGES._rows.items() if name != "view-synthesis"})
    assert found() <= 2


def test_things_in_a_row_are_each_a_place_though_their_margins_overlap(tmp_path):
    thing, row = photo(1, 100, 200), cv2.GaussianBlur(photo(2, 480, 360), None, 3)
    row[110:310, 20:320] = np.tile(thing, (1, 3, 1))
    [hit] = cbir.Index.build(tmp_path, {"row": row}).search(
        np.pad(thing, ((0, 0), (150, 150), (0, 0)), constant_values=255)
    )
    assert sorted(hit.outlines[:, 0, 0]) == pytest.approx([-130, -30, 70], abs=4)


def test_two_depths_of_one_scene_are_one_place(tmp_path):
    near, far = photo(1, 200, 300), photo(2, 200, 300)
    apart = np.hstack([near, np.full((300, 240, 3), 128, np.uint8), far])
    [hit] = cbir.Index.build(tmp_path, {"apart": apart}).search(np.hstack([near, far]))
    assert (hit.verified, len(hit.outlines)) == (True, 1)


@pytest.mark.parametrize("seed", range(4))
def test_a_symmetric_thing_takes_its_handedness_from_its_colours(tmp_path, seed):
    half = emblem(seed)[:, :150, :1] / 255
    ink = np.hstack([half, half[:, ::-1]])
    thing = np.uint8(ink * np.where(np.arange(300)[:, None] < 150, (255, 170, 120), (130, 220, 230)))  # equally bright
    views = [
        cv2.warpAffine(own, np.array([[0.7, 0.1, 20], [-0.1, 0.7, 60]]), (320, 320)) for own in (thing, thing[:, ::-1])
    ]
    hits = cbir.Index.build(tmp_path, {"plain": views[0], "mirrored": views[1]}).search(thing, verified_only=True)
    assert {hit.id: hit.mirrored for hit in hits} == {"plain": False, "mirrored": True}


def test_a_box_is_compared_as_it_is_searched_for(run, tmp_path):
    first, second = (
        pasted(photo(0, 480, 360), emblem(0), 40, 60, 200),
        pasted(photo(1, 480, 360), emblem(0), 300, 200, 50),
    )
    assert cbir.match(first, second, region=(40, 60, 200, 200)).outline == pytest.approx(
        corners(300, 200, 50, 50), abs=4
    )
    paths = save(tmp_path / "a.png", first), save(tmp_path / "b.png", second)
    assert "Verified match" in run("compare", *paths, "--region", "40,60,200,200")[1]
    assert "No verified match" in run("compare", *paths, "--region", "260,20,200,200")[1]
