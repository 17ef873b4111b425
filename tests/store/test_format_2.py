"""Indexes in format version 2, kept as they were written. Every later version must open them; never make them again.

Each holds the files `tiny(0)` to `tiny(2)` of tests.helpers. `lean` has no descriptors, but has `tiny(3)` as an entry,
keywords and derived parts. `learned` has ellipses and a learned descriptor, and `projected` has PCA-SIFT.
"""

import shutil
from pathlib import Path

import pytest

import cbir
from tests.helpers import best, save, tiny


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-2", tmp_path / "format-2")


@pytest.mark.parametrize("name", ["lean", "learned", "projected"])
def test_it_opens_whole_and_can_be_updated(name, folder):
    index = cbir.Index.open(folder / name)
    assert (cbir.check(folder / name).damage, index.info().format_version) == ([], 2)
    for seed in range(3):
        assert best(index, tiny(seed)[:, ::-1]) == str(folder / f"photos/{seed}.png")
    added = save(folder / "photos/new.png", tiny(9))
    report = cbir.Index.build(folder / name).last_update
    assert (report.added, report.changed, best(index, added)) == (1, 0, str(added))


def test_it_keeps_its_keywords_previews_and_derived_parts(folder):
    index = cbir.Index.open(folder / "lean")
    assert index.words.known == ["blue", "new york", "red"]
    assert index.words.search("new york")[0].path == folder / "photos/0.png"
    for options in ({"method": "hamming"}, {"method": "lbp", "neighbours": "hnsw"}, {"augment": True}):
        assert best(index, folder / "entry.png", **options) == "an entry"
    assert [hit.id for hit in index.search(folder / "entry.png", copies=True)] == ["an entry"]
