import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

import cbir
from cbir.cli import main
from cbir.features import Extractor
from cbir.ranking import Ranker
from cbir.ranking.vectors import VectorEncoder
from tests.helpers import photo, save

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_default_index(monkeypatch, tmp_path):
    monkeypatch.setenv("CBIR_INDEX", str(tmp_path / "default-index"))


@pytest.fixture(autouse=True, scope="session")
def own_converted_models(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CBIR_MODELS", str(tmp_path_factory.mktemp("converted")))
        yield


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("CBIR_DATA"):
        pytest.skip("CBIR_DATA does not name the evaluation data")
    return Path(os.environ["CBIR_DATA"]).resolve()


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """An index of `photo(0)` to `photo(11)`, which tests must not change, and their paths."""
    folder = tmp_path_factory.mktemp("library")
    paths = [save(folder / "photos" / f"{seed:02}.png", photo(seed)) for seed in range(12)]
    return cbir.Index.build(folder / "index", [folder / "photos"]), paths


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """The folder of an untrained model: enough to test the plumbing offline."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    settings = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, patch_size=56)
    settings.initializer_range = 0.5
    transformers.Dinov2Model(settings).save_pretrained(folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.fixture(scope="session")
def text_model(tmp_path_factory):
    """An untrained SigLIP model, and its folder."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    import tokenizers

    words = ["<pad>", "<unk>", "a", "red", "dog", "beach"]
    torch.manual_seed(0)
    half = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    ids = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0)
    settings = transformers.SiglipConfig(
        text_config=half | ids | {"vocab_size": len(words), "max_position_embeddings": 8},
        vision_config=half | {"image_size": 64, "patch_size": 16},
    )
    both = transformers.SiglipModel(settings).eval().requires_grad_(False)
    both.logit_scale.fill_(3.0), both.logit_bias.fill_(-6.0)
    both.save_pretrained(folder := tmp_path_factory.mktemp("siglip"))
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": 0.5, "image_std": 0.5}))
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, "<unk>"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, pad_token="<pad>").save_pretrained(folder)
    return both, folder


@pytest.fixture
def run(capsys):
    """Runs the command, and gives its exit status, output and notices."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, arguments)))
        return stopped.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def build(tmp_path):
    """Creates or updates one small-scale index."""
    return lambda paths=None, **options: cbir.Index.build(tmp_path / "index", paths, **{"max_side": 128, **options})


@pytest.fixture
def tune_ranking(monkeypatch):
    """Sets fields of the ranking parameters for one test."""

    def tune(**fields):
        for kind in (Ranker, VectorEncoder):
            monkeypatch.setattr(kind, "parameters", replace(kind.parameters, **fields))

    return tune


@pytest.fixture
def extractions(monkeypatch):
    """Grows by one for each picture that is extracted."""
    calls, extract = [], Extractor.extract
    monkeypatch.setattr(Extractor, "extract", lambda self, picture: calls.append(1) or extract(self, picture))
    return calls
