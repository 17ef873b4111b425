import numpy as np
import pytest

from cbir.features import Frame
from cbir.features.orientation import UP
from cbir.features.protocols import KEYPOINT
from cbir.features.table import pack, starts_of
from cbir.geometry.matching import NO_RIVAL, closest
from cbir.geometry.turns import other_ups
from cbir.geometry.verifier import best_agreement

FRAME = Frame(640, 480, 640, 480, 0)


def test_closest_equals_a_full_distance_matrix():
    random = np.random.default_rng(0)
    query_words, words = np.sort(random.integers(0, 8, 60)), random.integers(0, 8, 70)
    query_signatures, signatures = (random.integers(0, 2**40, (count, 2), np.uint64) for count in (60, 70))
    offsets = starts_of(np.bincount(query_words >> 1))
    tables = closest(offsets, np.arange(60), query_words, query_signatures, 60, words, signatures)
    distances = np.bitwise_count(query_signatures[:, None] ^ signatures).sum(axis=2)
    for hand in (0, 1):
        matrix = np.where(query_words[:, None] ^ hand == words, np.minimum(distances, NO_RIVAL), NO_RIVAL)
        for table, seen in zip(tables, (matrix, matrix.T), strict=True):
            assert np.array_equal(table[hand, :, 1:], np.sort(seen, axis=1)[:, :2])
            found = seen.min(axis=1) < NO_RIVAL
            assert np.array_equal(table[hand, found, 0], seen.argmin(axis=1)[found])


def agreement(ours, theirs, turn=0, scale=1, opposite=False, own_angle=0):
    """Of clear matches between these points, among 300 other features in each picture."""
    packed = []
    for points, size, angle in (
        (ours, 4, own_angle),
        (theirs, 4 * scale, 180 - turn if opposite else own_angle + turn),
    ):
        keypoints = np.zeros(len(points) + 300, KEYPOINT)
        others = np.random.default_rng(1).uniform(0, (640, 480), (300, 2))
        keypoints["x"], keypoints["y"] = np.vstack([points, others]).T
        keypoints["size"], keypoints["angle"] = size, angle
        packed.append(pack(keypoints, FRAME))
    table = np.full((len(ours) + 300, 3), NO_RIVAL, np.int32)
    table[: len(ours), 0], table[: len(ours), 1] = np.arange(len(ours)), 10
    return best_agreement({opposite: (table, table)}, (FRAME, FRAME), tuple(packed))


def scattered(count, low=(0, 0), high=(640, 480), seed=0):
    return np.random.default_rng(seed).uniform(low, high, (count, 2))


@pytest.mark.parametrize("opposite", [False, True])
def test_a_planted_map_is_found_among_outliers(opposite):
    affine, ours = np.array([[0.45, -0.2, 200], [0.26, 0.4, 60]]), scattered(120)
    theirs = np.vstack([ours[:40] @ affine[:, :2].T + affine[:, 2], scattered(80, seed=5)])
    found = agreement(ours, theirs * (-1, 1) + (640, 0) if opposite else theirs, 29, 0.48, opposite)
    assert (found.verified, found.opposite) == (True, opposite)
    assert found.inliers[:40].sum() >= 39
    assert found.inliers[40:].sum() <= 1
    assert np.allclose(found.affine, affine, rtol=0.02, atol=0.01)


def test_thirty_matches_to_one_point_are_no_agreement():
    assert agreement(scattered(30), np.full((30, 2), 200.0)) is None


@pytest.mark.parametrize(
    ("low", "high", "shift", "verified"),
    [
        ((0, 0), (640, 480), (0, 0), True),
        ((400, 420), (630, 470), (0, 0), False),
        ((100, 220), (540, 260), (0, 0), False),
        ((300, 200), (340, 230), (90, 70), False),
        ((530, 0), (640, 480), (-520, 0), True),
    ],
    ids=["all over", "a timestamp", "a watermark", "one word", "the overlap of a panorama"],
)
def test_where_the_inliers_lie_decides(low, high, shift, verified):
    points = scattered(60, low, high)
    assert agreement(points, points + shift).verified == verified


@pytest.mark.parametrize(("shift", "verified"), [((0, 0), False), ((0, 70), True)], ids=["centred", "off centre"])
def test_a_slanted_line_through_both_centres_is_a_watermark(shift, verified):
    line = scattered(60, (-230, -15), (230, 15)) @ (1, 1j)
    ours, theirs = (line * np.exp(1j * np.radians(degrees)) + (320 + 240j) for degrees in (20, 40))
    found = agreement(np.c_[ours.real, ours.imag], np.c_[theirs.real, theirs.imag] + shift, turn=20)
    assert found.verified == verified


def test_a_timestamp_and_a_border_are_overlays_under_a_skewed_map():
    ours = np.vstack([scattered(40, (340, 415), (600, 440)), scattered(14, (300, 5), (460, 20))])
    theirs = ours @ np.array([[1, -0.3], [0, 1]]).T + (100, 0)
    found = agreement(ours, theirs, turn=8)
    assert (found.inliers.sum() > 40, found.verified) == (True, False)


def test_upright_keypoints_need_more_inliers_than_those_with_a_direction():
    few, many = (scattered(count, (150, 110), (490, 370)) for count in (8, 13))
    assert agreement(few, few + 40).verified
    assert not agreement(few, few + 40, own_angle=UP).verified
    assert agreement(many, many + 40, own_angle=UP).verified


def test_up_in_a_turned_hit_is_carried_back_to_the_query():
    points = scattered(30, (200, 150), (440, 330))
    quarter = agreement(points, (points - (320, 240)) @ [[0, 1], [-1, 0]] + (320, 240), turn=90)
    straight = agreement(points, points + 40)
    assert other_ups([straight, quarter], 2000) == pytest.approx([180], abs=0.1)  # turning clockwise lifts the left
    assert other_ups([straight], 100) == other_ups([], 2000) == []
    assert sorted([UP, *other_ups([], 100)]) == list(range(0, 360, 30))
