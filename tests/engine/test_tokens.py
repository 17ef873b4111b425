"""Patch tokens. Matching is tested on planted codes, and their way through an index with an untrained model."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

import cbir
from cbir.engine.segments import embeddings as filling
from cbir.engine.snapshot.pictures import embedding_of
from cbir.features import Frame
from cbir.features.embedding import Embedding
from cbir.features.tokens import CODE_WORDS, QueryTokens, codes_of, flipped_grid, hyperplanes, mirror_map
from cbir.ranking import embeddings, tokens
from cbir.reranking import token_matching
from cbir.reranking.scorer import FUSION_MODELS
from cbir.store import Store
from tests.helpers import album, tiny

BITS = 64 * CODE_WORDS


def planted(images, query, sizes):
    """A query for the (patches, bits) projections `query`, among `images` in segments of these sizes."""
    starts = np.cumsum([0, *sizes])
    groups = np.split(np.arange(len(images)), starts[1:-1])
    parts = [
        embeddings.embedding_part("embeddings", [Embedding(np.ones(2), codes_of(images[at])) for at in group])
        for group in groups
    ]
    tables = [SimpleNamespace(arrays={"hashes": group}) for group in groups]
    source = SimpleNamespace(parts=lambda _: parts, starts=starts, tables=tables, alive=[g >= 0 for g in groups])
    return tokens.TokenQuery(QueryTokens(codes_of(query), np.ones(len(query))), tokens.TokenIndex(source))


def test_best_matches_are_those_of_a_product_of_signs():
    query, *images = np.sign(np.random.default_rng(0).normal(size=(4, 25, BITS)))
    similarities, partners = tokens.best_matches(codes_of(query), np.array(list(map(codes_of, images))))
    for image, found, own in zip(images, similarities, partners, strict=True):
        products = query @ image.T / BITS
        mutual = products.argmax(axis=0)[products.argmax(axis=1)] == np.arange(25)
        assert found == pytest.approx(products.max(axis=1))
        assert own.tolist() == np.where(mutual, products.argmax(axis=1), -1).tolist()


def test_a_small_object_is_found_through_a_few_cells_and_outlined():
    random = np.random.default_rng(0)
    images, thing = random.normal(size=(120, 16, 16, BITS)), random.normal(size=(4, 4, BITS))
    images[77, 2:6, 9:13] = thing
    enlarged = thing.repeat(4, axis=0).repeat(4, axis=1) + random.normal(0, 0.7, (16, 16, BITS))
    hand = planted(images.reshape(120, 256, BITS), enlarged.reshape(256, BITS), [50, 70])
    votes = hand.votes()
    assert votes[77] > 10 * np.delete(votes, 77).max()
    assert all(np.diff(part["cell_starts"]).max() < len(part["cell_tokens"]) / 20 for part in hand.index.parts)
    for flipped, left in ((0, 900), (1, 300)):
        outline = token_matching.outline_in(SimpleNamespace(tokens=[hand]), 77, Frame(64, 32, 1600, 800, flipped))
        assert outline.tolist() == [[left, 100], [left + 400, 100], [left + 400, 300], [left, 300]]


def test_the_same_tokens_in_another_layout_have_no_geometry():
    random = np.random.default_rng(0)
    images = random.normal(size=(20, 256, BITS))
    images[1], images[2] = np.roll(images[0], 32, axis=0), random.permutation(images[0])
    hand = planted(images, images[0], [20])
    found = token_matching._compared(hand, hand.index.tokens(np.arange(1, 4)))
    assert found["subject_tokens"][0] == pytest.approx(found["subject_tokens"][1])
    assert found["token_geometry"][0] > 2 * found["token_geometry"][1] > 4 * found["token_geometry"][2]


def test_hyperplanes_barely_change_with_the_arithmetic():
    random = np.random.default_rng(0)
    sample = random.normal(size=(2000, 2, 128))  # its variances nearly tie, so its principal components are unstable
    (_, exact), (_, rounded) = hyperplanes(sample), hyperplanes(sample + random.normal(0, 0.01, sample.shape))
    assert np.abs(exact - rounded).max() < 0.02 * np.abs(exact).max()


def test_the_mirror_map_learns_which_features_change_sign():
    random, signs = np.random.default_rng(0), np.array([1, 1, -1, 1, -1, 1])
    seen, unseen = random.normal(size=(50, 16, 6)), random.normal(size=(16, 6))
    matrix = mirror_map(seen, np.array([flipped_grid(each * signs) for each in seen]))
    assert np.sign(np.diag(matrix) - 0.5).tolist() == signs.tolist()
    assert np.abs(unseen @ matrix - unseen * signs).mean() < 0.6 * np.abs(unseen - unseen * signs).mean()
    assert flipped_grid(np.arange(4)).tolist() == [1, 0, 3, 2]


def test_the_fitted_models_use_only_evidence_that_every_search_has(build):
    index = build({"a": tiny(0), "b": tiny(1)}, semantic=lambda rgb: rgb.mean(axis=(0, 1)))
    for verify, method in product((True, False), ("asmk", "embedding")):
        assert 0 < index.search(tiny(0), verify=verify, method=method)[0].probability <= 1
    assert "token_geometry" in FUSION_MODELS["images"][0]["order"]
    assert index.with_parts(lambda parts: list(parts.parts("embeddings")[0])) == ["vectors"]


def stored_tokens(index):
    def read(parts):
        rows = [row for part in parts.parts("embeddings") for row in embeddings.embeddings_in(part)]
        return {entry.id: rows[at].tokens.tolist() for at, entry in parts.snapshot.entries().items()}

    return index.with_parts(read)


def test_tokens_go_through_merges_repair_and_rebuilds(build, tmp_path, small_model):
    paths = album(tmp_path / "photos", range(5))
    for count in range(1, 6):
        index = build(paths[:count], semantic=small_model, canonical=False)
    index.remove([paths[1]])
    record = (state := Store(index.directory).state()).embedder
    expected = {str(path): embedding_of(path, 0, "embeddings", record).tokens.tolist() for path in paths}
    del expected[str(paths[1])]
    assert len(state.segments) < 4
    assert stored_tokens(index) == expected
    next((index.directory / "parts").glob("embeddings-[0-9a-f]*")).unlink()
    assert cbir.check(index.directory, repair=True).ok
    assert stored_tokens(index) == stored_tokens(build(rebuild=True, canonical=False)) == expected


def test_an_index_without_tokens_gains_them_once(build, tmp_path, small_model, monkeypatch):
    entries = [*album(tmp_path / "photos", range(2)), ("entry", tiny(2))]
    with monkeypatch.context() as patch:
        patch.setattr(embeddings, "token_arrays", lambda *_: {})
        patch.setattr(filling, "has_tokens", lambda _: False)
        index = build(entries, semantic=small_model)
    assert not any(stored_tokens(index).values())
    assert index.search(tiny(2))[0].id == "entry"
    assert [len(each) for each in stored_tokens(build()).values()] == [16] * 3
    monkeypatch.setattr(filling, "embedding_of", lambda *_: pytest.fail("embedded again"))
    assert build().search(tiny(2))[0].id == "entry"


def test_an_outline_from_tokens_verifies_nothing_and_follows_a_mirror(build, small_model):
    index = build({f"{seed}": tiny(seed) for seed in range(5)}, semantic=small_model)
    plain = index.search(tiny(9), region=(8, 8, 80, 70))
    mirrored = index.search(tiny(9)[:, ::-1], region=(40, 8, 80, 70))
    assert len(plain) == 5
    for hit, other in zip(plain, mirrored, strict=True):
        assert (hit.verified, hit.transform, hit.outlines.shape) == (False, None, (1, 4, 2))
        assert (hit.id, hit.score, hit.outline.tolist()) == (other.id, other.score, other.outline.tolist())
    assert all(hit.outline is None for hit in index.search(tiny(9), region=(8, 8, 80, 70), semantic=False))


def test_a_cluster_stores_the_same_tokens(build, tmp_path, small_model):
    distributed = pytest.importorskip("distributed")
    paths = album(tmp_path / "photos", range(3))
    local, settings = build(paths, semantic=small_model), {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=1, set_as_default=False, **settings) as client:
        remote = cbir.Index.build(tmp_path / "remote", paths, client=client, max_side=128, semantic=small_model)
        assert remote.search(tiny(1)[9:], client=client) == local.search(tiny(1)[9:])
    assert stored_tokens(remote) == stored_tokens(local)
