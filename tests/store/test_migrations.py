"""Older catalogues are read through their migrations in memory, and migrated on disk by the first write."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict, fields, replace
from pathlib import Path

import pytest

import cbir
from cbir.engine import ENCODERS
from cbir.engine.segments import compaction as compaction
from cbir.options import BuildOptions
from cbir.store import Store
from cbir.store.schema import FORMAT_VERSION
from tests.helpers import best, entries_of, on_disk, save, tiny

RELEASED = ["format-1/index", "format-2/lean", "format-2/learned", "format-2/projected", "format-3/index"]


@pytest.fixture
def copied(tmp_path):
    def copy(name):
        name = Path(name)
        return shutil.copytree(Path(__file__).parent / name.parent, tmp_path / name.parent) / name.name

    return copy


@pytest.mark.parametrize("name", RELEASED)
def test_reading_changes_no_catalogue_and_the_first_write_migrates_it(name, copied):
    index = cbir.Index.open(folder := copied(name))
    stored, state, hits = (folder / "catalogue.sqlite").read_bytes(), Store(folder).state(), index.search(tiny(1))
    assert cbir.check(folder).ok
    assert (folder / "catalogue.sqlite").read_bytes() == stored
    assert index.info().format_version < FORMAT_VERSION
    cbir.Index.build(folder)  # it has moved, so there is something to record
    assert (index.info().format_version, cbir.check(folder).damage) == (FORMAT_VERSION, [])
    # The update makes thumbnails, which a probability takes into account.
    before, after = ([replace(hit, probability=0) for hit in each] for each in (hits, index.search(tiny(1))))
    assert (Store(folder).state().options, after) == (state.options, before)


@pytest.mark.parametrize("name", RELEASED)
def test_no_option_is_left_to_a_default(name, copied):
    assert set(Store(copied(name)).state().options) == {field.name for field in fields(BuildOptions)}


@pytest.mark.parametrize("name", RELEASED)
def test_an_update_gives_its_files_thumbnails(name, copied):
    entries = entries_of(cbir.Index.build(copied(name)))
    assert {bool(jpeg) for entry, jpeg in entries.items() if entry.record.name is None} == {True}


def test_format_1_has_the_options_of_its_day(copied):
    options = asdict(cbir.Index.open(copied("format-1/index")).options)
    expected = {"keep_descriptors": True, "affine": False, "canonical": True, "colour_constancy": "none"}
    assert expected.items() <= options.items()


def test_the_parts_of_format_2_get_their_declarations_and_relations(copied):
    folder = copied("format-2/lean")
    models = Store(folder).state().models
    follows = {name: model.follows for name, model in models.items() if "-of-" in name}
    words, lbp = models["words"].file.name, models["lbp"].file.name
    assert follows == {"hamming-of-words": words, "match-graph-of-words": words, "hnsw-of-lbp": lbp}
    for name in models.keys() - follows.keys():
        assert models[name].declared == ENCODERS[name].declared
    before = sorted(folder.rglob("*"))
    for options in ({"method": "hamming"}, {"method": "lbp", "neighbours": "hnsw"}, {"augment": True}):
        assert best(cbir.Index.open(folder), tiny(3), **options) == "an entry"
    assert sorted(folder.rglob("*")) == before


def test_what_format_2_removed_leaves_the_disk_at_the_next_update(copied, monkeypatch):
    folder = copied("format-2/lean")
    with closing(sqlite3.connect(folder / "catalogue.sqlite")) as db, db:  # as its `remove` did
        db.execute("DELETE FROM images WHERE file IN (SELECT id FROM files WHERE path = ?)", [b"0.png"])
        db.execute("UPDATE files SET removed = 1 WHERE path = ?", [b"0.png"])
    assert b"new york" in on_disk(folder)
    monkeypatch.setattr(compaction, "COMPACTION", compaction.CompactionParameters(max_deleted_share=1))  # as if large
    index = cbir.Index.build(folder)
    assert (b"new york" in on_disk(folder), index.info().tombstones, "blue" in index.words.known) == (False, 0, True)


def test_a_file_of_format_3_is_recognised_by_its_thumbnail(copied):
    index = cbir.Index.open(copied("format-3/index"))
    (photos := index.directory.parent / "photos").joinpath("0.png").unlink()
    renamed = save(photos / "renamed.jpg", tiny(0))
    assert cbir.Index.build(index.directory)[renamed].metadata == {"title": "Zürich"}


def test_a_migration_does_not_make_damage_look_sound(copied):
    catalogue = copied("format-3/index") / "catalogue.sqlite"
    catalogue.write_bytes(catalogue.read_bytes().replace(b"an entry", b"no entry"))
    with pytest.raises(cbir.IndexDamagedError):
        cbir.Index.build(catalogue.parent)
    assert cbir.check(catalogue.parent, repair=True).ok
    assert "an entry" in cbir.Index.open(catalogue.parent)
