import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest

import cbir
from cbir.engine.updating import ingest
from tests.helpers import album, best, encoded, tiny


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)


HARM = {
    "flipped": flip_a_bit,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:3000]),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize(
    ("pattern", "extracted"), [("parts/features-*", 4), ("parts/words-model-*", 0), ("parts/words-[0-9a-f]*", 0)]
)
def test_damage_is_named_refused_and_repaired(build, tmp_path, extractions, harm, pattern, extracted):
    paths = album(tmp_path / "photos", range(4))
    folder = build(paths).directory
    assert cbir.check(folder).damage == []
    HARM[harm](victim := next(folder.glob(pattern)))
    with pytest.raises(cbir.IndexDamagedError, match=victim.name):
        cbir.Index.open(folder).search(tiny(0))
    report = cbir.check(folder)
    assert (report.ok, [victim.name in line for line in report.damage]) == (False, [True])
    extractions.clear()
    assert (cbir.check(folder, repair=True).ok, len(extractions), cbir.check(folder).damage) == (True, extracted, [])
    assert [best(cbir.Index.open(folder), path) for path in paths] == list(map(str, paths))


@pytest.mark.parametrize("harm", ["cut", "emptied", "deleted"])
def test_a_ruined_catalogue_comes_back_from_its_backup(build, tmp_path, harm):
    folder = build([*album(tmp_path / "photos", range(2)), ("entry", tiny(2))]).directory
    HARM[harm](folder / "catalogue.sqlite")
    for attempt in (lambda: cbir.Index.open(folder), lambda: build([tmp_path / "photos"])):
        with pytest.raises(cbir.IndexDamagedError, match=r"catalogue\.sqlite"):
            attempt()
    assert not cbir.check(folder).ok
    assert cbir.check(folder, repair=True).ok
    assert (len(index := cbir.Index.open(folder)), best(index, tiny(2))) == (3, "entry")


def test_what_cannot_be_extracted_again_is_named_and_tried_later(build, tmp_path):
    paths = album(tmp_path / "photos", range(2))
    folder = build([tmp_path / "photos", ("entry", tiny(2))]).directory
    for features in folder.glob("parts/features-*"):
        flip_a_bit(features)
    paths[0].rename(tmp_path / "away")
    report = cbir.check(folder, repair=True)
    assert (report.ok, report.lost) == (False, [str(paths[0])])
    assert best(cbir.Index.open(folder), tiny(2)) == "entry"  # from its preview
    (tmp_path / "away").rename(paths[0])
    assert len(build()) == 3


def test_a_merge_does_not_hide_damage(build, monkeypatch):
    monkeypatch.setattr("cbir.store.parts._CHECKED_ON_READ", 0)
    index = build([(seed, tiny(seed)) for seed in range(4)])
    flip_a_bit(next(index.directory.glob("parts/features-*")))
    with pytest.raises(cbir.IndexDamagedError, match="checksum"):
        index.remove(["0", "1"])
    assert not cbir.check(index.directory).ok


def interrupted_add(index, seeds):
    def entries():
        yield from ((f"entry {seed}", encoded(tiny(seed), "PNG")) for seed in seeds)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.add(entries(), workers=1)


def test_repair_recovers_every_commit_of_an_interrupted_write(build, monkeypatch):
    monkeypatch.setattr(ingest, "BATCH", 2)
    index = build([(f"entry {seed}", encoded(tiny(seed), "PNG")) for seed in range(2)])
    interrupted_add(index, range(2, 15))
    committed = len(index)
    assert committed >= 10
    assert index.info().segments < committed / 2  # so the first parts have been merged away
    HARM["cut"](index.directory / "catalogue.sqlite")
    report = cbir.check(index.directory, repair=True)
    index = cbir.Index.open(index.directory)
    assert (report.ok, report.lost, len(index)) == (True, [], committed)
    assert [best(index, tiny(seed)) for seed in range(committed)] == [f"entry {seed}" for seed in range(committed)]


def test_a_stale_backup_costs_no_file_and_the_loss_is_named(build, tmp_path):
    """As cbir 0.2 left one after an interruption, or as a sync service may put one back."""
    folder = build([("first", tiny(0))]).directory
    stale = (folder / "catalogue.backup").read_bytes()
    for seed in (1, 2, 3):
        build([(seed, tiny(seed))])
    features = {path.name: path.read_bytes() for path in folder.glob("parts/features-*")}
    (folder / "catalogue.backup").write_bytes(stale)
    assert "catalogue.backup is" in cbir.check(folder).damage[0]
    HARM["cut"](folder / "catalogue.sqlite")
    report = cbir.check(folder, repair=True)
    assert (report.ok, len(report.lost), "3 image(s)" in report.lost[0]) == (False, 1, True)
    assert best(build(), tiny(0)) == "first"
    assert {path.name: path.read_bytes() for path in folder.glob("unclaimed/features-*")} == features


def test_a_catalogue_that_is_older_than_its_backup_is_not_believed(build):
    folder = build([("first", tiny(0))]).directory
    older = (folder / "catalogue.sqlite").read_bytes()
    for seed in (1, 2):
        build([(seed, tiny(seed))])
    (folder / "catalogue.sqlite").write_bytes(older)
    with pytest.raises(cbir.IndexDamagedError):
        build([("more", tiny(3))])
    assert (cbir.check(folder, repair=True).ok, len(cbir.Index.open(folder))) == (True, 3)


@pytest.mark.parametrize("harm", ["cut", "emptied", "deleted"])
def test_a_damaged_backup_is_found_and_made_again(build, harm):
    folder = build([("entry", tiny(0))]).directory
    HARM[harm](folder / "catalogue.backup")
    assert ["catalogue.backup" in line for line in cbir.check(folder).damage] == [True]
    assert cbir.check(folder, repair=True).ok
    HARM[harm](folder / "catalogue.sqlite")
    assert (cbir.check(folder, repair=True).ok, len(cbir.Index.open(folder))) == (True, 1)


def test_an_image_that_the_catalogue_has_lost_is_reported_as_damage(build):
    index = build({"a": tiny(0), "b": tiny(1)})
    index.search(tiny(0))
    with closing(sqlite3.connect(index.directory / "catalogue.sqlite")) as catalogue, catalogue:
        catalogue.execute("DELETE FROM images")
    with pytest.raises(cbir.IndexDamagedError, match="check --repair"):
        index.search(tiny(0))


def test_a_flipped_bit_in_the_catalogue_is_harmless_or_found_and_mended(build, tmp_path):
    folder = build([*album(tmp_path / "photos", range(3)), ("entry", tiny(3))]).directory
    sound, random = (catalogue := folder / "catalogue.sqlite").read_bytes(), np.random.default_rng(0)

    def answers():
        index = cbir.Index.open(folder)
        return index.search(tiny(1), verify=False), index.info()

    expected, found = answers(), 0
    for place in random.choice(np.flatnonzero(np.frombuffer(sound, np.uint8)[100:]) + 100, 60):  # most of it is empty
        flipped = bytearray(sound)
        flipped[place] ^= 1 << random.integers(8)
        catalogue.write_bytes(flipped)
        if cbir.check(folder).ok:
            assert answers() == expected
            continue
        found += 1
        with suppress(cbir.Error):
            answers()
    assert found > 30
    assert cbir.check(folder, repair=True).ok
    assert answers() == expected


def test_a_write_does_not_make_damage_in_the_catalogue_look_sound(build, tmp_path):
    folder = build([("a sound name", tiny(0))]).directory
    catalogue = folder / "catalogue.sqlite"
    catalogue.write_bytes(catalogue.read_bytes().replace(b"a sound name", b"a wrong name"))
    build([("more", tiny(1))])
    assert not cbir.check(folder).ok
    assert cbir.check(folder, repair=True).ok
    assert [best(cbir.Index.open(folder), tiny(seed)) for seed in (0, 1)] == ["a sound name", "more"]


def test_a_lost_preview_is_named_and_its_entry_stays(build):
    index = build([("entry", tiny(0))])
    flip_a_bit(next(index.directory.glob("parts/previews-*")))
    assert cbir.check(index.directory, repair=True).lost == ["the preview of entry"]
    assert best(index, tiny(0)) == "entry"
    index.add([("entry", tiny(0))])
    assert (index.skipped, index.search(tiny(0), copies=True)[0].id) == ([], "entry")


@pytest.mark.parametrize("name", ["catalogue.sqlite", "catalogue.backup"])
def test_a_flipped_bit_in_the_format_version_is_damage(build, name):
    folder = build([("entry", tiny(0))]).directory
    content = bytearray((folder / name).read_bytes())
    content[63] ^= 0x40  # SQLite keeps user_version at 60
    (folder / name).write_bytes(content)
    assert [name in line for line in cbir.check(folder).damage] == [True]
    assert (cbir.check(folder, repair=True).ok, cbir.check(folder).damage) == (True, [])


def test_what_a_search_derived_is_checked_too(build):
    index = build([("entry", tiny(0))])
    index.search(tiny(0), method="lbp")
    flip_a_bit(next(index.directory.glob("parts/lbp-[0-9a-f]*.h5")))
    assert not cbir.check(index.directory).ok
    assert cbir.check(index.directory, repair=True).ok
    assert best(cbir.Index.open(index.directory), tiny(0), method="lbp") == "entry"
