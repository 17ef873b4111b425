"""An index in format version 1, kept as it was written. Every later version must open it; never make it again.

It holds `tiny(0)` to `tiny(8)` of tests.helpers: files 0 to 4, of which 4 was removed; 5 and 6 as pages of a
TIFF; 7 as an entry; 8 excluded by a glob. One more file was skipped.
"""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import cbir
from tests.helpers import best, save, tiny


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "format-1")


def test_it_opens_whole(folder):
    index, photos = cbir.Index.open(folder / "index"), folder / "photos"
    info = index.info()
    assert cbir.check(folder / "index").damage == []
    assert (len(index), info.folders, info.exclude, info.options.max_side) == (7, [photos], ["draft*"], 128)
    assert [item.path for item in index.skipped] == [photos / "broken.jpg"]
    for path in sorted(photos.glob("[0-3].png")):
        assert best(index, path) == best(index, path, method="lsh") == str(path)
    assert best(index, photos / "4.png") is None
    assert best(index, folder / "entry.png") == "an entry"
    with Image.open(photos / "pages.tif") as pages:
        pages.seek(1)
        assert index.search(pages)[0].page == 2


def test_it_can_be_updated_without_extracting_again(folder, extractions):
    added = save(folder / "photos/new.png", tiny(9))
    index = cbir.Index.build(folder / "index")
    assert (len(extractions), len(index), best(index, added)) == (1, 8, str(added))
