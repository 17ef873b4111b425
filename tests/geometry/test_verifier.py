import numpy as np
import pytest

from cbir.features import Frame
from cbir.features.orientation import UPRIGHT
from cbir.features.protocols import KEYPOINT
from cbir.features.table import pack, starts_of
from cbir.geometry import VerificationParameters
from cbir.geometry.matching import WordLists, nearest_in_word, repeat_weights, tentative_matches
from cbir.geometry.ransac import largest
from cbir.geometry.two_view import MatchedPair, hypotheses_of
from cbir.reranking import scorer
from cbir.reranking.spatial_verification import up_directions

PARAMETERS = VerificationParameters()
UNRELATED, WEIGHTS = PARAMETERS.matching.unrelated_distance, repeat_weights(PARAMETERS.matching)
FRAME = Frame(640, 480, 640, 480, 0)


def test_the_nearest_features_equal_those_of_a_full_distance_matrix():
    random = np.random.default_rng(0)
    query_words, words = np.sort(random.integers(0, 8, 60)), random.integers(0, 8, 70)
    query_signatures, signatures = (random.integers(0, 2**40, (count, 2), np.uint64) for count in (60, 70))
    offsets = starts_of(np.bincount(query_words >> 1))
    lists = WordLists(offsets, np.arange(60), query_words & 1, query_signatures)
    partners, in_hit = nearest_in_word(lists, 60, words, signatures, WEIGHTS)
    distances = np.bitwise_count(query_signatures[:, None] ^ signatures).sum(axis=2)
    for hand in (0, 1):
        matrix = np.where(query_words[:, None] ^ hand == words, np.minimum(distances, UNRELATED), UNRELATED)
        assert np.array_equal(partners[hand, :, 1], matrix.min(axis=0))
        found = matrix.min(axis=0) < UNRELATED
        assert np.array_equal(partners[hand, found, 0], matrix.argmin(axis=0)[found])
        assert np.allclose(in_hit[hand], WEIGHTS[matrix].sum(axis=1))


def is_overlay(_, evidence):
    return scorer.is_overlay(evidence)


def matched_pair(ours, theirs, turn=0, scale=1, opposite=False, own_angle=0, repeats=0, boxed=False, **options):
    """Of clear matches between these points, among 300 larger features that the pictures do not share."""
    packed, count = [], len(ours)
    for seed, points, size, angle in (
        (1, ours, 4, own_angle),
        (2, theirs, 4 * scale, 180 - turn if opposite else own_angle + turn),
    ):
        keypoints = np.zeros(count + 300, KEYPOINT)
        keypoints["x"], keypoints["y"] = np.vstack([points, scattered(300, seed=10 + seed)]).T
        keypoints["size"], keypoints["angle"] = np.repeat([size, 1.5 * size], [count, 300]), angle
        packed.append(pack(keypoints, FRAME))
    nearest, like = np.full((count + 300, 2), UNRELATED, np.int32), np.tile(WEIGHTS[10], (count + 300, 1))
    nearest[:count, 0], nearest[:count, 1] = np.arange(count), 10
    found, sizes = (nearest, like * np.float32(1 + repeats), like * np.float32(repeats)), np.array(2 * FRAME[:2], float)
    matches = {int(opposite): tentative_matches(*found, *packed, sizes, opposite, WEIGHTS, PARAMETERS.matching)}
    overlays = None if boxed else is_overlay
    return MatchedPair(matches, hypotheses_of(matches, sizes), sizes, tuple(packed), is_overlay=overlays, **options)


def geometry(*arguments, **options):
    return matched_pair(*arguments, **options).best()


def is_strong(*arguments, **options):
    return scorer.is_strong(geometry(*arguments, **options))


def scattered(count, low=(0, 0), high=(640, 480), seed=0):
    return np.random.default_rng(seed).uniform(low, high, (count, 2))


@pytest.mark.parametrize("opposite", [False, True])
def test_a_planted_map_is_found_among_outliers(opposite):
    affine, ours = np.array([[0.45, -0.2, 200], [0.26, 0.4, 60]]), scattered(120)
    theirs = np.vstack([ours[:40] @ affine[:, :2].T + affine[:, 2], scattered(80, seed=5)])
    found = geometry(ours, theirs * (-1, 1) + (640, 0) if opposite else theirs, 29, 0.48, opposite)
    assert (scorer.is_strong(found), found.opposite) == (True, opposite)
    assert found.inliers[:40].sum() >= 39
    assert found.inliers[40:].sum() <= 1
    assert np.allclose(found.affine, affine, rtol=0.02, atol=0.01)


def test_evidence_counts_places_and_not_keypoints():
    apart = np.array([[100, 100], [300, 120], [180, 300], [420, 350], [500, 90.0]])
    assert geometry(apart, apart + 40).support == pytest.approx(5)
    crowded = apart.repeat(6, axis=0)
    assert geometry(crowded, crowded + 40).support == pytest.approx(5)
    assert geometry(apart, apart + 40, own_angle=UPRIGHT).support == pytest.approx(5 * 0.6)
    assert geometry(apart, apart + 40, repeats=3).support == pytest.approx(5 / 16**0.75)
    assert not is_strong(scattered(30), np.full((30, 2), 200.0))


def test_like_parts_prove_little_if_as_many_match_out_of_place():
    word, text = scattered(30, (200, 200), (400, 300)), scattered(300, seed=3)
    ours, theirs = np.vstack([word, text]), np.vstack([word + 40, scattered(300, seed=4)])
    assert is_strong(word, word + 40, repeats=1)
    assert is_strong(ours, theirs)
    assert not is_strong(ours, theirs, repeats=1)


@pytest.mark.parametrize(
    ("low", "high", "shift", "strong"),
    [
        ((400, 420), (630, 470), (0, 0), False),
        ((100, 220), (540, 260), (0, 0), False),
        ((300, 200), (360, 250), (90, 70), True),
        ((40, 420), (140, 470), (300, 0), True),
        ((530, 0), (640, 480), (-520, 0), True),
    ],
    ids=["a timestamp", "a watermark", "a small thing", "along one edge", "the overlap of a panorama"],
)
def test_what_keeps_its_place_in_the_frame_is_an_overlay_unless_it_is_boxed(low, high, shift, strong):
    points = scattered(60, low, high)
    assert is_strong(points, points + shift) == strong
    assert is_strong(points, points + shift, boxed=True)


@pytest.mark.parametrize(("shift", "strong"), [((0, 0), False), ((0, 70), True)], ids=["centred", "off centre"])
def test_a_slanted_line_through_both_centres_is_a_watermark(shift, strong):
    line = scattered(60, (-230, -15), (230, 15)) @ (1, 1j)
    ours, theirs = (line * np.exp(1j * np.radians(degrees)) + (320 + 240j) for degrees in (20, 40))
    assert is_strong(np.c_[ours.real, ours.imag], np.c_[theirs.real, theirs.imag] + shift, turn=20) == strong


def test_a_bold_watermark_does_not_hide_the_scene():
    mark, scene = scattered(100, (100, 220), (540, 260)), scattered(15, (50, 20), (500, 150), seed=7)
    found = geometry(np.vstack([mark, scene]), np.vstack([mark, np.add(scene, (70, 30))]))
    assert scorer.is_strong(found)
    assert np.allclose(found.affine, [[1, 0, 70], [0, 1, 30]], atol=0.05)


@pytest.mark.parametrize(("share", "strong"), [(0.1, False), (0.9, True)])
def test_a_thing_must_be_there_as_a_whole(share, strong):
    points = scattered(5)
    assert is_strong(points, points / 2 + 40, scale=0.5, coverage=lambda found: share) == strong


def test_each_occurrence_is_found_once():
    points, places = scattered(20), np.array([[20, 30], [400, 60], [250, 330]])
    own = matched_pair(np.tile(points, (3, 1)), np.vstack([points / 4 + at for at in places]), scale=0.25, boxed=True)
    found = own.occurrences(own.best(), scorer.is_strong)
    assert np.allclose(sorted(each.affine[:, 2].tolist() for each in found), sorted(places.tolist()), atol=0.1)


def test_up_in_a_turned_hit_is_carried_back_to_the_query():
    points = scattered(30, (200, 150), (440, 330))
    quarter = geometry(points, (points - (320, 240)) @ [[0, 1], [-1, 0]] + (380, 240), turn=90)
    straight = geometry(points, points + 40)
    assert up_directions([straight, quarter], 2000) == pytest.approx([180], abs=0.1)  # turning clockwise lifts the left
    assert up_directions([straight], 100) == up_directions([], 2000) == []
    assert sorted([UPRIGHT, *up_directions([], 100)]) == list(range(0, 360, 30))


@pytest.mark.parametrize("levels", [1, 7, 10**6])
def test_the_largest_values_are_those_of_a_stable_sort(levels):
    values = np.random.default_rng(0).integers(levels, size=500).astype(np.float32) ** 3
    for length, count in ((0, 5), (3, 5), (500, 1), (500, 100), (500, 500)):
        assert np.array_equal(largest(values[:length], count), np.argsort(-values[:length], kind="stable")[:count])
