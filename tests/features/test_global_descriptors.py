import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance

import cbir
from cbir.features import global_descriptors as global_descriptors
from cbir.features.histogram_distances import distance_named, earth_movers
from tests.helpers import photo

OWN, *OTHERS = np.random.default_rng(0).dirichlet(np.ones(20), 4)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("l1", distance.cityblock),
        ("l2", distance.euclidean),
        ("l3.5", lambda a, b: distance.minkowski(a, b, 3.5)),
        ("linf", distance.chebyshev),
        ("intersection", lambda a, b: distance.cityblock(a, b) / 2),
        ("chi-square", lambda a, b: stats.chisquare(a, (a + b) / 2)[0]),
        ("kl", lambda a, b: (stats.entropy(x := 0.99 * a + 0.0005, y := 0.99 * b + 0.0005) + stats.entropy(y, x)) / 2),
    ],
)
def test_distances_match_scipy(name, reference):
    assert np.allclose(distance_named(name, False)(OWN, np.array(OTHERS)), [reference(OWN, other) for other in OTHERS])


def test_the_earth_movers_distance_along_one_channel_matches_scipy():
    first, second = np.zeros((2, 8, 8, 8))
    first[::2, 0, 0], second[::2, 0, 0] = weights = [0.5, 0.2, 0.3, 0], [0.1, 0.1, 0.2, 0.6]
    expected = stats.wasserstein_distance(np.arange(4) / 3, np.arange(4) / 3, *weights)
    assert earth_movers(first.ravel(), second.reshape(1, -1)) == pytest.approx(expected, abs=1e-5)


def test_the_correlogram_of_stripes_worked_by_hand():
    stripes = np.zeros((200, 200, 3), np.uint8)
    stripes[:, ::2] = 255  # at an odd distance, only the pixels above and below are alike
    assert global_descriptors.same_colour_odds(stripes)[:, [0, 63]] == pytest.approx(np.full((4, 2), 2 / 8), abs=0.01)


def test_patterns_and_gradients_of_a_ramp():
    ramp = np.arange(160, dtype=np.uint8)[None, :, None].repeat(160, axis=0).repeat(3, axis=2)
    assert (
        global_descriptors.binary_patterns(ramp).reshape(2, -1).max(axis=1) > 0.4
    ).all()  # one pattern at each radius
    assert global_descriptors.oriented_gradients(ramp).reshape(-1, 9).sum(axis=0).tolist() == pytest.approx(
        [1] + [0] * 8
    )


@pytest.mark.parametrize(("place", "kernel"), [((0, 0), 1), ((1, 1), 1 / 2), ((3, 2), 1 / 4), ((7, 0), 1 / 8)])
def test_the_pyramid_match_of_two_points_halves_with_each_level(place, kernel):
    first, second = np.zeros((2, 8, 8, 1))
    first[0, 0] = second[place] = 1
    assert np.minimum(*map(global_descriptors.weighted_levels, (first, second))).sum() == pytest.approx(kernel)


def test_the_trace_signature_survives_a_turn_and_tells_pictures_apart():
    own, turned, other = map(
        global_descriptors.trace_signature, (photo(0), np.ascontiguousarray(np.rot90(photo(0))), photo(1))
    )
    assert np.minimum(own, turned).sum() > 0.95
    assert np.minimum(own, other).sum() < 0.75


def test_measures_take_a_distance():
    black, white = np.zeros((9, 9, 3), np.uint8), np.full((9, 9, 3), 255, np.uint8)
    assert cbir.similarity(black, white, "colour-histogram", distance="emd") == pytest.approx(1 / (1 + 3**0.5))
    with pytest.raises(cbir.InputError, match="takes no distance"):
        cbir.similarity(black, white, distance="l2")
