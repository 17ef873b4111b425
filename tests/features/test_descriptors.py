import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cbir
from cbir.evaluation.patch_pairs import read_pairs
from cbir.features import DESCRIPTORS, Extractor
from cbir.features.descriptors.pooling import binned
from cbir.features.learned import training
from cbir.features.learned.model import Learned, quantised
from cbir.features.learned.transforms import steerable_filters
from cbir.features.pyramid import Pyramid
from cbir.images import load
from cbir.options import BuildOptions
from tests.helpers import album, best, photo, save

GREY = load(photo(0)).pixels


@pytest.fixture(scope="module")
def keypoints():
    return Extractor(BuildOptions(detector="dog-exact")).keypoints(Pyramid(GREY), 120)


def share_recognised(descriptor, first, second):
    return np.mean(cdist(*map(descriptor.as_bytes, (first, second))).argmin(axis=1) == np.arange(len(first)))


@pytest.mark.parametrize("name", list(DESCRIPTORS))
def test_a_descriptor_survives_a_quarter_turn_and_less_contrast(name, keypoints):
    descriptor, turned = DESCRIPTORS[name](), keypoints.copy()
    turned["x"], turned["y"], turned["angle"] = keypoints["y"], 320 - keypoints["x"], (keypoints["angle"] - 90) % 360
    own, seen = (
        descriptor.describe(Pyramid(GREY), keypoints),
        descriptor.describe(Pyramid(np.rot90(GREY) // 2 + 40), turned),
    )
    assert (own.shape, own.dtype) == ((120, descriptor.dimension), np.uint8)
    assert share_recognised(descriptor, own, seen) > 0.9


@pytest.mark.parametrize("name", list(DESCRIPTORS))
def test_what_a_descriptor_says_of_mirrors_is_true(name, keypoints):
    descriptor, flipped = DESCRIPTORS[name](), keypoints.copy()
    flipped["x"], flipped["angle"] = 320 - keypoints["x"], (180 - keypoints["angle"]) % 360
    expected = descriptor.describe(Pyramid(GREY), keypoints)
    if descriptor.mirror_permutation is not None:
        expected = expected[:, descriptor.mirror_permutation]
    elif not descriptor.mirror_invariant:
        expected = descriptor.describe(Pyramid(GREY), keypoints, mirrored=True)
    assert share_recognised(descriptor, expected, descriptor.describe(Pyramid(GREY[:, ::-1].copy()), flipped)) > 0.9


@pytest.mark.parametrize("name", list(DESCRIPTORS))
def test_each_descriptor_finds_a_mirror_image_without_the_canonical_handedness(name, build):
    entries = [*((seed, photo(seed)) for seed in range(3)), ("blank", np.zeros((30, 30), np.uint8))]
    index = build(entries, descriptor=name, canonical=False, max_side=320, features=400)
    for step in (1, -1):
        [hit] = index.search(photo(1)[20:, ::step], 1)
        assert (hit.id, hit.verified, hit.mirrored) == ("1", True, step < 0)


def test_other_methods_and_duplicates_work_without_a_permutation(build):
    entries = [*((seed, photo(seed)) for seed in range(4)), ("copy", photo(1)[40:, :60:-1])]
    index = build(entries, descriptor="orb", canonical=False, max_side=320, features=400)
    for method in ("hamming", "tfidf", "minhash", "vlad", "fisher"):
        assert index.search(photo(2)[:, ::-1], method=method)[0].id == "2", method
    assert index.duplicates() == [["1", "copy"]]


def test_soft_bins_worked_by_hand():
    values, weights = np.float32([[0.3125, 0.875]]), np.float32([[4, 2]])
    assert binned(values, weights, 4, True)[0].T.tolist() == [[0, 3, 1, 0], [1, 0, 0, 1]]


def test_a_steered_pair_answers_to_its_own_direction_in_any_phase():
    y, x = np.indices((32, 32))
    waves = np.float32([np.cos(0.7 * (x + y) / 2**0.5 + phase) for phase in (0, 0.7, 2)])
    rectified = steerable_filters(waves, 2).reshape(3, 2, 2, 4, 32, 32)[..., 16, 16]
    energy = np.sqrt(np.square(rectified).sum(axis=(1, 2)))
    assert (energy.argmax(axis=1) == 1).all()
    assert energy[:, 1].min() > 0.85 * energy[:, 1].max() > 20 * energy[:, 3].max()


def test_the_error_at_95_percent_and_the_quantiser_worked_by_hand():
    distances = np.arange(101)
    pairs = training.Pairs(
        None, np.column_stack([0 * distances, distances]), np.array([[0, 90], [0, 96], [0, 99], [0, 100]])
    )
    assert training.errors_at(distances[:, None], pairs) == 0.25
    assert quantised(np.array([-0.9, -0.1, 0.1, 0.3, 0.9]), 2, 1).tolist() == [0, 1, 2, 3, 3]


def test_browns_format(tmp_path):
    sheets = np.arange(512).reshape(2, 16, 16).repeat(64, axis=1).repeat(64, axis=2) // 2
    for number, sheet in enumerate(sheets):
        save(tmp_path / f"patches{number:04}.bmp", sheet.astype(np.uint8))
    (tmp_path / "info.txt").write_text("0 0\n" * 512)
    (tmp_path / "m50_2_2_0.txt").write_text("300 7 0 18 7 0 0\r\n40 1 0 510 2 0 0\r\n")
    patches, matching, other = read_pairs(tmp_path, 100)
    assert (patches[matching, 9, 9].tolist(), patches[other, 9, 9].tolist()) == ([[150, 9]], [[20, 255]])


@pytest.fixture(scope="module")
def warped(tmp_path_factory):
    return album(tmp_path_factory.mktemp("photos"), range(6))[0].parent


def test_powells_method_lowers_the_error(warped):
    pairs = read_pairs(warped, 300)
    untrained, trained = (training.fit_layout(pairs, "t1", "1r6s", steps) for steps in (1, 60))
    errors = [
        training._cost(layout.pool(training._maps(pairs, "t1", layout.blur)), pairs) for layout in (untrained, trained)
    ]
    assert errors[1] < errors[0]


@pytest.mark.parametrize(("transform", "bits"), [("t2", 8), ("t3", 4)])
def test_a_learned_descriptor_serves_an_index_without_its_file(warped, run, tmp_path, transform, bits):
    file, design = tmp_path / "mine.json", ["--transform", transform, "--bits", bits, "--dimensions", 32]
    assert run("learn", warped, "-o", file, "--pairs", 300, "--steps", 10, *design)[0] == 0
    judged = json.loads(run("eval", "descriptors", warped, "--descriptor", file, "--pairs", 300, "--json")[1])
    assert (judged["bytes"], judged["error"] < 0.1) == (4 * bits, True)
    assert Learned.from_text(file.read_text()).to_text() == file.read_text()
    cbir.Index.build(tmp_path / "index", [(seed, photo(seed)) for seed in range(3)], descriptor=file, canonical=False)
    file.unlink()
    assert best(cbir.Index.open(tmp_path / "index"), photo(1)[:, ::-1]) == "1"
    assert "exists and is not a descriptor" in run("learn", warped, "-o", warped / "0.png")[2]
