"""An index in format version 4, kept as it was written. Every later version must open it; never make it again.

It was built from `tiny(0)` to `tiny(5)` of tests.helpers: files 0 and 3 are there, 1 is an orphan, 2 was removed and
deleted, 4 is an entry, and 5 is a member of a ZIP.
"""

import shutil
from pathlib import Path

import pytest

import cbir
from cbir.engine.showing.gallery import Gallery
from tests.helpers import best, save, tiny


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-4", tmp_path / "format-4")


def test_it_opens_whole(folder):
    index, photos = cbir.Index.open(folder / "index"), folder / "photos"
    assert (cbir.check(folder / "index").damage, index.info().format_version) == ([], 4)
    expected = [str(photos / "0.png"), None, None, str(photos / "3.png"), "an entry"]
    assert [best(index, tiny(seed)) for seed in range(5)] == expected
    assert (index[photos / "0.png"].metadata, index.words.known) == ({"title": "Zürich"}, ["red"])
    assert index.orphans == [cbir.Orphan(photos / "1.png", {"title": "away"}, ["blue"])]
    assert [(hit.id[-16:], hit.metadata) for hit in index.search(tiny(5), 1)] == [("book.zip/p/5.png", {"cls": 7})]


def test_an_update_follows_the_archive_that_moved_with_it(folder, extractions):
    index = cbir.Index.build(folder / "index")
    assert (extractions, index.info().sources) == ([], [str(folder / "book.zip")])
    assert Gallery(index).jpeg(index[f"{folder / 'book.zip'}/p/5.png"].keys[0], 64)


def test_its_perceptual_hashes_still_recognise_the_orphan_and_the_removed_file(folder):
    returned, removed = (save(folder / f"photos/edited-{seed}.jpg", tiny(seed)) for seed in (1, 2))
    index = cbir.Index.build(folder / "index")
    assert (index[returned].metadata, removed in index, index.orphans) == ({"title": "away"}, False, [])
