"""The pyramid, sampler, detector and descriptor kernels, against OpenCV, SciPy and plain formulas."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from cbir.features import DETECTORS
from cbir.features.descriptors.sift import SIFT_MIRROR, QuickRootSift
from cbir.features.detectors.extrema import Response, find_peaks
from cbir.features.opencv_sift import DifferenceOfGaussians, RootSift
from cbir.features.orientation import UPRIGHT, dominant_orientations
from cbir.features.patches import patch_axes, sample_patches
from cbir.features.protocols import keypoints_of
from cbir.features.pyramid import Octave, Pyramid
from cbir.features.selection import select_keypoints
from cbir.images import load
from tests.helpers import photo

GREY = load(photo(0, 330, 245)).pixels
PYRAMID = Pyramid(GREY)


def places(keypoints):
    return np.column_stack([keypoints["x"], keypoints["y"]])


@pytest.fixture(scope="module")
def reference():
    """OpenCV's keypoints, away from the border and from the doubled octave that only it has."""
    found = DifferenceOfGaussians().detect(PYRAMID)
    margins = np.minimum(places(found), GREY.shape[::-1] - places(found)).min(axis=1)
    return found[(found["size"] > 3.2) & (margins > 4 * found["size"])]


def test_every_level_is_the_picture_under_one_gaussian():
    for octave in PYRAMID.octaves[:3]:
        rows, columns = np.indices(octave.levels.shape[1:]) * octave.step - 0.5
        for level, blur in zip(octave.levels, octave.blurs * octave.step, strict=True):
            blurred = ndimage.gaussian_filter(GREY / 255, np.sqrt(blur**2 - 0.25), mode="mirror")
            expected = ndimage.map_coordinates(blurred, [rows + octave.origin[1], columns + octave.origin[0]], order=1)
            assert np.abs(level - expected)[3:-3, 3:-3].mean() < 0.002


def test_patches_are_bilinear_samples_and_repeat_the_edge():
    random = np.random.default_rng(0)
    x, y, angle, stretch, shear = random.uniform((-9, -9, 0, -0.5, -0.5), (340, 255, 360, 0.5, 0.5), (37, 5)).T
    keypoints = keypoints_of(x, y, 2.5, 0, angle, stretch, shear)
    offsets = np.einsum("nij,jrc->inrc", patch_axes(keypoints), (np.indices((9, 9))[::-1] - 4) * 8 / 9)
    rows, columns = offsets[1] + y[:, None, None] - 0.5, offsets[0] + x[:, None, None] - 0.5
    expected = ndimage.map_coordinates(PYRAMID.octaves[0].levels[0], [rows, columns], order=1, mode="nearest")
    assert np.allclose(sample_patches(PYRAMID, keypoints, 9, 4, blur=0.1), expected, atol=1e-4)
    assert np.allclose(sample_patches(PYRAMID, keypoints, 9, 4, blur=0.1, mirrored=True), expected[:, ::-1], atol=1e-4)


def test_a_quadratic_peak_is_found_exactly():
    level, y, x = np.indices((5, 20, 45))
    responses = 9 - (x - 38.3) ** 2 - 2 * (y - 7.8) ** 2 - (level - 2.25) ** 2 - (x - 38.3) * (y - 7.8)
    scales = 2.0 ** np.arange(5)
    [found] = find_peaks(Octave(responses, scales, 2, (1, 0.5)), Response.GIVEN, scales, 0)
    assert found.tolist()[:4] == pytest.approx((77.6, 16.1, 4 * 2**2.25, 9), rel=1e-4)


@pytest.mark.parametrize("response", list(Response)[1:])
def test_each_response_equals_its_formula(response):
    octave = PYRAMID.octaves[1]
    levels, scales = octave.levels[:-1].astype(float), octave.blurs[:-1]
    xx, yy = (ndimage.correlate1d(levels, [1, -2, 1], axis) * scales[:, None, None] ** 2 for axis in (2, 1))
    xy = np.gradient(np.gradient(levels, axis=1), axis=2) * scales[:, None, None] ** 2
    smooth_xx, smooth_yy = (ndimage.correlate1d(each, [0.25, 0.5, 0.25], axis) for each, axis in ((xx, 1), (yy, 2)))
    planes = [np.abs(np.diff(octave.levels, axis=0)), np.abs(xx + yy), smooth_xx * smooth_yy - xy**2, xy**2 - xx * yy][
        response - 1
    ]
    found, expected = (
        find_peaks(octave, response, scales, 1e-4),
        find_peaks(octave._replace(levels=planes), Response.GIVEN, scales, 1e-4),
    )
    assert len(found) == len(expected) > 50
    assert np.allclose(found.tolist(), expected.tolist(), atol=0.01)


def test_the_blobs_are_opencvs(reference):
    found = DETECTORS["dog-quick"]().detect(PYRAMID)
    distances = cdist(places(reference), places(found))
    same = distances.min(axis=1) < 0.15 * reference["size"]
    assert same.mean() > 0.8
    ratios = found["size"][distances.argmin(axis=1)] / reference["size"]
    assert np.median(ratios[same]) == pytest.approx(2 ** (1 / 6), rel=0.05)  # OpenCV gives the lesser blur


def test_the_crossing_of_a_chequerboard_is_a_keypoint():
    y, x = np.indices((80, 80)) + 0.5
    saddle = np.uint8(128 + 5 * (x - 40.3) * (y - 39.6) * np.exp(-((x - 40.3) ** 2 + (y - 39.6) ** 2) / 50))
    blobs, both = (
        cdist([(40.3, 39.6)], places(DETECTORS[name]().detect(Pyramid(saddle))))
        for name in ("dog-quick", "dog-saddles")
    )
    assert both.min() < 0.2 < 3 < blobs.min()


def test_clear_directions_are_opencvs(reference):
    angles, clarities = dominant_orientations(PYRAMID, reference)
    errors = np.abs((angles - reference["angle"] + 180) % 360 - 180)
    assert (clarities > 0.5).sum() > 30
    assert np.mean(errors[clarities > 0.5] < 15) > 0.85


def test_a_keypoint_without_a_clear_direction_is_upright():
    x = np.indices((100, 100))[1] - 49.5
    ramp, ridge, keypoint = 128 + x, 200 - np.abs(x), keypoints_of(np.array([50]), 50, 8)
    angles = [DETECTORS["dog-saddles"]().orient(Pyramid(np.uint8(grey)), keypoint)[0] for grey in (255 - ramp, ridge)]
    assert angles == pytest.approx([180, UPRIGHT], abs=1)


def test_the_descriptor_is_opencvs_at_the_same_radius_and_blur(reference):
    ours = QuickRootSift()
    ours.radius, ours.blur = 7.5 * ours.side / (ours.side - 2), 1
    found, expected = ours.describe(PYRAMID, reference), RootSift().describe(PYRAMID, reference)
    distances = cdist(found, expected)
    assert np.median(distances.diagonal()) < 0.2 * np.median(distances)
    assert np.mean(distances.argmin(axis=1) == np.arange(len(reference))) > 0.98
    assert np.allclose(np.linalg.norm(found, axis=1), 512, atol=5)


def test_the_mirror_permutation_holds_to_rounding(reference):
    own, mirrored = (QuickRootSift().describe(PYRAMID, reference, mirrored) for mirrored in (False, True))
    assert np.abs(own[:, SIFT_MIRROR].astype(int) - mirrored).max() <= 1


def test_each_cell_gets_its_strongest_before_a_busy_one_gets_more():
    x, strengths = np.array([1, 2, 3, 4, 5, 6, 40, 41, 70]), np.array([9, 8, 7, 6, 5, 4, 1, 2, 1])
    assert select_keypoints(keypoints_of(x, 5, 2, strengths), (32, 96), 5)["x"].tolist() == [1, 2, 3, 41, 70]


def test_a_pyramid_s_negative_is_the_pyramid_of_the_negative():
    for derived, built in zip(PYRAMID.negative().octaves, Pyramid(255 - GREY).octaves, strict=True):
        assert np.allclose(derived.levels, built.levels, atol=1e-5)
        assert (derived.step, derived.origin) == (built.step, built.origin)
