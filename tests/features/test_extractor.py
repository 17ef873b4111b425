from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from benchmarks.generators.synthetic import illustrated_page, text_page
from cbir.features import DETECTORS, Extractor
from cbir.features.opencv_sift import DifferenceOfGaussians, RootSift
from cbir.features.orientation import UPRIGHT
from cbir.features.parameters import EXTRACTION
from cbir.features.preprocessing import needs_flip
from cbir.features.protocols import keypoints_of
from cbir.features.pyramid import Pyramid
from cbir.features.table import FeatureTable, Frame, as_packed, as_stored, pack, positions, unpack
from cbir.geometry.placement import project
from cbir.images import load
from cbir.options import BuildOptions
from tests.helpers import encoded, photo, tiny


def source_points(features):
    return project(features.frame.to_source(), positions(features.keypoints, features.frame))


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 1)))
def test_an_image_and_its_mirror_flip_oppositely(grey):
    mirror = grey[:, ::-1]
    assert (needs_flip(grey) != needs_flip(mirror)) == (not np.array_equal(grey, mirror))


def test_a_tied_moment_is_still_decided():
    grey = np.array([[1, 0], [0, 1]], np.uint8)
    assert needs_flip(grey) != needs_flip(grey[:, ::-1])


def test_a_mirror_has_the_very_same_features():
    extractor = Extractor(BuildOptions(max_side=250))
    plain, mirrored = (extractor.extract(load(pixels)) for pixels in (photo(0), photo(0)[:, ::-1]))
    assert len(plain.keypoints) > 100
    assert np.array_equal(plain.descriptors, mirrored.descriptors)
    assert np.allclose(source_points(plain) * (-1, 1) + (320, 0), source_points(mirrored))


def test_the_mirror_permutation_describes_the_mirrored_patch():
    grey = load(photo(0, 321, 241)).pixels
    keypoints = DifferenceOfGaussians().detect(Pyramid(grey))
    mirrored = keypoints.copy()
    mirrored["x"], mirrored["angle"] = 321 - keypoints["x"], (180 - keypoints["angle"]) % 360
    plain, direct = (
        RootSift().describe(Pyramid(grey), keypoints),
        RootSift().describe(Pyramid(grey[:, ::-1].copy()), mirrored),
    )
    assert np.median(np.linalg.norm(plain[:, RootSift.mirror_permutation].astype(int) - direct, axis=1)) < 10
    assert np.allclose(np.linalg.norm(plain, axis=1), 512, atol=5)


def test_a_blob_is_found_where_it_is_in_the_original():
    y, x = np.mgrid[:900, :1300] + 0.5
    blob = 255 * np.exp(-((x - 900) ** 2 + (y - 300) ** 2) / (2 * 12**2))
    features = Extractor(BuildOptions(features=1)).extract(load(blob))
    assert np.abs(source_points(features) - (900, 300)).max() < 0.5


def test_text_does_not_take_the_whole_budget():
    page, outline = illustrated_page(photo(0) // 3 + 80, np.random.default_rng(0))
    points = source_points(Extractor(BuildOptions()).extract(load(page)))
    assert len(points) == 6000
    assert ((points > outline[0] + 15) & (points < outline[2] - 15)).all(axis=1).sum() >= 20


@pytest.mark.parametrize("margin", [0, 900], ids=["alone", "on a black scanner bed"])
def test_a_page_gets_twice_the_side_even_from_a_jpeg_that_was_decoded_reduced(margin):
    page = np.pad(text_page(np.random.default_rng(0), 2000, 2800), ((0, margin), (0, margin), (0, 0)))
    extractor = Extractor(BuildOptions(canonical=False))
    picture = extractor.read(encoded(page, "JPEG"))
    assert len(picture.pixels) < 1280
    detection = extractor.detect(picture)
    assert detection.frame.height == 1280
    true, blurred = (
        cv2.resize(grey, detection.frame[:2], interpolation=cv2.INTER_AREA) for grey in (page[..., 0], picture.pixels)
    )
    assert cv2.norm(detection.pyramid.grey, true) < 0.6 * cv2.norm(blurred, true)
    assert Extractor(BuildOptions.choose(max_side=640)).extract(picture).frame.height == 640


def test_a_photo_keeps_its_budget_unless_it_is_huge():
    extractor, large = Extractor(BuildOptions()), cv2.resize(photo(0, 640, 480), (4000, 3000))
    features = extractor.extract(load(large))
    assert (features.frame.width, len(features.keypoints)) == (640, 2000)
    assert [round(extractor.scale(side, side) * side) for side in (6000, 9000, 20_000)] == [640, 900, 1280]


def test_a_panorama_keeps_a_useful_height():
    assert Extractor(BuildOptions()).scale(24_000, 2000) * 2000 == 320


def test_stable_regions_do_not_depend_on_what_ran_before():
    pixels = np.full((200, 200), 200, np.uint8)
    for row in range(10, 190, 10):  # regions one pixel high, to which no ellipse fits
        pixels[row, 20 : 30 + row // 2] = 20
    pixels = np.hstack([pixels, photo(0)[:200, :, 0]])  # OpenCV 4 finds none of those
    first, second = (DETECTORS["mser"]().detect(Pyramid(pixels)) for _ in range(2))
    assert len(first) > 0
    assert first.tobytes() == second.tobytes()


def test_the_parameters_reach_the_detector_its_kernel_and_the_frame():
    def detected(**fields):
        return Extractor(BuildOptions(), replace(EXTRACTION, **fields)).detect(load(tiny(0)))

    usual = detected()
    assert (usual.frame.width, detected(enlargements=((200, 2),)).frame.width) == (320, 200)
    assert 0.2 < np.mean(usual.keypoints["angle"] == UPRIGHT) < 0.9
    assert np.mean(detected(min_orientation_clarity=0).keypoints["angle"] == UPRIGHT) < 0.05
    for fields in ({"min_contrast": 0.1}, {"max_edge_ratio": 1.5}, {"max_peak_offset": 0.2}):
        assert len(detected(**fields).keypoints) < 0.7 * len(usual.keypoints)


def test_keypoints_are_stored_in_five_bytes_and_read_back():
    features = Extractor(BuildOptions()).extract(load(photo(0)))
    table = FeatureTable(FeatureTable.join([features]))
    assert table.arrays["keypoints"].nbytes == 5 * len(features.keypoints) > 500
    assert np.array_equal(table.keypoints(0), features.keypoints)


def test_storing_moves_a_keypoint_by_at_most_half_a_step():
    frame, random = Frame(640, 480, 640, 480, 0), np.random.default_rng(0)
    exact = np.vstack([random.uniform((0, 0, 1, 0), (640, 480, 900, 360), (500, 4)), (640, 480, 1, 359.9)])
    found = unpack(as_packed(as_stored(pack(keypoints_of(*exact.T[:3], 0, exact[:, 3]), frame))), frame)
    assert np.hypot(found["x"] - exact[:, 0], found["y"] - exact[:, 1])[:-1].max() < 0.16
    assert (found["x"][-1], found["y"][-1]) == pytest.approx((640, 480), abs=0.16)
    assert np.abs(np.log(found["size"] / exact[:, 2])).max() < 0.023
    assert np.abs((found["angle"] - exact[:, 3] + 180) % 360 - 180).max() < 0.71
