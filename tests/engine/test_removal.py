"""What is removed or excluded stays out and leaves the disk. What is only out of reach stays in."""

import os
import re
import shutil
import threading
import unicodedata
from pathlib import Path

import pytest

import cbir
from cbir.features import Extractor
from cbir.features.table import as_stored
from cbir.images import load
from tests.helpers import album, best, encoded, on_disk, save, tiny


@pytest.fixture
def top(tmp_path):
    album(tmp_path / "p", [0])
    album(tmp_path / "p/2020", [1])
    album(tmp_path / "p/2020/private", [2, 3])
    return tmp_path / "p"


def found(index):
    return [seed for seed in range(7) if best(index, tiny(seed))]


def moving(old, new):
    def move(top):
        (top.parent / old).rename(top.parent / new)
        return top if top.exists() else top.parent / new

    return move


def linking(target, link, make=os.symlink):
    def link_it(top):
        make(top.parent / target, top.parent / link)
        return top if link.startswith("p/") else top.parent / link

    return link_it


DISGUISES = {
    "its root is renamed": moving("p", "photos"),
    "its parent is renamed": moving("p/2020", "p/then"),
    "it is renamed": moving("p/2020/private", "p/2020/secret"),
    "it is moved": moving("p/2020/private", "p/private"),
    "a link to it": linking("p/2020/private", "p/link"),
    "a link to its root": linking("p", "alias"),
    "a link to a file": linking("p/2020/private/2.png", "p/link.png"),
    "a hard link to a file": linking("p/2020/private/2.png", "p/link.png", os.link),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_removed_folder_stays_out(build, top, disguise, request):
    if disguise.startswith("a link"):
        request.getfixturevalue("symlinks")
    assert build([top]).remove(top / "2020/private") == 2
    album(top / "2020/private", [4])
    where = DISGUISES[disguise](top)
    assert found(build([where], restore=True)) == [0, 1]
    album(next(where.rglob("3.png")).parent, [5])
    assert found(build()) == [0, 1]


@pytest.mark.parametrize("target", ["2020/private", "2020/private/2.png"])
def test_it_stays_out_after_an_update_while_it_was_away(build, top, tmp_path, target):
    build([top]).remove(top / target)
    expected = found(build())
    (top / "2020").rename(tmp_path / "away")
    assert found(build()) == [0]
    (tmp_path / "away").rename(top / "back")
    assert found(build()) == expected


def test_naming_a_renamed_folder_brings_it_back(build, top):
    index = build([top])
    index.remove(top / "2020/private")
    (top / "2020/private").rename(top / "public")
    index.add([top / "public"])
    assert found(index) == found(build()) == [0, 1, 2, 3]


def test_a_removed_root_stays_out_of_the_folder_around_it(build, top):
    build([top / "2020/private"]).remove(top / "2020/private")
    assert found(build([top], restore=True)) == [0, 1]


def test_one_removed_file_does_not_take_its_new_folder_along(build, top):
    build([top]).remove(top / "2020/private")
    album(top / "new", [4, 5, 6])
    (top / "2020/private/2.png").rename(top / "new/2.png")
    shutil.rmtree(top / "2020/private")
    assert found(build()) == [0, 1, 4, 5, 6]


def test_another_photo_may_take_the_name_of_one_that_was_removed_and_deleted(build, top):
    build([top]).remove(top / "0.png")
    (top / "0.png").unlink()
    build()
    save(top / "0.png", tiny(4))
    assert found(build()) == [1, 2, 3, 4]


def test_a_removed_photo_stays_out_when_an_editor_keeps_a_backup_of_it(build, top):
    build([top]).remove(top / "0.png")
    (top / "0.png").rename(top / "0.png_original")
    save(top / "0.png", tiny(0), compress_level=1)
    assert found(build()) == found(build()) == [1, 2, 3]


def test_preview_and_tags_leave_the_disk_at_once_and_features_at_the_next_update(build):
    index = build([("the secret id", tiny(0))], max_side=128)
    [preview] = re.findall(rb"JFIF.*?\xff\xda(.{200})", on_disk(index.directory), re.DOTALL)
    keypoints = as_stored(Extractor(index.options).extract(load(tiny(0))).keypoints).tobytes()
    index.add([(seed, tiny(seed)) for seed in (1, 2)])
    for seed in range(3, 12):  # so that it shares a segment, of which it is too small a share to cause a rewrite
        index.add([(seed, tiny(seed))])
    index.words.learn({"the secret id": ["confidential", "pet"], "1": "pet", "2": "tree"}, segmenter="grid")
    assert index.words.search("confidential")[0].id == "the secret id"
    traces = (preview, b"confidential", b"the secret id", keypoints)
    assert all(trace in on_disk(index.directory) for trace in traces)
    index.remove(["the secret id"])
    assert [trace in on_disk(index.directory) for trace in traces[:3]] == [False] * 3
    assert (index.words.known, index.words.search("pet")[0].id) == (["pet", "tree"], "1")
    assert [hit.id for hit in index.search(tiny(1), copies=True)] == ["1"]
    assert keypoints not in on_disk(build().directory)


@pytest.mark.parametrize("pattern", ["~/p/2020/private", "private [2020]", "PRIVATE [[]2020]", Path("2020/private")])
def test_patterns_as_people_type_them(build, top, monkeypatch, pattern):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(top.parent))
    if "[" in str(pattern):
        (top / "2020/private").rename(top / "private [2020]")
    index = build([top], exclude=[pattern])
    assert (found(index), index.last_update.notices) == ([0, 1], [])


def test_a_new_pattern_that_matches_nothing_is_reported_once(build, top):
    [notice] = build([top], exclude=["privat", "0.*"]).last_update.notices
    assert ("privat " in notice, build().last_update.notices) == (True, [])


@pytest.mark.parametrize("stored", ["NFC", "NFD"])
def test_accents_match_however_they_are_composed(build, top, stored):
    typed = "NFD" if stored == "NFC" else "NFC"
    album(top / unicodedata.normalize(stored, "été"), [4])
    album(top / unicodedata.normalize(stored, "privé"), [5])
    index = build([top], exclude=[unicodedata.normalize(typed, "ÉTÉ")])
    assert index.remove(top / unicodedata.normalize(typed, "privé")) == 1
    assert found(build()) == [0, 1, 2, 3]


def test_ids_are_removed_as_they_were_given(build):
    index = build([(5, tiny(5)), (6, tiny(6))])
    assert (index.remove([5]), index.remove(6)) == (1, 1)
    with pytest.raises(cbir.InputError, match="7 is not in the index"):
        index.remove([7])


@pytest.mark.parametrize("same_folder", [False, True])
def test_a_stray_image_at_the_mount_point_of_an_unplugged_drive(build, top, tmp_path, same_folder):
    build([top])
    if same_folder:
        shutil.copytree(top, tmp_path / "drive")
        shutil.rmtree(top / "2020")
        (top / "0.png").unlink()
    else:
        top.rename(tmp_path / "drive")
    album(top, [6])
    assert found(build()) == found(build()) == [0, 1, 2, 3, 6]
    (top / "6.png").unlink()
    (tmp_path / "drive/0.png").unlink()
    shutil.copytree(tmp_path / "drive", top, dirs_exist_ok=True)
    assert found(build())[:3] == [1, 2, 3]


def test_a_folder_whose_photos_were_all_replaced_loses_the_old_ones(build, tmp_path):
    [old] = album(tmp_path / "inbox", [0])
    build([tmp_path / "inbox"])
    old.unlink()
    album(tmp_path / "inbox", [1])
    assert found(build()) == [1]


def test_an_entry_keeps_its_picture_when_its_upload_is_deleted(build, tmp_path):
    index = build(
        [("sku", upload := save(tmp_path / "upload.png", tiny(0))), ("copy", encoded(tiny(0), "JPEG", quality=95))]
    )
    upload.unlink()
    assert {hit.id for hit in build().search(tiny(0), copies=True)} == {"sku", "copy"}
    assert [{copy.id for copy in group} for group in index.duplicate_groups()] == [{"sku", "copy"}]


def test_threads_that_add_wait_their_turn(build):
    index, inside, failures = build([("first", tiny(0))]), threading.Event(), []

    def slowly():
        inside.set()
        threading.Event().wait(2.5)  # longer than a second process is waited for
        yield "slow", tiny(1)

    def add(entries):
        try:
            index.add(entries)
        except cbir.Error as error:
            failures.append(error)

    (thread := threading.Thread(target=add, args=[slowly()])).start()
    inside.wait()
    add([("quick", tiny(2))])
    thread.join()
    assert (failures, found(index)) == ([], [0, 1, 2])


def test_a_copy_of_one_file_of_an_unplugged_drive_does_not_claim_the_others_by_their_names(build, tmp_path):
    album(tmp_path / "card", range(4))
    build([tmp_path / "card"])
    (tmp_path / "card").rename(tmp_path / "away")
    album(tmp_path / "home", [0])
    save(tmp_path / "home/1.png", tiny(5))
    assert found(build([tmp_path / "home"])) == [0, 1, 2, 3, 5]


@pytest.mark.parametrize("edit", [lambda pixels: 255 - (255 - pixels) // 2, lambda pixels: pixels[30:, 40:]])
def test_a_removed_folder_stays_out_when_it_is_renamed_and_its_photos_are_edited(build, top, edit):
    build([top]).remove(top / "2020/private")
    secret = (top / "2020/private").rename(top / "2020/secret")
    for seed in (2, 3):
        save(secret / f"{seed}.png", edit(tiny(seed)))
    assert len(build()) == len(build()) == 2


@pytest.mark.parametrize(("name", "crop"), [("0.png", 0), ("0.png", 3), ("other.jpg", 0)])
def test_a_removed_file_stays_out_when_it_is_away_for_an_update_and_edited(build, top, name, crop):
    build([top]).remove(top / "0.png")
    (top / "0.png").unlink()
    build()
    path = save(top / name, tiny(0)[crop:, crop:], compress_level=1)
    assert ("stays out" in (index := build()).last_update.notices[0], len(index), len(build())) == (True, 3, 3)
    assert (index.add([path]).added, len(build())) == (1, 4)


def test_on_a_full_disk_a_removal_happens_whole_or_not_at_all(build, monkeypatch):
    index = build([(seed, tiny(seed)) for seed in range(2)])
    with monkeypatch.context() as patch:
        patch.setattr("cbir.store.parts._encode", full_disk)
        with pytest.raises(cbir.StorageError, match="free some space"):
            index.remove("0")
    assert (list(index), cbir.check(index.directory).ok) == (["0", "1"], True)
    monkeypatch.setattr("cbir.engine.segments.compaction._add_merged", full_disk)
    assert (index.remove("0"), on_disk(index.directory).count(b"JFIF")) == (1, 1)


def full_disk(*_):
    raise cbir.StorageError("no space left on device: free some space")
