import errno
import os
import shutil
import sys
import threading

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.engine.snapshot import Snapshot
from cbir.engine.updating import ingest
from cbir.images import formats
from tests.helpers import album, best, encoded, save, tiny


@pytest.fixture
def photos(tmp_path):
    album(tmp_path / "photos", range(3))
    album(tmp_path / "photos/trip", [3, 4])
    return tmp_path / "photos"


def counts(index):
    report = index.last_update
    return report.added, report.changed, report.moved, report.removed, report.unchanged


def test_only_new_content_is_extracted(build, photos, extractions):
    build([photos])
    album(photos, [5])
    save(photos / "0.png", tiny(6))
    (photos / "1.png").unlink()
    (photos / "2.png").touch()
    (photos / "trip").rename(photos / "holiday")
    extractions.clear()
    index = build()
    assert (len(extractions), counts(index)) == (2, (1, 1, 2, 1, 1))
    expected = [None, None, "2.png", "holiday/3.png", "holiday/4.png", "5.png", "0.png"]
    assert [best(index, tiny(seed)) for seed in range(7)] == [name and str(photos / name) for name in expected]


def test_nothing_changed_writes_nothing(build, photos):
    folder = build([photos]).directory
    before = (folder / "catalogue.sqlite").read_bytes()
    assert counts(build([photos])) == (0, 0, 0, 0, 5)
    assert (folder / "catalogue.sqlite").read_bytes() == before


def test_swapped_names_with_equal_size_and_time(build, tmp_path, extractions):
    first, second = (save(tmp_path / "photos" / f"{seed}.bmp", tiny(seed)) for seed in (0, 1))
    for path in (first, second):
        os.utime(path, (1, 1))
    build([tmp_path / "photos"])
    for old, new in ((first, tmp_path / "spare"), (second, first), (tmp_path / "spare", second)):
        old.rename(new)
    index = build()
    assert len(extractions) == 2
    assert (best(index, tiny(0)), best(index, tiny(1))) == (str(second), str(first))


def test_indexing_another_folder_keeps_the_first_and_follows_files_into_it(build, photos, tmp_path):
    build([photos])
    album(tmp_path / "more", [5])
    (photos / "0.png").rename(tmp_path / "more/0.png")
    index = build([tmp_path / "more"])
    assert (len(index), counts(index)) == (6, (1, 0, 1, 0, 0))


def test_a_removed_image_stays_out_even_if_renamed_until_it_is_added(build, photos):
    index = build([photos])
    assert index.remove([photos / "0.png", photos / "trip"]) == 3
    album(photos / "trip", [5])
    assert len(build([photos, photos / "0.png"])) == 2
    (photos / "0.png").rename(photos / "zero.png")
    assert len(build()) == 2
    index.add([photos / "zero.png", photos / "trip"])
    assert len(build()) == 6


def test_removing_an_unknown_path_removes_nothing(build, photos):
    index = build([photos])
    with pytest.raises(cbir.InputError, match="nowhere"):
        index.remove([photos / "0.png", photos / "nowhere.png"])
    assert len(index) == 5


def test_removing_a_root_forgets_it_and_frees_its_space(build, photos):
    index = build([photos])
    assert index.remove(photos) == 5
    assert (len(build()), index.search(tiny(0)), list((index.directory / "parts").iterdir())) == (0, [], [])
    assert len(list(photos.rglob("*.png"))) == 5


def test_exclusions_are_recorded_and_apply_to_what_is_indexed(build, photos):
    assert len(build([photos], exclude=["0.*"])) == 4
    assert len(build(exclude=["trip"])) == 2
    assert (len(build()), build().info().exclude) == (2, ["0.*", "trip"])
    assert len(build(clear_exclude=True)) == 5


def test_entries_with_ids_survive_updates_and_can_be_replaced(build, photos, tmp_path, extractions):
    named = save(tmp_path / "named.png", tiny(8))
    entries = [("array", tiny(5)), ("bytes", encoded(tiny(6), "PNG")), (7, Image.fromarray(tiny(7))), ("file", named)]
    build([photos, *entries])
    extractions.clear()
    assert (counts(build(entries)), extractions) == ((0, 0, 0, 0, 4), [])
    index = build()
    hits = [index.search(tiny(seed))[0] for seed in range(5, 9)]
    assert [(hit.id, hit.path) for hit in hits] == [("array", None), ("bytes", None), ("7", None), ("file", named)]
    index.add([("array", tiny(9)), ("bytes", b"junk")])
    assert [best(index, tiny(seed)) for seed in (5, 6, 9)] == [None, "bytes", "array"]
    assert (index.remove(["array"]), len(index)) == (1, 8)


def test_a_generator_may_reuse_its_buffer(build):
    def frames(buffer):
        for seed in range(6):
            buffer[:] = tiny(seed)
            yield f"frame {seed}", buffer

    index = build(frames(np.empty_like(tiny(0))))
    assert [best(index, tiny(seed)) for seed in range(6)] == [f"frame {seed}" for seed in range(6)]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_an_unplugged_drive_keeps_its_images(build, photos, tmp_path, mount_point_stays, named, caplog):
    build([photos])
    photos.rename(tmp_path / "away")
    if mount_point_stays:
        photos.mkdir()
    assert len(build([photos] if named else None)) == 5
    assert "5 indexed file(s) are kept" in caplog.text


def test_an_unplugged_drive_inside_a_folder_keeps_its_images(build, photos, tmp_path, symlinks):
    album(tmp_path / "drive", [5])
    (photos / "linked").symlink_to(tmp_path / "drive")
    build([photos])
    shutil.rmtree(tmp_path / "drive")
    shutil.rmtree(photos / "trip")
    index = build()
    assert (len(index), best(index, tiny(5))) == (4, str(photos / "linked/5.png"))


def test_an_unreadable_folder_keeps_its_images(build, photos, monkeypatch, caplog):
    build([photos])

    def refusing(function):
        def call(path, *arguments, **options):
            if "trip" in str(path):
                raise PermissionError(errno.EACCES, "Permission denied")
            return function(path, *arguments, **options)

        return call

    monkeypatch.setattr(os, "stat", refusing(os.stat))
    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    assert len(build()) == 5
    assert "permission denied" in caplog.text


def test_a_passing_error_keeps_the_old_features_and_is_tried_again(build, photos, monkeypatch):
    build([photos])
    save(photos / "0.png", tiny(5))
    with monkeypatch.context() as patch:
        patch.setattr("cbir.images.decode.open_reader", lambda source: os.read(-1, 1))
        index = build()
    assert ([item.path for item in index.skipped], best(index, tiny(0))) == ([photos / "0.png"], str(photos / "0.png"))
    index = build()
    assert (index.skipped, best(index, tiny(5))) == ([], str(photos / "0.png"))


def test_a_bad_file_is_listed_and_tried_again_only_when_it_changes(build, photos, caplog):
    (photos / "bad.jpg").write_text("not a picture")
    (photos / "notes.txt").write_text("words")
    index = build([photos])
    assert (len(index), index.last_update.passed_over) == (5, {".txt": 1})
    assert "bad.jpg: not an image" in caplog.text
    index = build()
    assert (index.last_update.skipped, [item.path.name for item in index.skipped]) == ([], ["bad.jpg"])
    save(photos / "bad.jpg", tiny(5))
    assert (len(build()), index.skipped) == (6, [])


def test_a_file_is_tried_again_once_its_extra_is_installed(build, photos, monkeypatch, caplog):
    pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(tiny(5))).save(photos / "a.HEIC")
    with monkeypatch.context() as patch:
        patch.setattr(formats, "_installed", lambda extra: False)
        assert len(build([photos])) == 5
    assert "1 .heic file(s)" in caplog.text
    assert "[heic]" in caplog.text
    assert len(build()) == 6


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_an_index_travels_with_its_photos(tmp_path, carry, extractions):
    album(tmp_path / "old/photos", range(3))
    cbir.Index.build(tmp_path / "old/index", [tmp_path / "old/photos"])
    carry(tmp_path / "old", tmp_path / "new")
    assert best(cbir.Index.open(tmp_path / "new/index"), tiny(1)) == str(tmp_path / "new/photos/1.png")
    extractions.clear()
    assert (counts(cbir.Index.build(tmp_path / "new/index")), extractions) == ((0, 0, 0, 0, 3), [])


def test_an_index_moved_alone_does_not_adopt_its_new_surroundings(photos, tmp_path):
    cbir.Index.build(photos / "index", [photos])
    album(tmp_path / "elsewhere", [9])
    shutil.move(photos / "index", tmp_path / "elsewhere/index")
    index = cbir.Index.build(tmp_path / "elsewhere/index")
    assert (len(index), index.info().folders) == (5, [photos])


def test_relocating(build, photos, tmp_path, extractions):
    index = build([photos])
    photos.rename(tmp_path / "mounted")
    with pytest.raises(cbir.InputError, match="no recorded folder"):
        index.relocate(tmp_path / "typo", tmp_path / "mounted")
    index.relocate(photos, tmp_path / "mounted")
    assert (counts(build()), len(extractions)) == ((0, 0, 0, 0, 5), 5)
    assert best(index, tiny(3)) == str(tmp_path / "mounted/trip/3.png")


def test_relocating_onto_a_folder_that_is_already_indexed(build, photos, tmp_path):
    shutil.copytree(photos, tmp_path / "copy")
    index = build([photos, tmp_path / "copy"])
    index.relocate(photos, tmp_path / "copy")
    assert (len(build([tmp_path / "copy/trip"])), len(build()), index.info().folders) == (5, 5, [tmp_path / "copy"])


def test_one_file_by_many_paths_is_indexed_once_and_a_copy_twice(build, photos, tmp_path, symlinks):
    (photos / "-link.png").symlink_to(photos / "0.png")
    os.link(photos / "1.png", photos / "hard.png")
    (tmp_path / "alias").symlink_to(photos)
    shutil.copy(photos / "2.png", photos / "copy.png")
    build([photos, photos / "trip", photos / "0.png"])
    index = build([tmp_path / "alias"])
    assert (len(index), len(build()), best(index, tiny(0))) == (6, 6, str(photos / "0.png"))


def test_the_index_may_live_among_the_photos(photos):
    index = cbir.Index.build(photos / "index", [photos])
    save(photos / "index/stray.png", tiny(5))
    assert (index.add([photos]).passed_over, len(index)) == ({}, 5)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
def test_awkward_names(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9 ?#%41")
    names = ["a b.PNG", "写真.jpg", "new\nline.png", os.fsdecode(b"\xff\xfe.png"), 'it\'s "x" [1];--.png']
    paths = [save(folder / name, tiny(seed), format="PNG") for seed, name in enumerate(names)]
    cbir.Index.build(folder / "index", [folder])
    index = cbir.Index.build(folder / "index")
    assert [index.search(path)[0].path for path in paths] == paths
    assert index.remove(paths[3]) == 1


def test_every_page_of_a_tiff(build, tmp_path):
    pages = [Image.fromarray(tiny(seed)) for seed in (1, 2)]
    path = save(tmp_path / "scan.tif", tiny(0), save_all=True, append_images=pages)
    index = build([path])
    assert [(hit.path, hit.page) for seed in range(3) for hit in index.search(tiny(seed), k=1)] == [
        (path, page) for page in (1, 2, 3)
    ]
    assert index.remove(path) == 3


def test_growth_merges_retrains_and_purges_unasked(build):
    index = build([(0, tiny(0))])
    first_words = index.info().words
    for seed in range(1, 33):
        index.add([(seed, tiny(seed))])
    assert index.info().segments <= 6
    assert index.info().words > first_words
    index.remove(map(str, range(0, 33, 2)))
    assert index.info().tombstones <= 3
    assert [best(index, tiny(seed)) for seed in range(33)] == [str(seed) if seed % 2 else None for seed in range(33)]


def test_a_build_does_not_depend_on_order_batches_or_threads(tmp_path, monkeypatch):
    entries = [(seed, tiny(seed)) for seed in range(9)]
    first = cbir.Index.build(tmp_path / "first", entries, workers=1)
    monkeypatch.setattr(ingest, "BATCH", 2)
    second = cbir.Index.build(tmp_path / "second", entries[::-1], workers=3)
    assert first.search(tiny(4)[9:]) == second.search(tiny(4)[9:])


def test_searches_work_throughout_a_first_build_and_later_writes(build, tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "BATCH", 2)
    index, answers = build([]), []

    def write():
        index.add(((seed, tiny(seed)) for seed in range(24)), workers=1)
        index.add((seed, tiny(seed)) for seed in range(24, 50))
        index.remove(map(str, range(1, 40)))

    writer = threading.Thread(target=write)
    writer.start()
    while writer.is_alive():
        if len(reader := cbir.Index.open(tmp_path / "index")):
            answers += [best(reader, tiny(0)), best(index, tiny(0))]
    assert (set(answers), len(index)) == ({"0"}, 11)


def test_a_skipped_file_is_tried_again_after_an_upgrade(build, photos, monkeypatch):
    def unreadable(source):
        raise cbir.ImageError("it", "an unknown kind of file")

    build([photos])
    album(photos, [5])
    with monkeypatch.context() as patch:
        patch.setattr("cbir.images.decode.open_reader", unreadable)
        assert len(build().skipped) == 1
    assert len(build()) == 5
    monkeypatch.setattr("cbir.engine.updating.update.__version__", "99.0", raising=False)
    assert (counts(index := build()), index.skipped) == ((1, 0, 0, 0, 5), [])


def test_a_search_does_not_miss_an_entry_that_is_replaced_meanwhile(build, monkeypatch):
    index, entries = build([(seed, tiny(seed)) for seed in range(2)]), Snapshot.entries

    def replace_first(*given, **named):
        monkeypatch.setattr(Snapshot, "entries", entries)
        index.add([(0, encoded(tiny(0), "PNG"))])
        return entries(*given, **named)

    monkeypatch.setattr(Snapshot, "entries", replace_first)
    assert (best(index, tiny(0)), index.last_update.changed) == ("0", 1)


def test_an_update_leaves_one_segment_and_does_not_rewrite_the_earlier(build, monkeypatch):
    monkeypatch.setattr("cbir.engine.updating.ingest.BATCH", 4)
    index = build([(seed, tiny(seed)) for seed in range(23)])
    [first] = index.store.state().segments
    index.add([(seed, tiny(seed)) for seed in range(23, 29)])
    assert [(each.size, each.features == first.features) for each in index.store.state().segments] == [
        (23, True),
        (6, False),
    ]
    assert [index.search(tiny(seed), k=1)[0].id for seed in (0, 22, 28)] == ["0", "22", "28"]
