"""`--rebuild`, and keeping a vocabulary fit without stored descriptors."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import cbir
from benchmarks.generators.synthetic import text_page
from cbir.engine.segments import maintenance as maintenance
from cbir.engine.updating import ingest
from cbir.options import BuildOptions
from cbir.ranking import inverted_file
from cbir.vocabulary.parameters import VocabularyParameters
from tests.helpers import album, best, entries_of, on_disk, photo, tiny


def keys(index):
    return {(entry.id, entry.page): entry.key for entry in entries_of(index)}


def interrupted_at(count):
    def progress(stage, done, total):
        if (stage, done) == ("Extracting", count):
            raise KeyboardInterrupt

    return progress


def test_an_index_of_format_1_gets_todays_defaults_and_keeps_what_is_the_users(tmp_path, run):
    folder = shutil.copytree(Path(__file__).parents[1] / "store/format-1", tmp_path / "old")
    index, photos = cbir.Index.open(folder / "index"), folder / "photos"
    status, _, notices = run("index", "-i", index.directory, "--rebuild")
    assert (status, "such as an entry" in notices, index.options.max_side) == (1, True, 128)  # it has no preview
    index.add([("an entry", tiny(7))])
    index.words.learn({"0.png": "tiger", "an entry": "grass"}, segmenter="grid")
    before = keys(index)
    assert run("index", "-i", index.directory, "--rebuild")[0] == 0
    assert (index.options, keys(index), cbir.check(index.directory).damage) == (BuildOptions(), before, [])
    expected = [
        *(str(photos / f"{seed}.png") for seed in range(4)),
        None,
        *[str(photos / "pages.tif")] * 2,
        "an entry",
        None,
    ]
    assert [best(cbir.Index.build(index.directory), tiny(seed)) for seed in range(9)] == expected
    assert [index.words.search(word)[0].id for word in ("tiger", "grass")] == [str(photos / "0.png"), "an entry"]
    assert not (index.directory / "rebuild").exists()


def test_it_resumes_answers_meanwhile_and_equals_a_fresh_build(build, tmp_path, extractions, monkeypatch):
    monkeypatch.setattr(ingest, "BATCH", 2)
    paths = album(tmp_path / "photos", range(7))
    index = build([tmp_path / "photos"], max_side=96)
    with pytest.raises(KeyboardInterrupt):
        build(rebuild=True, progress=interrupted_at(4), workers=1)
    assert (index.options.max_side, best(index, tiny(6))) == (96, str(paths[6]))
    extractions.clear()
    paths.pop(0).unlink()
    build(rebuild=True)
    assert len(extractions) == 3
    assert index.search(tiny(3)[9:]) == cbir.Index.build(tmp_path / "fresh", paths, max_side=128).search(tiny(3)[9:])


def test_what_is_removed_during_a_pause_leaves_the_unfinished_rebuild_too(build, monkeypatch):
    monkeypatch.setattr(ingest, "BATCH", 2)
    index = build([(seed, tiny(seed)) for seed in range(3)])
    with pytest.raises(KeyboardInterrupt):
        build(rebuild=True, progress=interrupted_at(2), workers=1)
    index.remove(["0", "1"])
    assert on_disk(index.directory).count(b"JFIF") == 1
    assert [best(build(rebuild=True), tiny(seed)) for seed in range(3)] == [None, None, "2"]


def test_entries_without_a_file_go_through_retraining_and_every_method(build):
    before = build([(seed, tiny(seed)) for seed in range(6)]).info().words
    index = build([(seed, tiny(seed)) for seed in range(6, 30)])
    assert index.info().words > before
    assert [best(index, tiny(2), method=method) for method in ("asmk", "vlad")] == ["2", "2"]


def page(seed):
    return text_page(np.random.default_rng(seed), 400, 300, 24)


@pytest.mark.parametrize(("later", "retrained"), [(photo, False), (page, True)])
def test_a_full_vocabulary_is_trained_again_only_for_another_kind_of_picture(build, monkeypatch, later, retrained):
    monkeypatch.setattr(maintenance, "RETRAINING", maintenance.RetrainingParameters(max_images=30))
    index = build([(seed, photo(seed)) for seed in range(30)], max_side=400)
    before = index.store.state().models["words"]
    index.add([(seed, later(seed)) for seed in range(30, 60)])
    assert (index.store.state().models["words"] != before) == retrained


def test_a_long_update_draws_its_first_images_from_all_of_them():
    order = ingest.sample_first(list(range(50_000)))
    assert sorted(order) == list(range(50_000))
    assert np.histogram(order[:3000], 5, (0, 50_000))[0].min() > 500


def test_a_long_update_trains_once_although_some_words_end_up_empty(build, tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "BATCH", 4)
    monkeypatch.setattr(inverted_file.WordEncoder, "parameters", VocabularyParameters(max_pairs=16))
    monkeypatch.setattr(maintenance, "RETRAINING", maintenance.RetrainingParameters(min_features_midway=16 * 100))
    train, stages = inverted_file.train_codebook, []
    monkeypatch.setattr(inverted_file, "train_codebook", lambda sample, pairs, *more: train(sample, pairs - 1, *more))
    index = build(album(tmp_path / "photos", range(80)), progress=lambda *step: stages.append(step))
    assert (stages.count(("Training", 0, 1)), index.info().words) == (1, 30)


@pytest.mark.parametrize(("then", "pictures"), [({}, 2), ({"exclude": "1.png"}, 0), ({"thumbnails": False}, 0)])
def test_an_unfinished_rebuild_is_counted_and_keeps_no_picture_that_has_left(
    build, tmp_path, monkeypatch, then, pictures
):
    monkeypatch.setattr(ingest, "BATCH", 2)
    paths = album(tmp_path / "photos", range(3))
    index = build([tmp_path / "photos"])
    thumbnails = list(entries_of(index).values())
    with pytest.raises(KeyboardInterrupt):
        build(rebuild=True, progress=interrupted_at(2), workers=1)
    assert index.info().bytes == len(on_disk(index.directory))
    paths[0].unlink()
    build(**then)
    assert [on_disk(index.directory).count(jpeg) for jpeg in thumbnails[:2]] == [0, pictures]
