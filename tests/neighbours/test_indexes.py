import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cbir
from cbir.neighbours import NEIGHBOURS, hash_tables
from cbir.neighbours.complementary import ComplementaryProjections


def clustered(count, dimension=25):
    random = np.random.default_rng(count)
    return np.random.default_rng(0).normal(size=(30, dimension))[random.integers(30, size=count)] + random.normal(
        0, 0.4, (count, dimension)
    )


@pytest.mark.parametrize("kind", list(NEIGHBOURS))
def test_recall_and_distances_against_brute_force(kind):
    vectors, queries = clustered(2000), clustered(40)
    index, truth = cbir.nearest_neighbours(vectors, kind), cdist(queries, vectors)
    distances, rows = index.search(queries)
    assert np.allclose(distances, np.take_along_axis(truth, rows, axis=1), atol=1e-4)
    assert np.mean(distances <= np.sort(truth)[:, 9:10] + 1e-4) >= (1 if kind == "exact" else 0.9)
    for again in (
        cbir.nearest_neighbours(vectors, kind),
        cbir.nearest_neighbours(vectors, kind, structure=index.structure),
    ):
        assert np.array_equal(again.search(queries)[1], rows)


@pytest.mark.parametrize("kind", list(NEIGHBOURS))
def test_fewer_vectors_than_were_asked_for(kind):
    distances, rows = cbir.nearest_neighbours([[3, 4]], kind).search([0, 0], k=2, effort=64)
    assert (distances.tolist(), rows.tolist()) == ([[5, np.inf]], [[0, -1]])


@pytest.mark.parametrize("width", [1, 5, 8, 16])
def test_multi_index_hashing_equals_brute_force(width):
    random = np.random.default_rng(width)
    bits = random.integers(2, size=(400, 8 * width))[random.integers(400, size=20_050)] ^ (
        random.random((20_050, 8 * width)) < 0.04
    )
    bits[:5] = random.integers(2, size=(5, 8 * width))  # these have no near neighbour
    queries, known = bits[:50], bits[50:]
    found = cbir.nearest_neighbours(np.packbits(known, axis=1), "mih", metric="hamming").search(
        np.packbits(queries, axis=1)
    )
    assert np.array_equal(found[0], np.sort(cdist(queries, known, "cityblock"))[:, :10])


def test_hash_collisions_follow_the_theory_and_probing_adds_to_them():
    random, angle = np.random.default_rng(0), 0.5
    first, across = np.linalg.qr(random.normal(size=(300, 64, 2)))[0].transpose(2, 0, 1)
    planes = hash_tables.RandomHyperplanes.hyperplanes(first, 10)[0]
    own, near = (
        np.tensordot(vectors, planes, (1, 2)) for vectors in (first, np.cos(angle) * first + np.sin(angle) * across)
    )
    plain = (hash_tables.buckets(own) == hash_tables.buckets(near)).mean()
    assert plain == pytest.approx((1 - angle / np.pi) ** 10, abs=0.015)
    assert (hash_tables.probed_buckets(own, 16) == hash_tables.buckets(near)[..., None]).any(axis=2).mean() > 3 * plain


def test_complementary_projections_cut_through_the_gaps():
    random = np.random.default_rng(0)
    corner = random.integers(4, size=2000)
    vectors = np.array([[3, 2], [3, -2], [-3, 2], [-3, -2]])[corner] + random.normal(0, 0.3, (2000, 2))
    planes, offsets = ComplementaryProjections.hyperplanes(vectors, 2)
    codes = hash_tables.buckets(np.tensordot(vectors, planes, (1, 2)) - offsets)[:, 0]
    assert len(set(zip(corner, codes, strict=True))) == len(set(codes)) == 4


@pytest.mark.parametrize(
    ("vectors", "options", "cause"),
    [
        ([[np.nan]], {}, "NaN"),
        ([1, 2], {}, "rows of a numeric matrix"),
        ([[1.0]], {"metric": "hamming"}, "packbits"),
        ([[1]], {"kind": "lsh", "metric": "hamming"}, "use exact or mih"),
    ],
)
def test_bad_input(vectors, options, cause):
    with pytest.raises(cbir.InputError, match=cause):
        cbir.nearest_neighbours(vectors, **options)
