"""An index in format version 3, kept as it was written. Every later version must open it; never make it again.

It holds `tiny(0)` to `tiny(8)` of tests.helpers: two files, one that was removed, an entry, a dated photo, two
pages of a PDF and two shots of a video.
"""

import io
import shutil
from datetime import datetime
from pathlib import Path

import pytest
from PIL import Image

import cbir
from cbir.engine.segments.compaction import merge
from cbir.engine.showing.gallery import Gallery
from cbir.store import Writer
from tests.helpers import best, save, tiny


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-3", tmp_path / "format-3")


def test_it_opens_whole_without_its_photos(folder):
    shutil.rmtree(folder / "photos")
    index = cbir.Index.open(folder / "index")
    assert (cbir.check(folder / "index").damage, index.info().format_version, len(index)) == ([], 3, 8)
    hits = [index.search(tiny(seed)[:, ::-1], 1, verified_only=True)[0] for seed in (0, 3, 4, 6, 8)]
    assert [(Path(hit.id).name, hit.page, hit.metadata, hit.taken) for hit in hits] == [
        ("0.png", None, {"title": "Zürich"}, None),
        ("an entry", None, {"shelf": "b", "sizes": [1, 2]}, None),
        ("dated.jpg", None, {}, datetime(2019, 6, 30, 12)),
        ("box.pdf", 2, {}, None),
        ("film.mp4", None, {}, None),
    ]
    assert 2 <= hits[-1].seconds < 4
    assert (index.words.known, Path(index.words.search("new york")[0].id).name) == (
        ["blue", "new york", "red"],
        "0.png",
    )
    thumbnails = (Gallery(index).thumbnail(key) for name in index for key in index[name].keys)
    assert {Image.open(io.BytesIO(jpeg)).size for jpeg in thumbnails} == {(128, 96)}


def test_it_can_be_updated_and_what_was_removed_stays_out(folder):
    added = save(folder / "photos/new.png", tiny(9))
    index = cbir.Index.build(folder / "index")
    assert (index.last_update.added, index.last_update.changed, best(index, added)) == (1, 0, str(added))
    assert (best(index, tiny(2)), best(index, tiny(3), method="hamming")) == (None, "an entry")


def test_its_keypoints_keep_their_bits_when_merged_with_new_ones(folder):
    def keypoints():
        return index.with_parts(
            lambda parts: {table.keypoints(row).tobytes() for table in parts.tables for row in range(len(table))}
        )

    index = cbir.Index.open(folder / "index")
    before = keypoints()
    assert index.search(tiny(3), 1)[0].probability == 1  # recognised as the very same picture
    index.add([("new", tiny(9))])
    both = keypoints()
    with Writer.locked(index.store) as writer, writer.commit() as changes:
        merge(writer, changes, writer.state.segments, 1)
    assert index.info().segments == 1
    assert len(keypoints() & before) == 8
    assert both - before < keypoints()
    assert [best(index, tiny(seed)) for seed in (3, 9)] == ["an entry", "new"]
