"""Every row of the table of methods, through add, remove, reopen and mirror."""

import zlib
from functools import partial

import numpy as np
import pytest

import cbir
from cbir.declarations import Reads
from cbir.engine import ENCODERS, RANKERS
from cbir.engine.segments.builders import PartBuilder
from cbir.neighbours import NEIGHBOURS
from cbir.ranking.inverted_file import WordEncoder
from cbir.ranking.protocols import EMBEDDINGS
from cbir.store import Store, Writer
from cbir.vocabulary.parameters import VocabularyParameters
from tests.helpers import album, best, entries_of, photo, tiny

PLAIN = [name for name in RANKERS if RANKERS[name].needs != EMBEDDINGS and not RANKERS[name].uses_keywords]


@pytest.fixture(params=list(RANKERS))
def method(request):
    return request.param


@pytest.fixture
def build(build, method, request, monkeypatch):
    """Some methods need an index with embeddings, or with words."""
    # These few tiny pictures would get 32 words, and their histograms would be so alike that chance orders them.
    monkeypatch.setattr(WordEncoder, "parameters", VocabularyParameters(descriptors_per_pair=10))

    def with_words(*arguments):
        index = build(*arguments)
        index.words.learn({entry.id: ["thing", f"kind {entry.key % 2}"] for entry in entries_of(index)})
        return index

    if RANKERS[method].needs == EMBEDDINGS:
        return partial(build, semantic=request.getfixturevalue("small_model"))
    return with_words if RANKERS[method].uses_keywords else build


def assert_ranked_first(index, pixels, expected, **options):
    """Verification checks all of a small collection, and so would find the image under any ranking."""
    first, *others = index.search(pixels, 2, verify=False, **options)
    assert first.id == expected, "the ranking alone puts another image first"
    assert all(first.score > other.score for other in others), "the ranking alone has a tie"


def test_through_the_life_of_an_index(method, build, tmp_path):
    paths = album(tmp_path / "photos", range(13))
    index = build(paths[:8])
    for path in paths[8:]:  # enough segments to be merged
        index.add([path])
        assert best(index, path, method=method) == str(path)
    index.remove(paths[:4])
    index = cbir.Index.open(index.directory)
    for seed, path in enumerate(paths):
        plain, mirrored = (index.search(pixels, method=method) for pixels in (tiny(seed), tiny(seed)[:, ::-1]))
        assert [(hit.id, hit.score) for hit in plain] == [(hit.id, hit.score) for hit in mirrored]
        assert [(hit.path, hit.mirrored) for hit in mirrored if hit.verified] == [(path, True)] * (seed >= 4)
        assert not {hit.path for hit in plain} & set(paths[:4])
        if seed >= 4:
            assert_ranked_first(index, tiny(seed), str(path), method=method)


NO_RANKINGS = {
    "constant": np.ones_like,
    "random": lambda scores: np.random.default_rng(zlib.crc32(scores.tobytes())).random(scores.shape),
}


@pytest.mark.parametrize("method", ["asmk"])
@pytest.mark.parametrize("kind", NO_RANKINGS)
def test_a_ranker_that_does_not_rank_fails(kind, method, build, tmp_path, monkeypatch):
    scan = RANKERS[method].scan
    monkeypatch.setattr(RANKERS[method], "scan", lambda *given, **named: NO_RANKINGS[kind](scan(*given, **named)))
    with pytest.raises(AssertionError, match="the ranking alone"):
        test_through_the_life_of_an_index(method, build, tmp_path)


@pytest.mark.parametrize(
    "method", [name for name in PLAIN if ENCODERS[RANKERS[name].needs].declared.reads == Reads.DESCRIPTORS]
)
def test_the_ranker_alone_scores_both_handednesses(method, library):
    index, paths = library
    pixels = np.asarray(cbir.images.load(paths[3]).pixels)
    for crop in (pixels[:, :260], pixels[:, 60:], pixels[::-1]):  # an upside-down flip keeps the canonical choice
        assert index.search(crop, method=method, verify=False)[0].path == paths[3]


@pytest.mark.parametrize("pixels", [tiny(0), np.zeros((50, 50))], ids=["one image", "one blank image"])
def test_the_smallest_collections(method, pixels, build):
    index = build([("only", pixels)])
    assert best(index, tiny(0), method=method) == ("only" if pixels.any() else None)
    assert not index.search(np.zeros((9, 9)), method=method, verified_only=True)


def test_a_search_keeps_what_it_derives_without_the_lock_or_the_catalogue(method, build, tmp_path, monkeypatch):
    index = build(paths := album(tmp_path / "photos", range(5)))
    store = Store(index.directory)
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "locked", None)
        before, first = store.catalogue.read_bytes(), index.search(tiny(2), method=method)
        assert store.catalogue.read_bytes() == before
    monkeypatch.setattr(PartBuilder, "fit", None)
    monkeypatch.setattr(PartBuilder, "encode", None)
    assert cbir.Index.open(index.directory).search(tiny(2), method=method) == first
    index.add(paths)
    assert RANKERS[method].needs in store.state().models
    assert cbir.Index.open(index.directory).search(tiny(2), method=method) == first


@pytest.mark.parametrize("method", PLAIN)
def test_a_mirrored_image_is_found_without_the_canonical_handedness(method, build):
    index = build(
        [(seed, photo(seed)[:, :: 1 if seed % 2 else -1]) for seed in range(5)], canonical=False, max_side=320
    )
    assert [index.search(photo(seed), 1, method=method, verify=False)[0].id for seed in range(4)] == list("0123")


@pytest.mark.parametrize("method", ["minhash", "geometric-minhash"])
def test_sets_of_words_tell_apart_the_images_of_a_small_collection(method, build):
    index = build([(seed, photo(seed)) for seed in range(5)], max_side=320)
    for seed in range(5):
        first, *others = index.search(photo(seed)[20:, 30:], method=method, verify=False)
        assert first.id == str(seed)
        assert all(first.score > 1.5 * other.score for other in others)


VARIANTS = [
    *({"method": method, "neighbours": name} for name in NEIGHBOURS for method in ("vlad", "lbp")),
    *({"method": "colour-histogram", "distance": name} for name in ("l1", "l2.5", "linf", "chi-square", "kl", "emd")),
    *(
        {"method": method, "expansion": name}
        for name in ("discriminative", "multiple")
        for method in ("asmk", "tfidf", "fisher")
    ),
    *({"method": method, "assignment": name} for name in ("hard", "soft") for method in ("asmk", "hamming", "tfidf")),
    {"idf": "lp"},
    {"augment": True},
]


def label_of(options):
    return " ".join(map(str, options.values()))


@pytest.mark.parametrize("options", VARIANTS, ids=label_of)
def test_each_option_through_updates(options, tmp_path):
    index = cbir.Index.build(tmp_path / "index", [(seed, tiny(seed)) for seed in range(6)], max_side=128)
    assert best(index, tiny(2), **options) == "2"
    index.add([("new", tiny(7))])
    index.remove(["2"])
    hits, reopened = index.search(tiny(7), **options), cbir.Index.open(index.directory)
    assert (hits[0].id, best(index, tiny(2), **options)) == ("new", None)
    assert [(hit.id, hit.score) for hit in reopened.search(tiny(7)[:, ::-1], **options)] == [
        (hit.id, hit.score) for hit in hits
    ]


@pytest.mark.parametrize("options", [options for options in VARIANTS if "expansion" not in options], ids=label_of)
def test_each_option_ranks(options, library):
    index, paths = library
    for seed in (0, 11):
        assert_ranked_first(index, photo(seed), str(paths[seed]), **options)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"neighbours": "hnsw"}, "one vector for each image"),
        ({"method": "vlad", "idf": "lp"}, "weighs the words"),
        ({"method": "fisher", "distance": "kl"}, "between histograms"),
        ({"method": "hog", "distance": "emd"}, "distance between bins"),
        ({"method": "lsh", "neighbours": "hnsw"}, "use vlad"),
        ({"method": "minhash", "expansion": "discriminative"}, "linear in the query"),
        ({"expansion": "multiple", "verify": False}, "needs verified hits"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(options, reason, library):
    with pytest.raises(cbir.InputError, match=reason):
        library[0].search(tiny(0), **options)


def test_augmentation_finds_an_image_through_its_neighbour(tmp_path):
    wide = photo(20, 640, 400)
    index = cbir.Index.build(
        tmp_path / "index", [("right", wide[:, 300:]), *((seed, photo(seed)) for seed in range(6))]
    )
    index.search(wide, augment=True)
    index.add([("whole", wide)])
    plain, augmented = (
        {hit.id: hit.score for hit in index.search(wide[:, :290], verify=False, augment=on)} for on in (False, True)
    )
    assert list(augmented)[:2] == ["whole", "right"]
    assert augmented["right"] > 1.3 * plain["right"]
