import math

import cv2
import numpy as np
import pytest

import cbir
from benchmarks.generators.synthetic import DISTRACTIONS, random_crop
from cbir.evaluation.pavlidis import OCCLUDERS, brightened
from cbir.features.networks import files
from cbir.geometry.brute_force import two_nearest
from cbir.geometry.placement import project
from cbir.images import load
from cbir.measures import MEASURES, Comparer, MeasureOptions
from cbir.measures.modality import classify
from tests.helpers import encoded, photo, tiny


@pytest.fixture(params=list(MEASURES))
def options(request):
    model = {"model": request.getfixturevalue("small_model")} if request.param == "semantic" else {}
    return {"measure": request.param, **model}


def test_symmetric_bounded_and_blind_to_mirrors(options):
    a, b = tiny(0), tiny(0)[11:, 7:100] // 2
    value = cbir.similarity(a, b, **options)
    assert 0 < value < 1
    for first, second in ((b, a), (a[:, ::-1], b), (a, b[:, ::-1]), (encoded(b[:, ::-1], "PNG"), a[:, ::-1])):
        assert cbir.similarity(first, second, **options) == value
    assert cbir.distance(a, b, **options) == 1 - value
    assert cbir.similarity(a, a, **options) == cbir.similarity(a, a[:, ::-1], **options) == 1


def raw_matrix(pictures, measure, **options):
    """The measure's own values. `Comparer` would clip them, and gives 1 for equal pixels without asking."""
    chosen = MEASURES[measure](MeasureOptions(**options))
    described = [chosen.describe(load(pixels, colour=True).pixels) for pixels in pictures]
    return np.array([[chosen.compare(first, second) for second in described] for first in described])


def test_a_picture_is_likest_itself_then_its_copy_then_another(options):
    copy = encoded(tiny(0), "JPEG", quality=95, subsampling=0)
    other = cv2.GaussianBlur(tiny(1), (0, 0), 3)  # less sharp too, as that is all that modality sees
    own, near, far = raw_matrix([tiny(0), copy, other], **options)[0]
    assert 1 + 1e-6 >= own >= near > far >= 0
    assert own > 0.9
    assert cbir.similarity(tiny(0), copy, **options) > cbir.similarity(tiny(0), other, **options)


def test_pictures_with_nothing_in_them(options):
    matrix = raw_matrix([np.zeros((1, 1)), np.full((40, 60), 200), np.eye(8, 3000), tiny(0)], **options)
    assert np.isfinite(matrix).all()
    assert matrix.max() < 1 + 1e-6
    assert (matrix[3, :3] < matrix[3, 3]).all()


@pytest.mark.parametrize("edit", ["brightened", "cropped", *OCCLUDERS])
def test_local_prefers_an_edited_copy_to_another_picture(edit):
    random, a = np.random.default_rng(0), photo(0)
    copy = {"brightened": brightened(a), "cropped": random_crop(a, random).pixels}.get(edit)
    matrix = Comparer().matrix([a, OCCLUDERS[edit](a, 0.5, random) if copy is None else copy, photo(1)])
    assert matrix[0, 1] > 0.1 > matrix[0, 2]


def test_mirror_handling_can_be_switched_off():
    assert (
        cbir.similarity(photo(0), photo(0)[5:, ::-1], mirror=False)
        < 0.1
        < cbir.similarity(photo(0), photo(0)[5:], mirror=False)
    )


def test_colour_histogram_by_hand():
    red, half_blue = np.zeros((2, 4, 4, 3), np.uint8) + np.uint8([255, 0, 0])
    half_blue[:1] = 0, 0, 255
    assert cbir.similarity(red, half_blue, "colour-histogram") == 0.75


def test_modality_by_hand():
    flat, sharp, full = np.full(64, 90), np.repeat([10, 200], 32), np.arange(0, 256, 4)
    assert classify(np.array([flat, sharp, full])).tolist() == [0, 1, 2]
    first, second = (np.hstack([block.reshape(8, 8) for block in blocks]) for blocks in ((flat, flat), (sharp, full)))
    for norm, expected in ((1, 1), (2, math.sqrt(1.5 / 2)), (math.inf, 1)):
        assert cbir.distance(first, second, "modality", norm=norm) == pytest.approx(expected)
    assert cbir.distance(first, second, "modality", block=2) < 0.7


def test_two_nearest_equals_brute_force():
    first, second = np.random.default_rng(0).integers(0, 90, (2, 1100, 128), np.uint8)
    expected = np.linalg.norm(first[-50:, None].astype(int) - second, axis=2)
    rows, distances = two_nearest(first, second)
    assert np.array_equal(rows[-50:], expected.argmin(axis=1))
    assert np.allclose(distances[-50:], np.sort(expected, axis=1)[:, :2])


@pytest.mark.parametrize("seed", range(4))
def test_match_recovers_a_known_crop(seed):
    crop = random_crop(photo(seed), np.random.default_rng(seed))
    found = cbir.match(crop.pixels, photo(seed))
    assert (found.verified, found.mirrored, len(found.points_a)) == (True, crop.mirrored, found.inliers)
    assert found.inliers > 20
    assert np.abs(found.outline - crop.outline).max() < 3
    assert np.median(np.abs(project(found.transform, found.points_a) - found.points_b)) < 0.5


@pytest.mark.parametrize("distraction", DISTRACTIONS)
def test_unrelated_pictures_do_not_match(distraction):
    random = np.random.default_rng(0)
    found = cbir.match(*(DISTRACTIONS[distraction](photo(seed, 480, 360), random) for seed in (0, 1)))
    assert (found.verified, found.transform, found.points_a.shape) == (False, None, (0, 2))


def test_errors_name_the_cure(monkeypatch):
    monkeypatch.setattr(files, "is_installed", lambda: False)
    for options, cure in (
        ({"measure": "semantic", "model": "not/loaded"}, r"\[semantic\]"),
        ({"measure": "nearest"}, "choose from local"),
        ({"measure": "modality", "norm": 3}, "1, 2 or inf"),
    ):
        with pytest.raises(cbir.Error, match=cure):
            cbir.similarity(tiny(0), tiny(1), **options)
