import json

import numpy as np
import pytest

import cbir
from cbir.engine.searching import text
from cbir.features.embedding import model_input, text_model_of
from tests.helpers import photo, save

torch = pytest.importorskip("torch")


def picture(seed):
    """They differ enough in colour for an untrained model to tell them apart."""
    return (photo(seed) * np.random.default_rng(seed).uniform(0.3, 1, 3)).astype(np.uint8)


@pytest.fixture(scope="module")
def index(tmp_path_factory, text_model, small_model):
    """It gains text after it is built, beside other embeddings, and then grows."""
    folder = tmp_path_factory.mktemp("text")
    paths = [save(folder / f"{seed}.png", picture(seed)) for seed in range(6)]
    entries = [(seed, path, {"odd": seed % 2}) for seed, path in enumerate(paths)]
    cbir.Index.build(folder / "index", entries[:4], max_side=200, semantic=small_model)
    (built := cbir.Index.build(folder / "index", text=text_model[1])).add(entries[4:])
    return built


@pytest.fixture
def log_odds(text_model, monkeypatch):
    """From transformers, for "a red dog". The bar for a fit is put in the widest gap between them."""
    pixels = torch.from_numpy(np.array([model_input(picture(seed), (64, 64)) for seed in range(6)]) / 127.5 - 1)
    words = torch.tensor([[2, 3, 4, 0, 0, 0, 0, 0]])
    found = text_model[0](input_ids=words, pixel_values=pixels.float().permute(0, 3, 1, 2)).logits_per_text[0].numpy()
    gap = np.diff(ordered := np.sort(found)).argmax()
    monkeypatch.setattr(text, "_FITTING_LOG_ODDS", bar := float(ordered[gap : gap + 2].mean()))
    return found - bar


def test_scores_are_the_models_own_and_likely_ends_the_list(index, log_odds):
    hits = sorted(index.search(text="A red DOG"), key=lambda hit: hit.id)
    assert [np.log(hit.score / (1 - hit.score)) for hit in hits] == pytest.approx(log_odds, abs=0.25)
    assert [hit.likely for hit in hits] == (log_odds > 0).tolist()
    ended = index.search(text="a red dog", k=None, likely_only=True)
    assert {int(hit.id) for hit in ended} == set(np.flatnonzero(log_odds > 0))


def test_text_goes_with_narrowing_and_with_an_image(index, log_odds):
    assert {hit.id for hit in index.search(text="a red dog", where={"odd": 1})} == {"1", "3", "5"}
    fit = {hit.id: hit.score for hit in index.search(text="a red dog")}
    alone, both = (
        {hit.id: hit.score for hit in index.search(picture(0), verify=False, text=said)} for said in (None, "a red dog")
    )
    assert both == pytest.approx({name: score * fit[name] for name, score in alone.items()})
    for seed in (log_odds.argmax(), log_odds.argmin()):
        [own] = index.search(picture(seed), text="a red dog", verified_only=True)
        assert (own.id, own.likely) == (str(seed), log_odds[seed] > 0)


def test_only_the_text_half_is_loaded_for_a_text(index):
    reader = text_model_of(index.store.state().embedders["text-embeddings"])
    assert not any("vision" in name or "patch" in name for name, _ in reader._model.named_parameters())


def test_the_command_and_http(index, log_odds, run):
    expected = [(hit.id, hit.likely) for hit in index.search(text="a red dog")]
    status, output, _ = run("search", "--text", "a red dog", "--json", "-i", index.directory)
    assert (status, [(hit["id"], hit["likely"]) for hit in map(json.loads, output.splitlines())]) == (0, expected)
    output = run("search", "--text", "a red dog", "--likely", "-i", index.directory)[1]
    assert output.startswith(f"a red dog: {sum(log_odds > 0)} likely hit")
    assert run("search", "-i", index.directory)[0] == 2
    from tests.web.test_api import client_of  # which skips without the web extra

    with client_of(index) as client:
        assert client.get("/api/info").json()["text"]
        hits = client.post("/api/search", data={"text": "a red dog"}).json()["hits"]
        assert [(hit["id"], hit["likely"]) for hit in hits] == expected
        assert client.post("/api/search", data={"k": 3}).status_code == 422


def test_what_makes_no_sense_is_refused(index, library, build, small_model):
    for attempt, cause in (
        (lambda: library[0].search(text="a dog"), "cbir index --text"),
        (lambda: index.search(), "an image to search for, a text, or both"),
        (lambda: index.search(text=" "), "must say what to look for"),
        (lambda: index.search(text="a dog", region=(0, 0, 9, 9)), "region needs an image"),
        (lambda: index.search(text="a dog", verified_only=True), "needs an image"),
        (lambda: build([], text=small_model), "takes a SigLIP model"),
    ):
        with pytest.raises(cbir.Error, match=cause):
            attempt()
