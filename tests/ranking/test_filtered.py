"""Under every method and index, filters comes before any cut."""

import numpy as np
import pytest

import cbir
from cbir.engine import RANKERS
from cbir.neighbours import NEIGHBOURS
from cbir.ranking.protocols import EMBEDDINGS
from tests.helpers import tiny

RARE = {"where": {"rare": True}}


def crowd():
    """Views of one picture. The rare ones are least like it, so that any cut before the mask loses them."""
    random = np.random.default_rng(0)
    for at in range(36):
        pixels = tiny(0).astype(float) + random.normal(0, 1, tiny(0).shape)
        if rare := at % 6 == 0:
            pixels[:, : 20 + at] = tiny(1 + at)[:, : 20 + at]
        yield f"{at}", pixels.clip(0, 255).astype(np.uint8), {"rare": rare}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    index = cbir.Index.build(tmp_path_factory.mktemp("plain"), crowd(), max_side=128, keep_descriptors=True)
    index.words.learn({"0": "thing", "1": ["thing", "other"]}, segmenter="grid")
    return index


@pytest.fixture(scope="module")
def semantic(tmp_path_factory, small_model):
    return cbir.Index.build(tmp_path_factory.mktemp("semantic"), crowd(), max_side=128, semantic=small_model)


def ranking(index, **options):
    return [(hit.id, pytest.approx(hit.score, 1e-5)) for hit in index.search(tiny(0), None, verify=False, **options)]


def only_rare(hits):
    kept = [(name, score.expected) for name, score in hits if int(name) % 6 == 0]
    assert kept
    return kept


@pytest.mark.parametrize("method", [name for name in RANKERS if name not in ("faiss", "lsh")])
def test_each_method_gives_its_full_ranking_filtered(request, method):
    index = request.getfixturevalue("semantic" if RANKERS[method].needs == EMBEDDINGS else "plain")
    assert ranking(index, method=method, **RARE) == only_rare(ranking(index, method=method))


@pytest.mark.parametrize(
    ("method", "neighbours"),
    [("faiss", None), ("lsh", None), ("hog", "hnsw"), *(("vlad", name) for name in NEIGHBOURS)],
)
def test_each_index_proposes_among_those_left(plain, tune_ranking, method, neighbours):
    tune_ranking(neighbours_per_segment=6)
    expected = only_rare(ranking(plain, method=method if neighbours else "vlad"))
    assert ranking(plain, method=method, neighbours=neighbours, **RARE) == expected
    if neighbours != "exact":  # the cut is real
        assert len(ranking(plain, method=method, neighbours=neighbours)) <= 12


def test_one_that_is_left_out_takes_no_place_among_the_proposed(plain, tune_ranking):
    tune_ranking(neighbours_per_segment=1)
    first, second = (name for name, _ in ranking(plain, method="vlad")[:2])
    assert ranking(plain, method="faiss", without=first)[0][0] == second


def test_the_earth_movers_shortlist_is_of_those_left(plain, tune_ranking):
    options = {"method": "colour-histogram", "distance": "emd"}
    tune_ranking(emd_shortlist=6)
    filtered = ranking(plain, **options, **RARE)
    tune_ranking(emd_shortlist=36)
    assert filtered == only_rare(ranking(plain, **options))


def test_both_channels_of_a_semantic_search(semantic, build, small_model, tune_ranking):
    expected = ranking(semantic, **RARE)  # the weights of the channels depend on what the filter leaves
    assert {name for name, _ in expected} == {name for name, _ in only_rare(ranking(semantic))}
    tune_ranking(neighbours_per_segment=1, fusion_candidates=6, min_graph_images=1)
    in_graph = build(crowd(), semantic=small_model)
    assert ranking(in_graph, **RARE) == only_rare(expected)


def test_augmented_images_keep_what_the_others_give_them(plain):
    expected = only_rare(ranking(plain, method="vlad", augment=True))
    assert ranking(plain, method="faiss", augment=True, **RARE) == expected


def test_the_shortlist_for_verification_is_of_those_left(plain):
    hits = plain.search(tiny(0), 3, **RARE)
    assert [(hit.metadata["rare"], hit.verified) for hit in hits] == [(True, True)] * 3
    assert not any(hit.metadata["rare"] for hit in plain.search(tiny(0), 3))
