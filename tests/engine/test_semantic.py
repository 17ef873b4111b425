import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import sqrtm

import cbir
from cbir.features import embedding
from cbir.features.embedding import Embedding
from cbir.features.networks import files
from cbir.options import SearchOptions
from cbir.ranking import embeddings
from cbir.ranking.parameters import RANKING
from cbir.ranking.vectors import QueryVectors, unit
from cbir.store import Store
from tests.helpers import album, best, tiny


def forget_models():
    embedding.files_of.cache_clear()
    embedding._embedder.cache_clear()


def by_embedding(index, seed):
    """The hit whose embedding is the query's own."""
    hits = index.search(tiny(seed), k=1, method="embedding", verify=False, mirror=False)
    return hits[0].id if hits and hits[0].score == pytest.approx(1, abs=1e-5) else None


def test_embeddings_join_an_existing_index_without_sift(build, tmp_path, small_model, extractions, caplog):
    paths = album(tmp_path / "photos", range(3))
    index = build([tmp_path / "photos", ("entry", tiny(3))])
    plain = index.search(tiny(0))
    with pytest.raises(cbir.InputError, match="cbir index --semantic"):
        index.search(tiny(0), method="embedding")
    extractions.clear()
    build(semantic=small_model)
    assert (extractions, "1 image(s) have no embedding" in caplog.text) == ([], True)
    assert (index.info().model, len(index.info().model_revision)) == (str(small_model), 64)
    assert [by_embedding(index, seed) for seed in range(4)] == [*map(str, paths), None]
    assert index.search(tiny(0), semantic=False) == plain != index.search(tiny(0))
    index.add([("entry", tiny(3)), ("new", tiny(4))])
    assert (by_embedding(index, 3), by_embedding(index, 4)) == ("entry", "new")


def test_photos_out_of_reach_are_embedded_when_they_are_back(build, tmp_path, small_model):
    [path] = album(tmp_path / "photos", [0])
    build([tmp_path / "photos"])
    path.parent.rename(tmp_path / "away")
    index = build(semantic=small_model)
    assert (best(index, tiny(0)), by_embedding(index, 0)) == (str(path), None)
    (tmp_path / "away").rename(path.parent)
    build()
    assert by_embedding(index, 0) == str(path)


def test_fused_search_keeps_mirrors_regions_and_blank_queries(build, small_model):
    index = build([*((seed, tiny(seed)) for seed in range(6)), ("blank", np.full((50, 50), 77))], semantic=small_model)
    plain, mirrored = index.search(tiny(2)[9:]), index.search(tiny(2)[9:, ::-1])
    assert [(hit.id, hit.score) for hit in plain] == [(hit.id, hit.score) for hit in mirrored]
    assert index.search(tiny(2), region=(60, 30, 60, 50))[0].id == "2"
    assert index.search(np.full((30, 30), 77))[0].id == "blank"


@pytest.mark.parametrize("pattern", ["embeddings-model-*", "embeddings-[0-9a-f]*"])
def test_lost_embeddings_are_repaired(build, tmp_path, small_model, pattern):
    [path] = album(tmp_path / "photos", [0])
    index = build([path], semantic=small_model)
    next((index.directory / "parts").glob(pattern)).unlink()
    assert cbir.check(index.directory, repair=True).ok
    assert by_embedding(index, 0) == str(path)


def test_another_or_a_changed_model_is_refused(build, tmp_path, small_model):
    own = shutil.copytree(small_model, tmp_path / "model")
    index = build([("a", tiny(0))], semantic=own)
    with pytest.raises(cbir.InputError, match="uses the model"):
        build(semantic=small_model)
    weights = own / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    forget_models()
    with pytest.raises(cbir.ModelError, match="has changed"):
        index.search(tiny(0))


def test_without_the_extra_nothing_is_created_and_an_index_still_serves(build, tmp_path, small_model, monkeypatch):
    index = build([(seed, tiny(seed)) for seed in range(3)], semantic=small_model)
    monkeypatch.setattr(files, "is_installed", lambda: False)
    forget_models()
    for attempt in (
        lambda: cbir.Index.build(tmp_path / "new", [("a", tiny(0))], semantic=True),
        lambda: index.search(tiny(0)),
        lambda: index.add([("a", tiny(5))]),
    ):
        with pytest.raises(cbir.ModelError, match=r"\[semantic\]"):
            attempt()
    assert not Store(tmp_path / "new").exists()
    assert (index.remove(["1"]), best(index, tiny(0), semantic=False)) == (1, "0")


def test_a_folder_without_a_model_is_named(build, tmp_path, small_model):
    with pytest.raises(cbir.ModelError, match="cannot load the model"):
        build([("a", tiny(0))], semantic=tmp_path)


def test_a_large_segment_is_searched_by_graph_and_still_scores_local_candidates(tune_ranking):
    tune_ranking(min_graph_images=100, neighbours_per_segment=50)
    vectors = np.abs(np.random.default_rng(0).normal(size=(1000, 16))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    parts, alive = [embeddings.embedding_part("embeddings", list(map(Embedding, vectors)))], [np.ones(1000, bool)]
    source = SimpleNamespace(encoder=lambda name: None, parts=lambda name: parts, alive=alive, starts=[0, 1000])
    ranker = embeddings.EmbeddingRanker(source, SearchOptions(method="embedding"))
    exact = vectors @ vectors[7]
    scores = ranker.scan(QueryVectors(vectors[[7, 7]], alive[0]), 0, also=np.array([exact.argmin()]))[:, 0]
    wanted = [*np.argsort(exact)[-10:], exact.argmin()]
    assert np.allclose(scores[wanted], exact[wanted], atol=1e-6)
    assert np.count_nonzero(scores) <= 51


def test_an_index_of_format_2_goes_on_reading_its_model_as_it_did(build, tmp_path, monkeypatch):
    """It recorded only these three, and took the first token at 224 pixels, whatever the model."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    settings = transformers.SwinConfig(image_size=112, patch_size=16, embed_dim=16, depths=[1], num_heads=[2])
    (model := transformers.SwinModel(settings).eval().requires_grad_(False)).save_pretrained(
        folder := tmp_path / "swin"
    )
    old = {"model": str(folder), "revision": files.ModelFiles(str(folder)).revision, "dimension": 16}
    with monkeypatch.context() as patch:
        patch.setattr("cbir.engine.updating.settings.record_of", lambda *_, **__: old)
        build([], semantic=folder, canonical=False)
    index = build(album(tmp_path / "photos", [0]), semantic=folder)

    def likeness(size, pool):
        levels = (embedding.model_input(tiny(0), (size, size)) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        expected = pool(model(torch.from_numpy(levels).float().permute(2, 0, 1)[None]))[0].numpy()
        [stored] = index.with_parts(lambda parts: parts.parts("embeddings")[0]["vectors"])
        return stored @ expected / np.linalg.norm(expected)

    assert likeness(224, lambda output: output.last_hidden_state[:, 0]) > 0.99
    build(rebuild=True, canonical=False)
    assert likeness(112, lambda output: output.pooler_output) > 0.99


def test_whitening_equals_the_formula_and_keeps_to_the_mask():
    random = np.random.default_rng(0)
    for count, width in ((40, 8), (8, 40)):
        vectors = unit(random.normal(size=(count, width)) + 1).astype(np.float32)
        parts, alive = (
            [{"vectors": vectors[:5]}, {"vectors": vectors[5:]}],
            [np.ones(5, bool), np.ones(count - 5, bool)],
        )
        source = SimpleNamespace(
            encoder=lambda name: None, parts=lambda _, p=parts: p, alive=alive, starts=np.array([0, 5, count])
        )
        query = SimpleNamespace(embedding=vectors[0], allowed=np.repeat(np.arange(count)[:, None] != 3, 2, axis=1))
        found = embeddings.EmbeddingRanker(source, SearchOptions()).likeness(query, [], np.empty(0, int))
        moments = vectors.T @ vectors / (count + RANKING.whitening_prior_images) / RANKING.whitening_energy_share
        whitened = unit(vectors @ np.linalg.inv(sqrtm(np.eye(width) + moments)))
        expected = np.maximum(whitened @ whitened[0], 0) * (vectors @ vectors[0] > 0) * (np.arange(count) != 3)
        assert found == pytest.approx(expected, abs=1e-5)
