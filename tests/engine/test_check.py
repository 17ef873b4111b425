import pytest

import cbir
from tests.helpers import album, best, tiny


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
    assert (report.ok, report.lost) == (False, [str(paths[0]), "entry"])
    (tmp_path / "away").rename(paths[0])
    assert len(build()) == 2


def test_a_merge_does_not_hide_damage(build, monkeypatch):
    monkeypatch.setattr("cbir.store.parts._CHECKED_ON_READ", 0)
    index = build([(seed, tiny(seed)) for seed in range(4)])
    flip_a_bit(next(index.directory.glob("parts/features-*")))
    with pytest.raises(cbir.IndexDamagedError, match="checksum"):
        index.remove(["0", "1"])
    assert not cbir.check(index.directory).ok
