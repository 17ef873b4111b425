from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cbir.features import Extractor, Features, FeatureTable, Frame
from cbir.features.descriptors.sift import SIFT_MIRROR
from cbir.features.table import starts_of
from cbir.images import load
from cbir.options import BuildOptions, SearchOptions
from cbir.ranking import Collection, Query, Support, minhash
from cbir.ranking.asmk import SelectiveMatchKernel
from cbir.ranking.bag_of_words import lp_norm_idf
from cbir.ranking.forward_index import ForwardIndex
from cbir.ranking.geometric_minhash import sketches_of
from cbir.ranking.hamming_embedding import HammingEmbedding
from cbir.ranking.inverted_file import WordEncoder, term_frequencies
from cbir.ranking.query_expansion import expand_bag
from cbir.ranking.tfidf import TfIdf, soft_histogram
from cbir.reranking.shortlist import top_positions
from cbir.vocabulary import BagOfWords
from tests.helpers import tiny

ALIVE = [np.array([True, False, True]), np.array([True, True, True])]


@pytest.fixture(scope="module")
def encoded():
    extractor = Extractor(BuildOptions())
    images = [extractor.extract(load(tiny(seed))) for seed in range(6)]
    tables = [FeatureTable(FeatureTable.join(images[:3])), FeatureTable(FeatureTable.join(images[3:]))]
    collection = Collection(
        [(table, row) for table in tables for row in range(3)], extractor.descriptor, extractor.options
    )
    encoder = WordEncoder(WordEncoder.fit(collection, 1), extractor.descriptor)
    features = extractor.extract(load(tiny(4)[10:, 10:]))
    query = Query(features, encoder.quantise_query(features), np.ones((6, 2), bool))
    return encoder, images, [encoder.encode(table, 1) for table in tables], query


def ranker(kind, encoder, parts, **options):
    alive = ALIVE[: len(parts)]
    source = SimpleNamespace(
        encoder=lambda name: encoder, parts=lambda name: parts, alive=alive, starts=np.array([0, 3, 6])
    )
    source.structure = lambda part, name, build: [build(at) for at in range(len(parts))]
    return kind(source, SearchOptions(**options))


def bags_and_idf(encoder, images):
    bags = [encoder.quantiser.quantise(image.descriptors).bag for image in images]
    live = np.concatenate([bag.words for bag, alive in zip(bags, np.concatenate(ALIVE), strict=True) if alive])
    return bags, np.log(11 / np.maximum(np.bincount(live >> 1, minlength=encoder.pairs), 1)).repeat(2)


def test_asmk_equals_the_formula(encoded):
    encoder, images, parts, query = encoded
    (bags, idf), own = bags_and_idf(encoder, images), query.words.bag
    expected = np.zeros((6, 2))
    for (image, hand), _ in np.ndenumerate(expected):
        shared, ours, theirs = np.intersect1d(own.words ^ hand, bags[image].words, return_indices=True)
        distances = np.bitwise_count(own.signatures[ours] ^ bags[image].signatures[theirs]).sum(axis=1)
        total = idf[shared] @ np.maximum(1 - distances / 64, 0) ** 3 / idf[own.words].mean()
        expected[image, hand] = total / np.sqrt(len(own.words) * len(bags[image].words))
    assert np.allclose(ranker(SelectiveMatchKernel, encoder, parts).score(query), expected)


def test_tfidf_equals_the_cosine_of_dense_histograms(encoded):
    encoder, images, parts, query = encoded
    bags, idf = bags_and_idf(encoder, images)
    stored = np.array([np.bincount(bag.words, bag.counts, len(idf)) * idf for bag in bags])
    asked = np.array([np.bincount(query.words.words[:, 0] ^ hand, minlength=len(idf)) * idf for hand in (0, 1)])
    expected = stored @ asked.T / np.linalg.norm(stored, axis=1)[:, None] / np.linalg.norm(asked, axis=1)
    assert np.allclose(ranker(TfIdf, encoder, parts).score(query), expected)


def test_merging_equals_encoding_the_survivors(encoded):
    encoder, images, parts, _ = encoded
    merged, direct = (
        encoder.merge(parts, ALIVE),
        encoder.encode(FeatureTable(FeatureTable.join(images[:1] + images[2:])), 1),
    )
    assert merged.keys() == direct.keys()
    assert all(np.array_equal(merged[name], direct[name]) for name in direct)


def test_damaged_postings_do_not_crash_the_scan(encoded):
    encoder, _, parts, query = encoded
    garbage = {
        **parts[0],
        "entries": parts[0]["entries"] + np.uint32(2**31),
        "offsets": parts[0]["offsets"] * 2**30 - 2**35,
    }
    for kind in (SelectiveMatchKernel, TfIdf):
        assert not ranker(kind, encoder, [garbage]).score(query).any()


def test_expansion_votes_on_bits_and_adds_the_most_frequent_new_words():
    def signatures(*values):
        return np.array([[value, 0] for value in values], np.uint64)

    support = [
        Support(0, False, np.array([4, 8, 7, 9]), signatures(0b0110, 3, 1, 5)),
        Support(1, False, np.array([4, 9]), signatures(0b1010, 5)),
    ]
    bag = expand_bag(BagOfWords(np.array([4]), signatures(0b0101), np.array([1])), support)
    assert (bag.words.tolist(), bag.signatures[:, 0].tolist()) == ([4, 8, 9], [0b0110, 3, 5])


def test_hamming_embedding_equals_the_formula(encoded):
    encoder, images, parts, query = encoded
    weights = bags_and_idf(encoder, images)[1][query.words.words] ** 2
    expected = np.zeros((6, 2))
    for (image, hand), _ in np.ndenumerate(expected):
        theirs = encoder.quantiser.quantise(images[image].descriptors)
        distances = np.bitwise_count(query.words.signatures[:, :, None] ^ theirs.signatures[:, 0]).sum(axis=3)
        matches = np.exp(-((distances / 26) ** 2)) * (distances <= 50)
        matches *= query.words.words[..., None] ^ hand == theirs.words[:, 0]
        damped = matches * np.sqrt(matches / np.maximum(matches.sum(axis=2, keepdims=True), 1e-30))
        expected[image, hand] = (damped.sum(axis=2) * weights).sum() / np.linalg.norm(theirs.bag.counts)
    assert np.allclose(
        ranker(HammingEmbedding, encoder, parts).score(query), expected / weights.mean() / weights.size**0.5
    )


def test_soft_assignment_equals_brute_force(encoded):
    encoder, images, _, _ = encoded
    even, points = encoder.quantiser.codebook.centroids.astype(float), images[0].descriptors.astype(float)
    squares = np.stack([cdist(points, words, "sqeuclidean") for words in (even, even[:, SIFT_MIRROR])], axis=2)
    # Distances are integers, and where two of the nearest words tie, either is right.
    untied = np.diff(np.sort(squares.reshape(len(points), -1))[:, :7]).all(axis=1)
    assert untied.mean() > 0.95
    points, squares = points[untied], squares[untied]
    pairs = np.argsort(squares.min(axis=2))[:, :3]
    words = 2 * pairs + np.take_along_axis(squares.argmin(axis=2), pairs, axis=1)
    odds = np.exp(
        -np.take_along_axis(squares.min(axis=2), pairs, axis=1) / (2 * 0.024 * (points**2).sum(axis=1))[:, None]
    )
    expected = np.bincount(words.ravel(), (odds / odds.sum(axis=1, keepdims=True)).ravel(), 2 * encoder.pairs)
    assert np.allclose(
        np.bincount(*soft_histogram(encoder, images[0].descriptors[untied]), 2 * encoder.pairs), expected, atol=0.02
    )


def test_lp_norm_idf_worked_by_hand():
    # One word: twice in an image of 10 features, and once in one of 30.
    part = {
        "feature_counts": np.array([10, 30]),
        "offsets": np.array([0, 2]),
        "entries": np.uint32([0, 2]),
        "counts": np.uint8([2, 1]),
    }
    [idf] = lp_norm_idf([part], [np.ones(2, bool)], np.array([2]), 3.5)
    assert idf == pytest.approx(np.log(1 + 4 / ((0.5 * 2**3.5 + 1.5) / np.log(2.5))))


def test_a_scan_keeps_to_its_budget_and_still_finds_the_image(encoded, monkeypatch):
    encoder, _, parts, query = encoded
    kernel = ranker(SelectiveMatchKernel, encoder, parts)
    monkeypatch.setattr(kernel, "_budget", budget := kernel.list_lengths[query.words.bag.words >> 1].sum() // 3)
    assert 0.9 * budget < kernel.list_lengths[kernel.prepare(query, ())[0] >> 1].sum() <= budget
    assert kernel.score(query).max(axis=1).argmax() == 4


def test_signatures_through_the_inverted_file_equal_the_definition(encoded):
    encoder, _, [part, _], _ = encoded
    permutations, starts = minhash.random_permutations(2 * encoder.pairs, 50), starts_of(part["feature_counts"])
    found = minhash.min_hashes_by_inversion(
        permutations, part["offsets"], part["entries"], starts, part["feature_words"]
    )
    for which, row in np.ndindex(found.shape):
        order = permutations.shuffled[(permutations.firsts[which] + np.arange(1009) * permutations.steps[which]) % 1009]
        assert found[which, row] == order[np.isin(order, part["feature_words"][starts[row] : starts[row + 1]])][0]


@pytest.mark.parametrize("shared", [0, 100, 300])
def test_min_hash_estimates_the_jaccard_overlap(shared):
    permutations = minhash.random_permutations(5000, 2048)
    first, second = (minhash.min_hashes(permutations, np.arange(400) + start) for start in (0, 400 - shared))
    assert (first == second).mean() == pytest.approx(overlap := shared / (800 - shared), abs=0.035)
    assert minhash.collisions(minhash.sketch_table(first[None]), second, 1) / 1024 == pytest.approx(
        overlap**2, abs=0.04
    )


def test_geometric_sketches_need_the_same_neighbours_and_not_just_the_same_words():
    random, frame, permutations = (
        np.random.default_rng(0),
        Frame(640, 640, 640, 640, 0),
        minhash.random_permutations(5000, 2000),
    )
    keypoints = np.column_stack([random.integers(0, 65535, (500, 2)), np.full((500, 2), 3 * 2048)]).astype(np.uint16)
    own, turned, scrambled = (
        minhash.sketch_keys(sketches_of(permutations, frame, placed, np.arange(500)))
        for placed in (keypoints, keypoints[:, [1, 0, 2, 3]], random.permutation(keypoints))
    )
    assert (own == turned).all()
    assert (own == scrambled).mean() < 0.03


def signatures_of(part):
    stored = ForwardIndex(part)
    return [stored.signatures(row) for row in range(len(part["lengths"]))]


def test_each_signature_is_stored_once_and_read_back(encoded):
    encoder, images, _, _ = encoded
    # Enough images for long lists, with features few enough that many have a word to themselves.
    chosen = [(images[at % 6], slice(at, at + 5 + at % 40)) for at in range(300)]
    images = [Features(image.frame, image.keypoints[rows], image.descriptors[rows]) for image, rows in chosen]
    part = encoder.encode(FeatureTable(FeatureTable.join(images)), 1)
    expected = [encoder.quantiser.quantise(image.descriptors) for image in images]
    assert all(map(np.array_equal, signatures_of(part), (words.signatures[:, 0] for words in expected)))
    shared = sum(words.bag.counts[words.bag.counts > 1].sum() for words in expected)
    assert 0 < len(part["feature_signatures"]) == shared < len(part["feature_words"]) / 2


def test_a_part_that_holds_every_signature_is_read_and_merged(encoded):
    encoder, _, parts, query = encoded
    older = {name: parts[0][name] for name in ("feature_counts", "lengths", "offsets", "signatures")}
    older |= {name: parts[0][name].astype(np.uint32) for name in ("feature_words", "entries")}
    older["feature_signatures"] = np.concatenate(signatures_of(parts[0]))
    older |= {"own_counts": older["feature_counts"], "in_postings": np.zeros_like(parts[0]["in_postings"])}  # as read
    mixed, plain = (encoder.merge([first, parts[1]], ALIVE) for first in (older, parts[0]))
    assert np.array_equal(*(np.concatenate(signatures_of(part)) for part in (mixed, plain)))
    assert np.array_equal(*(ranker(SelectiveMatchKernel, encoder, [part]).score(query) for part in (older, parts[0])))


def test_rows_past_sixteen_bits_survive_a_merge(encoded):
    encoder, images, _, _ = encoded
    one = Features(images[0].frame, images[0].keypoints[:1], images[0].descriptors[:1])
    part = encoder.encode(FeatureTable(FeatureTable.join([one] * 200)), 1)
    merged = encoder.merge([part] * 170, [np.ones(200, bool)] * 170)
    assert np.array_equal(merged["entries"] >> 1, np.arange(34_000))
    assert np.array_equal(ForwardIndex(merged).signatures(33_999), part["signatures"][:1])


@pytest.mark.parametrize("k", [1, 7, 200, 20_000, None])
def test_the_top_positions_are_those_of_a_full_sort(k):
    scores = np.random.default_rng(0).integers(-500, 3000, 20_000).clip(0) / 7
    least = np.sort(scores)[::-1][(k or len(scores)) - 1]
    assert top_positions(scores, k).tolist() == [at for at, score in enumerate(scores) if score >= least and score]


def test_term_frequencies_are_those_of_each_images_words(encoded):
    _, _, [part, _], _ = encoded
    pairs, stored = np.arange(len(part["offsets"]) - 1).repeat(np.diff(part["offsets"])), ForwardIndex(part)
    postings = zip(pairs.tolist(), part["entries"].tolist(), strict=True)
    expected = [np.sum(stored.words(entry // 2) == 2 * pair + entry % 2) for pair, entry in postings]
    assert term_frequencies(part).tolist() == expected
    assert max(expected) > 1


def test_words_that_are_known_already_change_nothing(encoded):
    encoder, _, _, query = encoded
    again = encoder.quantise_query(query.features, query.words.words[:20])
    assert all(map(np.array_equal, (*again[:2], *again.bag), (*query.words[:2], *query.words.bag)))
