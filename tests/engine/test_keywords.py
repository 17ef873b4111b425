import json
from itertools import permutations

import numpy as np
import pytest

import cbir
from tests.helpers import THINGS, landscape, photo, save


@pytest.fixture
def tagged(tmp_path):
    """Two photos of each two things, in two folders, with a file of their tags; and one photo without tags."""
    rows = []
    for seed, things in enumerate(2 * list(permutations(THINGS, 2))):
        save(tmp_path / f"photos/{seed % 2}/{seed}.png", landscape(*things, seed))
        rows.append(f"{seed % 2}/{seed}.png\t{', '.join(things)}\n")
    save(tmp_path / "photos/untagged.png", landscape("sky", "grass", 99))
    (tmp_path / "photos/train.tsv").write_text("".join(rows))
    return tmp_path / "photos"


def test_learn_predict_and_search_through_updates(tagged, build, tmp_path):
    index = build([tagged])
    with pytest.raises(cbir.InputError, match="cbir words learn"):
        index.words.search("sky")
    assert index.words.learn(tagged / "train.tsv", features=["colour"]) == cbir.WordsReport(24, 4, "translation", [])
    query = landscape("sand", "new york", 50)
    predicted = dict(index.words.predict(query, None))
    assert min(predicted["sand"], predicted["new york"]) > 2 * max(predicted["sky"], predicted["grass"])
    assert index.words.predict(query[:, ::-1], None) == index.words.predict(query, None)
    regions = index.words.regions(query)
    assert [regions.words[regions.labels[y, 60]][0][0] for y in (5, -5)] == ["sand", "new york"]

    hits = index.words.search("grass sky", 5)
    assert ([hit.score for hit in hits[:4]], hits[4].path) == ([1] * 4, tagged / "untagged.png")
    index.add([("later", query), *((seed, landscape("sky", "sand", seed)) for seed in range(100, 130))])  # it retrains
    assert cbir.Index.open(index.directory).words.search("new york sand", 5)[4].id == "later"
    index.remove([hits[0].path])
    reopened = cbir.Index.open(index.directory)
    without_it = reopened.words.predict(query, None)
    index.words.learn(tagged / "train.tsv", features=["colour"])
    assert reopened.words.predict(query, None) == without_it
    assert hits[0].id not in [hit.id for hit in reopened.words.search("grass sky", None)]


def test_words_narrow_an_image_search_and_join_the_fusion(build):
    index = build([(seed, photo(seed)) for seed in range(4)] + [("crop", photo(0)[30:])], max_side=200)
    index.words.learn({"0": ["cat"], "1": "cat", "2": "dog", "3": ["dog"], "crop": ["dog"]})
    assert index.search(photo(0), words="dog")[0].id == "crop"
    assert {hit.id for hit in index.search(photo(0), words=["cat"])} == {"0", "1"}
    fisher, fused = (
        {hit.id: hit.score for hit in index.search(photo(1), method=name, verify=False)}
        for name in ("fisher", "fusion")
    )
    gains = {name: score - fisher.get(name, 0) for name, score in fused.items()}
    assert gains["0"] > max(gains["2"], gains["3"]) + 0.3


def test_a_semantic_index_tags_by_its_embeddings(tagged, build, small_model):
    index = build([tagged], semantic=small_model)
    assert index.words.learn(tagged / "train.tsv").tagger == "semantic"
    assert {word for word, _ in index.words.predict(tagged / "0/0.png", 2)} == {"sky", "grass"}
    assert len(index.words.search("sky", None)) == 25
    assert index.words.learn(tagged / "train.tsv", semantic=False).tagger == "translation"


def test_the_commands(tagged, run, tmp_path):
    run("index", tagged, "--max-side", 64)
    (tags := tmp_path / "tags.csv").write_text(
        (tagged / "train.tsv").read_text().upper().replace("/", "\\") + "gone.jpg\tsea\n"
    )
    status, output, notices = run("words", "learn", tags, "--segmenter", "grid")
    assert (status, output) == (0, "Learned 4 words from 24 images (translation); 1 left out\n")
    assert "line 25: gone.jpg is not in the index" in notices
    assert "sky" in run("words", "predict", tagged / "untagged.png", "-k", 2, "--plot", tmp_path / "plot.png")[1]
    assert (tmp_path / "plot.png").stat().st_size
    assert [
        json.loads(line)["score"] for line in run("words", "search", "new", "york", "-k", 2, "--json")[1].splitlines()
    ] == [1, 1]
    assert "nearest known words are grass" in run("words", "search", "gras")[2]


def test_a_name_that_two_images_share_is_reported(build, tmp_path):
    index = build(
        [save(tmp_path / name, landscape("sky", "sand", at)) for at, name in enumerate(("a/1.png", "b/1.png", "2.png"))]
    )
    assert "could be any of 2 images" in index.words.learn({"1.png": "sky", "2.png": "sand"}).unmatched[0]


def test_the_evaluation_and_its_cache(tagged, run, tmp_path, monkeypatch):
    (tagged / "test.tsv").write_text("untagged.png\tsky grass\n")
    command = ["eval", "words", tagged, "--samplings", 2, "--cache", tmp_path / "cache"]
    output = run(*command, "--json", "--plot", tmp_path / "studies.png")[1]
    rows = {(row["study"], row["condition"]): row for row in map(json.loads, output.splitlines())}
    assert rows["standard", "translation"]["percent_correct"] == 100
    assert (
        np.mean(rows["features", "base + lab"]["novel"])
        > np.mean(rows["features", "word-frequency prior"]["novel"]) + 15
    )
    monkeypatch.setattr("cbir.evaluation.corel.describe_regions", None)
    assert "trained with change" in run(*command)[1]
