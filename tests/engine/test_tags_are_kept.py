"""Given tags are the user's own data."""

import shutil
from pathlib import Path

import pytest
from PIL.PngImagePlugin import PngInfo

import cbir
from tests.helpers import album, on_disk, save, tiny


@pytest.fixture
def photos(build, tmp_path):
    album(tmp_path / "photos", range(3))
    with build([tmp_path / "photos"]) as index:
        index.words.learn({"0.png": "tiger", "1.png": "grass"}, segmenter="grid")
    return tmp_path / "photos"


def tagged(index, keyword):
    return [hit.path for hit in index.words.search(keyword) if hit.score == 1]


def rate(path):
    (about := PngInfo()).add_text("Rating", "5")
    return save(path, tiny(0), pnginfo=about)


@pytest.mark.parametrize("victim", ["parts/tagger-model-*", "parts/features-*", "catalogue.sqlite"])
def test_through_repair(photos, tmp_path, victim):
    next((tmp_path / "index").glob(victim)).unlink()
    assert cbir.check(tmp_path / "index", repair=True).ok
    assert tagged(cbir.Index.open(tmp_path / "index"), "tiger") == [photos / "0.png"]


def test_through_an_edit_of_the_metadata(photos, build):
    rate(photos / "0.png")
    assert tagged(build(), "tiger") == [photos / "0.png"]


def test_through_an_edit_that_leaves_a_backup(photos, build):
    (photos / "0.png").rename(photos / "0.png_original")
    rate(photos / "0.png")
    assert tagged(build(), "tiger") == [photos / "0.png"]


def test_through_an_edit_and_a_move_of_the_folder_at_once(photos, build, tmp_path):
    photos.rename(tmp_path / "moved")
    rate(tmp_path / "moved/0.png")
    index = build([tmp_path / "moved"])
    assert (tagged(index, "tiger"), len(index)) == ([tmp_path / "moved/0.png"], 3)


def test_through_a_moment_when_the_file_cannot_be_read(photos, build):
    (photos / "0.png").write_bytes(b"")
    build()
    rate(photos / "0.png")
    assert tagged(build(), "tiger") == [photos / "0.png"]


def test_when_the_tagged_one_of_two_identical_files_is_deleted(photos, build):
    shutil.copy(photos / "0.png", photos / "copy.png")
    build()
    (photos / "0.png").unlink()
    assert tagged(build(), "tiger") == [photos / "copy.png"]


def test_those_of_format_2_outlive_their_model_and_leave_with_their_image(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "store/format-2", tmp_path / "old")
    index = cbir.Index.build(folder / "lean", thumbnails=False)  # so that its only JPEG is the preview
    before = {keyword: tagged(index, keyword) for keyword in index.words.known}
    index.close()
    next(index.directory.glob("parts/tagger-model-*")).unlink()
    assert cbir.check(index.directory, repair=True).ok
    assert {keyword: tagged(index, keyword) for keyword in index.words.known} == before
    assert b"\xff\xd8\xff\xe0" in on_disk(index.directory)
    index.remove(["an entry", *before["new york"]])
    assert (b"\xff\xd8\xff\xe0" in on_disk(index.directory), b"new york" in on_disk(index.directory)) == (False, False)
