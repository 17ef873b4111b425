import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cbir
from cbir.neighbours import NEIGHBOURS, lsh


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


@pytest.mark.parametrize("kind", ["exact", "mih"])
@pytest.mark.parametrize("width", [1, 5, 8, 16])
def test_the_nearest_codes_equal_brute_force(width, kind):
    random = np.random.default_rng(width)
    bits = random.integers(2, size=(400, 8 * width))[random.integers(400, size=20_050)] ^ (
        random.random((20_050, 8 * width)) < 0.04
    )
    bits[:5] = random.integers(2, size=(5, 8 * width))  # these have no near neighbour
    queries, known = bits[:50], bits[50:]
    found = cbir.nearest_neighbours(np.packbits(known, axis=1), kind, metric="hamming").search(
        np.packbits(queries, axis=1)
    )
    assert np.array_equal(found[0], np.sort(cdist(queries, known, "cityblock"))[:, :10])


def test_the_tables_alone_settle_near_codes_exactly():
    random = np.random.default_rng(0)
    bits = random.integers(2, size=(5000, 48)).repeat(12, axis=0) ^ (random.random((60_000, 48)) < 0.04)
    codes, queries = np.packbits(bits, axis=1), bits[::1000]
    index = cbir.nearest_neighbours(codes, "mih", metric="hamming")
    truth = np.sort(cdist(queries, bits, "cityblock"))[:, :5]
    assert np.array_equal(index.search(codes[::1000], 5)[0], truth)
    assert (truth[:, -1] >= 3).sum() > 10  # these need more than their own bucket in each of the three tables
    # Without the odd rows, answers go wrong: so it is the tables that give them, and not a scan.
    rows = index.structure["bucket_rows"]
    damaged = index.structure | {"bucket_rows": np.where(rows % 2, len(codes), rows).astype(np.uint32)}
    found = cbir.nearest_neighbours(codes, "mih", metric="hamming", structure=damaged).search(codes[::1000], 5)[0]
    assert (found != truth).any(axis=1).mean() > 0.5


AWKWARD = {
    "clustered": lambda random: clustered(1500, 80),
    "far from the origin": lambda random: 3000 + random.normal(size=(1500, 80)),
    "tight clusters far apart": lambda random: 300 * random.normal(size=(5, 80)).repeat(300, 0) + clustered(1500, 80),
    "heavy tails": lambda random: random.standard_cauchy((1500, 80)),
    "a few values repeated": lambda random: random.integers(3, size=(1500, 2)),
    "all the same": lambda random: np.ones((1500, 3)),
}


@pytest.mark.parametrize("kind", ["exact", "lsh", "kd-trees", "mih"])
@pytest.mark.parametrize("data", AWKWARD)
def test_with_every_bucket_open_no_shortcut_loses_a_neighbour(kind, data):
    random = np.random.default_rng(0)
    vectors = random.permutation(AWKWARD[data](random)).astype(np.float32)
    queries, known = np.vstack([vectors[:9], 5 * vectors[:1]]), vectors[9:]
    distances, rows = cbir.nearest_neighbours(known, kind).search(queries, 20, effort=100_000)
    assert np.allclose(distances, np.sort(cdist(queries, known))[:, :20], rtol=1e-5)
    assert all(len(set(found)) == 20 for found in rows.tolist())


def test_probes_are_distinct_and_cross_the_nearest_hyperplanes_first():
    [probed] = lsh.probed_buckets(np.float32([[[0.9, -0.1, 0.5]]]), 100)[..., 0].tolist()
    assert probed == [0b101, 0b111, 0b001, 0b011, 0b100, 0b110, 0b000, 0b010]


@pytest.mark.parametrize("kind", list(NEIGHBOURS))
def test_a_batch_on_threads_equals_single_queries(kind):
    index, queries = cbir.nearest_neighbours(clustered(300), kind), clustered(600)
    distances = index.search(queries, 3, workers=2)[0]
    assert all(np.allclose(index.search(queries[at], 3)[0], distances[at]) for at in (0, 255, 256, 599))


@pytest.mark.parametrize(
    ("kind", "earlier"),
    [("lsh", ["planes", "offsets", "bucket_starts", "bucket_rows"]), ("kd-trees", ["trees"]), ("mih", ["tables"])],
)
def test_a_structure_in_an_earlier_layout_or_of_other_vectors_is_built_again(kind, earlier):
    vectors = clustered(200)
    for structure in (dict.fromkeys(earlier, np.zeros(9)), cbir.nearest_neighbours(vectors[:50], kind).structure):
        rows = cbir.nearest_neighbours(vectors, kind, structure=structure).search(vectors, 1)[1]
        assert rows.ravel().tolist() == list(range(200))


def test_hash_collisions_follow_the_theory_and_probing_adds_to_them():
    random, angle = np.random.default_rng(0), 0.5
    first, across = np.linalg.qr(random.normal(size=(300, 64, 2)))[0].transpose(2, 0, 1)
    planes = lsh.RandomHyperplaneLSH.hyperplanes(first, 10)[0]
    own, near = (
        np.tensordot(vectors, planes, (1, 2)) for vectors in (first, np.cos(angle) * first + np.sin(angle) * across)
    )
    plain = (lsh.buckets(own) == lsh.buckets(near)).mean()
    assert plain == pytest.approx((1 - angle / np.pi) ** 10, abs=0.015)
    assert (lsh.probed_buckets(own, 16) == lsh.buckets(near)[:, None]).any(axis=1).mean() > 3 * plain


def test_complementary_projections_cut_through_the_gaps():
    random = np.random.default_rng(0)
    corner = random.integers(4, size=2000)
    vectors = np.array([[3, 2], [3, -2], [-3, 2], [-3, -2]])[corner] + random.normal(0, 0.3, (2000, 2))
    planes, offsets = lsh.ComplementaryProjectionHashing.hyperplanes(vectors, 2)
    codes = lsh.buckets(np.tensordot(vectors, planes, (1, 2)) - offsets)[:, 0]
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


@pytest.mark.parametrize("kind", list(NEIGHBOURS))
def test_cosine_distances_against_brute_force_whatever_the_lengths(kind):
    vectors, queries = clustered(600) * 10 ** np.linspace(-25, 25, 600)[:, None], clustered(20) * 7
    index, truth = cbir.nearest_neighbours(vectors, kind, metric="cosine"), cdist(queries, vectors, "cosine")
    distances, rows = index.search(queries, k=5)
    assert np.allclose(distances, np.take_along_axis(truth, rows, axis=1), atol=1e-5)
    assert np.mean(distances <= np.sort(truth)[:, 4:5] + 1e-5) >= (1 if kind == "exact" else 0.9)
    restored = cbir.nearest_neighbours(vectors, kind, metric="cosine", structure=index.structure)
    assert np.array_equal(restored.search(queries, k=5)[1], rows)


def test_a_zero_vector_has_no_cosine():
    with pytest.raises(cbir.InputError, match="vector 1 is all zeros"):
        cbir.nearest_neighbours([[1, 2], [0, 0]], metric="cosine")
    with pytest.raises(cbir.InputError, match="query 0 is all zeros"):
        cbir.nearest_neighbours([[1, 2]], metric="cosine").search([0, 0])
