"""Models are read as transformers reads them, whatever runs them."""

import json
import logging
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import cbir
from cbir.features import embedding
from cbir.features.networks.files import ModelFiles
from cbir.features.networks.onnx_runtime import OnnxRunner
from cbir.ranking.vectors import unit
from tests.helpers import photo

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.3}


def in_torch(folder, device="cpu", pooling="own"):
    from cbir.features.networks.vision import TorchRunner, Vision

    run = TorchRunner(Vision(files := ModelFiles(str(folder)), files.normalisation(), pooling), device)
    return lambda pixels: run(pixels)[0]


def saved(model, folder, **processor):
    model.eval().save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return model


def test_swin_is_read_by_its_pooled_output_and_its_processor(tmp_path):
    torch.manual_seed(0)
    settings = transformers.SwinConfig(image_size=64, embed_dim=16, depths=[1, 1], num_heads=[2, 2], window_size=4)
    model = saved(transformers.SwinModel(settings), tmp_path, size=64, image_mean=[0.2] * 3, image_std=[0.4] * 3)
    pixels = embedding.model_input(photo(0), (64, 64))
    with torch.no_grad():
        output = model(torch.from_numpy((pixels / 255 - 0.2) / 0.4).float().permute(2, 0, 1)[None])
    record = embedding.record_of(tmp_path)
    found = embedding.embedder_of(record).embed(photo(0)).vector
    assert record["size"] == [64, 64]
    assert found @ unit(output.pooler_output[0].numpy()) > 0.99 > found @ unit(output.last_hidden_state[0, 0].numpy())


def test_a_384_pixel_classifier_gives_its_class_token_and_no_untrained_pooler(tmp_path):
    settings = transformers.ViTConfig(image_size=384, patch_size=96, intermediate_size=32, **SMALL)
    size = {"height": 384, "width": 384}
    model = saved(transformers.ViTForImageClassification(settings), tmp_path, size=size, do_normalize=False)
    pixels = embedding.model_input(photo(0), ModelFiles(str(tmp_path)).size)
    with torch.no_grad():
        tokens = model.vit(torch.from_numpy(pixels / 255).float().permute(2, 0, 1)[None]).last_hidden_state
    assert np.allclose(in_torch(tmp_path)(pixels), tokens[0, 0], atol=1e-4)


def test_weights_that_are_another_models_are_refused(tmp_path):
    saved(transformers.Dinov2Model(transformers.Dinov2Config(patch_size=56, **SMALL)), tmp_path)
    transformers.Dinov2Config(patch_size=56, **SMALL | {"num_hidden_layers": 2}).save_pretrained(tmp_path)
    with pytest.raises(cbir.ModelError, match="its weights lack"):
        embedding.record_of(tmp_path)


def test_every_precision_gives_the_same_vectors(small_model):
    """So an index from a GPU serves a processor. Half precision is run on the processor here."""
    inputs = [embedding.model_input(photo(seed), (224, 224)) for seed in range(6)]
    exact, half = in_torch(small_model), in_torch(small_model, "cpu:0")
    expected = unit(np.array(list(map(exact, inputs))))
    with ThreadPoolExecutor(6) as pool:  # in batches
        halved = unit(np.array(list(pool.map(half, inputs))))
    converted = np.array([embedding.embedder_of(embedding.record_of(small_model)).embed(rgb).vector for rgb in inputs])
    assert not np.array_equal(halved, expected)
    for found in (halved, converted):
        assert (found @ expected.T).argmax(axis=1).tolist() == list(range(6))
        assert (found * expected).sum(axis=1).min() > 0.95


def test_a_model_that_cannot_be_converted_runs_in_torch(small_model, monkeypatch, caplog):
    monkeypatch.setattr(torch.onnx, "export", lambda *_, **__: 1 / 0)
    found = embedding.ModelEmbedder(ModelFiles(str(small_model)), (112, 112), "own").embed(photo(0)).vector
    assert np.allclose(found, unit(in_torch(small_model)(embedding.model_input(photo(0), (112, 112)))), atol=1e-5)
    assert "runs in float32" in caplog.text


def test_a_damaged_conversion_is_made_again(small_model, monkeypatch, tmp_path):
    expected = embedding.embedder_of(embedding.record_of(small_model)).embed(photo(0)).vector
    monkeypatch.setenv("CBIR_MODELS", str(tmp_path))
    (embedder := embedding.ModelEmbedder(ModelFiles(str(small_model)), (224, 224), "own"))._cache_path.write_bytes(
        b"cut"
    )
    assert np.allclose(embedder.embed(photo(0), alone=True).vector, expected, atol=1e-5)


def test_a_search_needs_no_torch_once_the_model_is_converted(build, small_model):
    index = build([("a", photo(0))], semantic=small_model)
    search = "cbir.Index.open(sys.argv[1]).search(numpy.eye(99), method='embedding', verify=False)"
    code = f"import cbir, numpy, sys; {search}; print('onnxruntime' in sys.modules, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, index.directory], text=True).split() == [
        "True",
        "False",
    ]


def test_the_size_is_said_before_a_download(small_model, monkeypatch, caplog):
    def download(name, **options):
        assert "about to download some/model, of 1,500 MB" in caplog.text
        return small_model

    listed = SimpleNamespace(siblings=[SimpleNamespace(rfilename=name) for name in ("model.safetensors", "other.bin")])
    monkeypatch.setattr("huggingface_hub.model_info", lambda *_, **__: listed)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda url: SimpleNamespace(size=1_500_000_000))
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with caplog.at_level(logging.WARNING):
        assert ModelFiles("some/model").folder == small_model


@pytest.fixture
def siglip(text_model, tmp_path):
    return shutil.copytree(text_model[1], tmp_path / "siglip")


def test_settings_nested_in_a_processors_file_are_read(siglip):
    (siglip / "preprocessor_config.json").unlink()
    assert ModelFiles(str(siglip)).normalisation()[:2] == ((127.5,) * 3,) * 2  # SigLIP's own, where nothing is stated
    nested = {"image_processor": {"image_mean": [0.2] * 3, "image_std": [0.4] * 3, "size": {"height": 32, "width": 48}}}
    (siglip / "processor_config.json").write_text(json.dumps(nested))
    files = ModelFiles(str(siglip))
    assert (files.size, files.normalisation()[:2]) == ((48, 32), ((51,) * 3, (102,) * 3))


def test_an_older_index_keeps_the_levels_of_its_vectors_and_says_that_they_are_wrong(siglip, caplog):
    (siglip / "preprocessor_config.json").unlink()
    record = {"model": str(siglip), "revision": ModelFiles(str(siglip)).revision, "size": [64, 64], "pooling": "own"}
    assert embedding.embedder_of(record)._normalisation.mean == pytest.approx((123.675, 116.28, 103.53))
    assert "--rebuild" in caplog.text


@pytest.mark.parametrize(
    ("tokenizer", "cause"), [("GemmaTokenizer", "no vocabulary"), ("SiglipTokenizer", "cannot load|extra")]
)
def test_a_model_that_cannot_read_text_is_refused_before_the_build(siglip, build, extractions, tokenizer, cause):
    (siglip / "tokenizer.json").unlink()
    (siglip / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": tokenizer}))
    with pytest.raises(cbir.ModelError, match=cause):
        build([("a", photo(0))], text=siglip)
    assert not extractions


def test_the_first_siglips_tokenizer_works_with_the_semantic_extra(siglip):
    import sentencepiece

    from cbir.features.networks.text import TextModel

    with open(siglip / "spiece.model", "wb") as file:
        options = {"model_type": "word", "vocab_size": 5, "bos_id": -1, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(["a red dog"]), model_writer=file, **options)
    (siglip / "tokenizer.json").unlink()
    (siglip / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "SiglipTokenizer"}))
    weights = TextModel(ModelFiles(str(siglip))).weights
    assert np.array_equal(weights("A dog!"), weights("a dog"))
    assert not np.allclose(weights("a dog"), weights("a red dog"))


def test_a_cached_sharded_model_needs_no_network_unless_a_shard_is_missing(text_model, tmp_path, monkeypatch):
    snapshot = tmp_path / "models--some--model" / "snapshots" / ("a" * 40)
    shutil.copytree(text_model[1], snapshot, ignore=shutil.ignore_patterns("*.safetensors"))
    text_model[0].save_pretrained(snapshot, max_shard_size="50KB")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.model_info", Mock(side_effect=OSError("offline")))
    assert ModelFiles("some/model", snapshot.name).read("vision")
    sorted(snapshot.glob("*.safetensors"))[1].unlink()
    with pytest.raises(cbir.ModelError, match="offline"):
        ModelFiles("some/model", snapshot.name)


def test_telemetry_is_off_before_onnx_runtime_is_first_imported(monkeypatch):
    from cbir.features.networks.onnx_export import to_quantised_onnx

    def find_spec(name, *_):
        if name == "onnxruntime":
            raise ImportError(f"ORT_DISABLE_TELEMETRY is {os.environ.get('ORT_DISABLE_TELEMETRY')}")

    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    for name in ("onnxruntime", "onnxruntime.quantization"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setattr(sys, "meta_path", [SimpleNamespace(find_spec=find_spec), *sys.meta_path])
    for use in (lambda: to_quantised_onnx(None, []), lambda: OnnxRunner(b"", 1)):
        with pytest.raises(ImportError, match="ORT_DISABLE_TELEMETRY is 1"):
            use()
