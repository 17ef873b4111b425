from types import SimpleNamespace

import numpy as np
import pytest

from cbir.features import Extractor, FeatureTable
from cbir.images import load
from cbir.options import BuildOptions, SearchOptions
from cbir.ranking import Collection, Query, Support, lsh
from cbir.ranking.asmk import SelectiveMatchKernel
from cbir.ranking.expanded_bag import expand
from cbir.ranking.inverted_file import WordEncoder
from cbir.ranking.tfidf import TfIdf
from cbir.vocabulary import Bag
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
    query = Query(features, encoder.quantise_query(features))
    return encoder, images, [encoder.encode(table, 1) for table in tables], query


def ranker(kind, encoder, parts, **options):
    alive = ALIVE[: len(parts)]
    source = SimpleNamespace(
        encoder=lambda name: encoder, parts=lambda name: parts, alive=alive, starts=np.array([0, 3, 6])
    )
    return kind(source, SearchOptions(**options))


def bags_and_idf(encoder, images):
    bags = [encoder.signer.quantise(image.descriptors).bag for image in images]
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
    garbage = {**parts[0], "entries": parts[0]["entries"] + 2**31, "offsets": parts[0]["offsets"] * 2**30 - 2**35}
    for kind in (SelectiveMatchKernel, TfIdf):
        assert not ranker(kind, encoder, [garbage]).score(query).any()


def test_expansion_votes_on_bits_and_adds_the_most_frequent_new_words():
    def signatures(*values):
        return np.array([[value, 0] for value in values], np.uint64)

    support = [
        Support(0, False, np.array([4, 8, 7, 9]), signatures(0b0110, 3, 1, 5)),
        Support(1, False, np.array([4, 9]), signatures(0b1010, 5)),
    ]
    bag = expand(Bag(np.array([4]), signatures(0b0101), np.array([1])), support)
    assert (bag.words.tolist(), bag.signatures[:, 0].tolist()) == ([4, 8, 9], [0b0110, 3, 5])


def test_hash_collisions_follow_the_theory_and_probing_adds_to_them():
    random, angle = np.random.default_rng(0), 0.5
    first, across = random.normal(size=(2, 300, lsh.TABLES, lsh.BITS))  # projections of two orthogonal unit vectors
    near = lsh.buckets(np.cos(angle) * first + np.sin(angle) * across)
    plain = (lsh.buckets(first) == near).mean()
    assert plain == pytest.approx((1 - angle / np.pi) ** lsh.BITS, abs=0.015)
    probed = np.array([lsh.probed_buckets(projections) for projections in first])
    assert (probed == near[..., None]).any(axis=2).mean() > 3 * plain
