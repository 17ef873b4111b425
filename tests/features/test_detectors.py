import json

import cv2
import numpy as np
import pytest

import cbir
from cbir.evaluation import detectors as judging
from cbir.evaluation.sequences import correct_matches, read_sequences
from cbir.features import DETECTORS, Extractor
from cbir.features.affine import adapt_affine_shapes
from cbir.features.detectors.surf import determinants
from cbir.features.patches import shapes_of
from cbir.features.protocols import keypoints_of
from cbir.features.pyramid import Pyramid
from cbir.images import load
from cbir.options import BuildOptions
from tests.helpers import encoded, photo, save


def disc(radius):
    y, x = (np.indices((640, 640)) + 0.5) / 4
    return cv2.resize(np.uint8(255 * (np.hypot(x - 80.3, y - 79.6) < radius)), (160, 160), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("radius", [4, 10, 20])
@pytest.mark.parametrize("name", ["log", "dog", "dog-exact", "dog-quick", "hessian", "dog-saddles"])
def test_a_disc_is_found_at_its_characteristic_scale(name, radius):
    found = DETECTORS[name]().detect(Pyramid(disc(radius)))
    best = found[found["response"].argmax()]
    between_blurs = 2 ** (1 / 6) if name == "dog" else 1  # OpenCV reports the lesser of its two
    assert best["size"] / 2 * between_blurs == pytest.approx(radius / 2**0.5, rel=0.1)
    assert np.hypot(best["x"] - 80.3, best["y"] - 79.6) < 0.08 * radius


def test_box_filters_equal_the_papers_masks():
    grey, yy, xy = load(photo(0)).pixels, np.zeros((9, 9)), np.zeros((9, 9))
    yy[:, 2:7] = np.repeat([1, -2, 1], 3)[:, None]
    xy[1:8, 1:8] = np.outer(*[[1, 1, 1, 0, -1, -1, -1]] * 2)
    a, b, c = (cv2.filter2D(grey / 255 / 81, -1, mask, borderType=cv2.BORDER_REPLICATE) for mask in (yy, yy.T, xy))
    assert np.allclose(
        determinants(cv2.integral(np.pad(grey, 100, "edge")), grey.shape, 3, 1), a * b - (0.9 * c) ** 2, atol=1e-7
    )


@pytest.mark.parametrize(("stretch", "shear"), [(0.4, 0), (-0.2, 0.45)])
def test_affine_adaptation_recovers_an_ellipse(stretch, shear):
    [shape], offsets = shapes_of(np.array([stretch]), np.array([shear])), np.indices((200, 200))[::-1] - 99.5
    blob = np.uint8(255 * np.exp(-np.square(np.tensordot(np.linalg.inv(8 * shape), offsets, 1)).sum(axis=0) / 2))
    [found] = adapt_affine_shapes(Pyramid(blob), keypoints_of(np.array([100]), 100, 16))
    assert [found["stretch"], found["shear"]] == pytest.approx([stretch, shear], abs=0.05)


@pytest.mark.parametrize("name", ["log", "surf"])
def test_the_angle_is_the_direction_of_the_gradient(name):
    y, x = np.indices((100, 100))
    ramp = np.uint8(120 + 1.5 * ((x - 50) * np.cos(2) + (y - 50) * np.sin(2)))
    assert DETECTORS[name]().orient(Pyramid(ramp), keypoints_of(np.array([50]), 50, 8)) == pytest.approx(
        np.degrees(2), abs=5
    )


def test_the_exact_dog_repeats_in_a_mirror_and_the_usual_one_does_not(tmp_path):
    images = [save(tmp_path / f"{width}.png", photo(1, width, 200)) for width in (256, 301)]
    exact, usual = (
        judging.reflection_audit(Extractor(BuildOptions(detector=name)), images) for name in ("dog-exact", "dog")
    )
    assert exact["exact"] >= 0.999 > 0.97 > usual["exact"]


@pytest.mark.parametrize("name", list(DETECTORS))
def test_each_detector_finds_a_mirrored_crop_and_bears_tiny_pictures(name, build):
    tiny = [(f"tiny {side}", encoded(photo(0)[:side, :40], "PNG")) for side in (1, 2, 7)]
    index = build([*((seed, photo(seed)) for seed in range(3)), *tiny], detector=name, max_side=320)
    [hit] = index.search(photo(1)[16:-16, ::-1], 1)
    assert (hit.id, hit.verified, hit.mirrored, index.skipped) == ("1", True, True, [])
    assert np.abs(hit.outline - [[320, 16], [0, 16], [0, 224], [320, 224]]).max() < 12


@pytest.mark.parametrize("mirrored", [False, True])
def test_ellipses_verify_a_steep_slant(build, mirrored):
    slant = np.array([[0.45, 0.25, 0], [0, 1, 0]])
    seen = cv2.warpAffine(photo(1, 480, 360), slant, (300, 360), flags=cv2.INTER_CUBIC)
    index = build([(seed, photo(seed, 480, 360)) for seed in range(3)], affine=True, max_side=480)
    [hit] = index.search(seen[:, :: -1 if mirrored else 1], 1)
    assert (hit.id, hit.verified, hit.mirrored) == ("1", True, mirrored)
    assert np.allclose(np.abs(hit.transform[:2, :2]), np.abs(np.linalg.inv(slant[:, :2])), atol=0.1)


def test_corners_cannot_be_adapted(build):
    with pytest.raises(cbir.InputError, match="needs blobs with a scale"):
        build([("a", photo(0))], detector="fast", affine=True)


def test_adaptation_gives_more_correct_matches_on_graf(data):
    [pair] = [pair for pair in read_sequences(data / "affine", ["graf"]) if pair.second.stem == "img5"]
    plain, shaped = (
        correct_matches(Extractor(BuildOptions(detector="hessian", affine=on)), pair) for on in (False, True)
    )
    assert shaped > 1.25 * plain > 0


def test_overlaps_worked_by_hand():
    circle = np.eye(2)[None]
    assert judging.overlaps(np.zeros((1, 2)), circle, 2 * circle) == pytest.approx(1 / 4)
    assert judging.overlaps(np.array([[30, 0]]), circle, circle) == pytest.approx(0.243, abs=0.015)  # a radius apart


def test_the_command_on_a_shifted_sequence(run, tmp_path):
    save(tmp_path / "shift/img1.png", photo(0))
    save(tmp_path / "shift/img2.png", photo(0)[32:, 64:])
    (tmp_path / "shift/H1to2p").write_text("1 0 -64\n0 1 -32\n0 0 1\n")
    fast, single, double = map(
        json.loads, run("eval", "detectors", tmp_path, "--detector", "fast", "--json")[1].splitlines()
    )
    assert (fast["repeatability"] > 0.85, fast["exact"]) == (True, 1)
    assert (single["blur_bits"], double["largest"] < 1e-10) == (32, True)
    assert "64-bit" in run("eval", "detectors", tmp_path, "--detector", "fast")[1]
