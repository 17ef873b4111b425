import gzip
import io
import json
import re
import shutil
import sys
import tarfile
import tracemalloc
import zipfile
from datetime import date

import numpy as np
import pytest

import cbir
from benchmarks.generators.sources import write_parquet, write_tar, write_zip
from cbir.engine.showing.gallery import Gallery
from cbir.engine.updating import ingest
from cbir.sources import archives
from cbir.sources.archives import Tar, Zip
from cbir.store.jpegs import PREVIEWS
from tests.helpers import album, best, encoded, entries_of, tiny


def counts(index):
    report = index.last_update
    return report.added, report.changed, report.removed, report.unchanged


@pytest.mark.parametrize("name", ["a.cbz", "a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz"])
def test_each_kind_is_read_and_read_again_in_any_order(name, build, pictures, tmp_path):
    others = {"notes.xml": b"<a/>", "__MACOSX/._0.png": b"junk"}
    archive = (write_zip if name.endswith("cbz") else write_tar)(tmp_path / name, pictures | others)
    index = build([archive])
    assert (list(index), index.last_update.passed_over) == ([f"{archive}/{each}" for each in pictures], {".xml": 1})
    assert [entry.in_its_file().image.read() for entry in reversed(entries_of(index))] == [*pictures.values()][::-1]
    assert all(entries_of(index).values()), "each has a thumbnail"
    assert not any(PREVIEWS.files(segment) for segment in index.store.state().segments)
    [hit] = index.search(tiny(2)[:, ::-1], verified_only=True)
    assert (hit.id, hit.path, hit.mirrored) == (f"{archive}/2.png", None, True)


def test_a_gzipped_tar_goes_back_only_to_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_CHECKPOINT_BYTES", 100_000)
    random = np.random.default_rng(0)
    files = {f"{at}.png": random.bytes(60_000) + bytes(at * 999) for at in range(40)}
    plain = write_tar(tmp_path / "a.tar", files).read_bytes()
    packed = gzip.compress(plain[:1_000_001], 1) + gzip.compress(plain[1_000_001:], 1)
    sizes = []

    class Counted(io.BytesIO):
        def read(self, size):
            sizes.append(len(content := super().read(size)))
            return content

    monkeypatch.setattr(archives, "open_file", lambda _: Counted(packed))
    items = list((source := Tar("a.tgz")).items(lambda *_: False))
    for at in random.permutation(40):
        assert source.read(items[at].address) == files[f"{at}.png"]
    assert sum(sizes) < 6 * len(packed), "starting over each time would read it about 13 times"


def test_a_samples_files_become_its_metadata(build, pictures, tmp_path):
    members = {"a.json": json.dumps({"by": "Zoë", "nan": float("nan")}).encode(), "a.png": pictures["0.png"]}
    members |= {"a.txt": b"a cat\n", "a.cls": b"7", "b.left.png": pictures["1.png"], "b.json": b"{broken"}
    members |= {"b.cls": b"8", "c.1.png": pictures["2.png"], "c.1.txt": b"one", "c.2.png": pictures["3.png"]}
    for archive in (write_tar(tmp_path / "0.tar.gz", members), write_zip(tmp_path / "0.zip", members)):
        index = build([archive])
        found = [index[f"{archive}/{name}"].metadata for name in ("a.png", "b.left.png", "c.1.png", "c.2.png")]
        assert found == [{"by": "Zoë", "txt": "a cat", "cls": 7}, {"cls": 8}, {"txt": "one"}, {}]
        assert f"{archive}/b.json" in index.last_update.notices[0]
        assert [hit.id for hit in index.search(tiny(1), where={"cls": 8}, within=archive)] == [f"{archive}/b.left.png"]


def test_archives_in_a_folder_are_counted_until_they_are_asked_for(run, pictures, tmp_path):
    shards = [write_tar(tmp_path / f"set/{name}.tar", {name: content}) for name, content in pictures.items()]
    assert "add --archives" in run("index", tmp_path / "set")[2]
    album(tmp_path / "set", [9])
    assert "--archives would read 4 archives" in run("index", tmp_path / "set")[1]
    assert "4 added" in run("index", "--archives")[1]
    shards[0].unlink()
    write_zip(tmp_path / "set/more.zip", {"8.png": encoded(tiny(8), "PNG")})
    assert "1 added, 2 removed, 3 unchanged" in run("index", "--exclude", "1.png.tar")[1]
    (tmp_path / "set").rename(tmp_path / "unplugged")
    status, output, notices = run("index")
    assert (status, output.startswith("4 images"), "and 2 more: it is missing; their 3" in notices) == (0, True, True)
    assert "4 unchanged" in run("index", "--relocate", tmp_path / "set", tmp_path / "unplugged")[1]
    assert run("remove", tmp_path / "unplugged")[1] == "Removed 4 images; 0 left\n"
    assert run("index")[1].startswith("0 images")


@pytest.mark.parametrize("write", [write_zip, write_tar])
def test_an_update_extracts_only_what_changed_and_keeps_the_users_metadata(
    write, build, pictures, tmp_path, extractions, monkeypatch
):
    archive = write(tmp_path / f"a.{write.__name__[-3:]}", {"0.json": b'{"cls": 1, "by": "A", "old": 1}'} | pictures)
    index = build([archive])
    index.annotate(f"{archive}/0.png", {"cls": 2})
    index.annotate(f"{archive}/1.png", {"title": "renamed"})
    index.annotate(f"{archive}/2.png", {"title": "gone"})
    with monkeypatch.context() as patch:
        for kind in (Zip, Tar):
            patch.delattr(kind, "_unpack"), patch.setattr(kind, "items", None)
        assert counts(build()) == (0, 0, 0, 4)
    extractions.clear()
    now = {"3.png": encoded(tiny(8), "PNG"), "0.json": b'{"cls": 3, "by": "B"}', "0.png": pictures["0.png"]}
    write(archive, now | {"one.png": pictures["1.png"]})
    index = build()
    assert (counts(index), len(extractions)) == ((1, 1, 2, 1), 2)
    assert index[f"{archive}/0.png"].metadata == {"cls": 2, "by": "B"}
    assert index[f"{archive}/one.png"].metadata == {"title": "renamed"}
    assert [(orphan.path, orphan.metadata) for orphan in index.orphans][1] == (f"{archive}/2.png", {"title": "gone"})
    assert all(entry.in_its_file().image.read() for entry in entries_of(index)), "each is found at its new place"
    write(archive, pictures)
    assert build()[f"{archive}/2.png"].metadata == {"title": "gone"}


def test_what_is_removed_stays_out_until_it_is_named(build, pictures, tmp_path, monkeypatch):
    archive = write_tar(tmp_path / "a.tar", pictures)
    monkeypatch.chdir(tmp_path)
    assert build([archive]).remove(["a.tar/0.png", f"{archive}/1.png"]) == 2
    write_tar(archive, {name.replace("1", "one"): content for name, content in pictures.items()})
    assert (len(index := build([archive], restore=True)), "stays out" in index.last_update.notices[0]) == (2, True)
    assert (index.add(f"{archive}/0.png").added, index.remove(archive), len(build([archive]))) == (1, 3, 0)
    assert index.add(archive).added == 4


@pytest.mark.parametrize("write", [write_zip, write_tar])
def test_a_members_name_is_only_text(write, build, pictures, tmp_path):
    names = ["../0.png", "/etc/1.png", "a/../../2.png", "<b>=\n3.png"]
    [real] = album(tmp_path, [0])
    archive = write(tmp_path / f"a.{write.__name__[-3:]}", dict(zip(names, pictures.values(), strict=True)))
    index = build([archive, real])
    assert set(index) == {str(real), *(f"{archive}/{name}" for name in names)}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.png", archive.name, "index"]
    assert (index.remove(f"{archive}/../0.png"), real in index) == (1, True)


def test_links_are_not_followed_and_a_repeated_name_gives_both(build, pictures, tmp_path):
    [outside] = album(tmp_path, [9])
    archive = write_tar(tmp_path / "a.tar", [("a.png", pictures["0.png"]), ("a.png", pictures["1.png"])])
    with tarfile.open(archive, "a") as opened:
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        opened.addfile(link)
    assert list(build([archive])) == [f"{archive}#2/a.png", f"{archive}/a.png"]


def test_a_broken_member_is_named_and_a_cut_archive_loses_nothing(build, pictures, tmp_path):
    book = write_zip(tmp_path / "a.zip", pictures | {"bad.jpg": b"\xff\xd8\xffno"}, zipfile.ZIP_STORED)
    book.write_bytes(book.read_bytes().replace(pictures["1.png"][100:120], bytes(20)))
    shard = write_tar(tmp_path / "a.tar", pictures)
    index = build([book, shard])
    assert (len(index), [each.id for each in index.skipped]) == (7, [f"{book}/1.png", f"{book}/bad.jpg"])
    with tarfile.open(shard) as opened:
        whole, third = shard.read_bytes(), opened.getmember("2.png").offset
    for length in (third, third + 1000):
        shard.write_bytes(whole[:length])
        book.write_bytes(book.read_bytes()[:-50])
        assert (len(index := build()), len(index.last_update.notices)) == (7, 2)
    shard.write_bytes(whole)
    assert not [each for each in build().skipped if "a.tar" in each.id]
    with pytest.raises(cbir.InputError, match=r"new\.zip: damaged"):
        build([shutil.copy(book, tmp_path / "new.zip")])
    assert str(tmp_path / "new.zip") not in index.info().sources


@pytest.mark.parametrize("packing", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, "tar", "header"])
def test_a_bomb_is_refused_without_being_unpacked(packing, pictures, tmp_path, limits):
    limits(allowance_bytes=1 << 20)
    members = {"0.png": pictures["0.png"], "bomb.png": bytes(8 << 20)}
    if packing == "header":  # a long name, which tarfile reads whole
        (header := tarfile.TarInfo("x")).type, header.size = tarfile.XHDTYPE, 1 << 32
        first = write_tar(tmp_path / "a.tar", {"0.png": pictures["0.png"]}).read_bytes().rstrip(b"\0")
        (archive := tmp_path / "a.tgz").write_bytes(gzip.compress(first + bytes(-len(first) % 512) + header.tobuf()))
    else:
        archive = (
            write_tar(tmp_path / "a.tar.gz", members)
            if packing == "tar"
            else write_zip(tmp_path / "a.zip", members, packing)
        )
    found, source = [], (Tar if isinstance(packing, str) else Zip)(str(archive))
    tracemalloc.start()
    try:
        found += (item.content for item in source.items(lambda *_: True))
    except cbir.ImageError as error:
        found.append(error)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop(), source.close()
    assert found[0] == pictures["0.png"]
    # Newer Pythons read a header in pieces, and so meet the end of this one first.
    assert re.search("limit|damaged" if packing == "header" else "archive bomb", found[1].cause)
    assert peak < (4 << 20) + (8 << 20) * (packing == zipfile.ZIP_LZMA)  # that has a dictionary


def test_a_killed_build_resumes_after_what_it_committed(build, pictures, tmp_path, monkeypatch):
    shard, reads, read, commit = write_tar(tmp_path / "a.tar", pictures), [], Tar.read, ingest.commit
    monkeypatch.setattr(ingest, "BATCH", 2)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(ingest, "commit", lambda *arguments: commit(*arguments) or 1 / 0)
        build([shard])
    monkeypatch.setattr(Tar, "read", lambda *arguments: reads.append(1) or read(*arguments))
    assert (counts(build()), len(reads)) == ((2, 0, 0, 2), 2)


def test_repair_and_rebuild_read_the_members_again(build, pictures, tmp_path):
    archive = write_tar(tmp_path / "a.tar.gz", pictures | {"3.cls": b"5"})
    index = build([archive])
    index.close()
    for part in index.store.parts.glob("features-*"):
        part.write_bytes(b"damage")
    assert cbir.check(index.directory, repair=True).ok
    index = build(rebuild=True, max_side=96)
    assert (best(index, tiny(3)), index[f"{archive}/3.png"].metadata) == (f"{archive}/3.png", {"cls": 5})
    assert Gallery(index).jpeg(index[f"{archive}/3.png"].keys[0], 64)
    assert (all(entries_of(index).values()), counts(build(max_side=96))) == (True, (0, 0, 0, 4))


def test_a_cluster_builds_the_same(build, pictures, tmp_path):
    distributed = pytest.importorskip("distributed")
    archive = write_zip(tmp_path / "a.zip", pictures | {"3.cls": b"5"})
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        spread = cbir.Index.build(tmp_path / "spread", [archive], max_side=128, client=client)
    assert spread.search(tiny(3)) == build([archive]).search(tiny(3))
    assert counts(cbir.Index.build(spread.directory)) == (0, 0, 0, 4)


def test_without_an_extra_an_archive_is_read_and_the_rest_say_what_to_install(run, pictures, tmp_path, monkeypatch):
    for module in ("pyarrow", "requests", "fsspec", "watchdog"):
        monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / "a.parquet").write_bytes(b"PAR1")
    assert "4 added" in run("index", write_zip(tmp_path / "a.zip", pictures))[1]
    for command in (["index", tmp_path / "a.parquet"], ["export", "-o", tmp_path / "v.parquet"], ["index", "--watch"]):
        status, _, notices = run(*command)
        assert (status, "extra: pip install" in notices) == (1, True)


def test_a_parquet_files_plain_columns_become_metadata(build, pictures, tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {"label": [0, 1, None, 3], "day": [date(2020, 1, 2)] * 4, "tags": [["a"]] * 4, "vector": [[0.5]] * 4}
    file = write_parquet(tmp_path / "a.parquet", pictures | {"2.png": None}, rows=3, **columns)
    pq.write_table(pa.table({"md5": [b"12345"], "jpg": [pictures["2.png"]]}), plain := tmp_path / "b.parquet")
    index = build([file, plain])
    assert index[f"{file}/3.png"].metadata == {"label": 3, "day": "2020-01-02", "tags": ["a"]}
    assert ([each.id for each in index.skipped], best(index, tiny(2))) == ([f"{file}/2.png"], f"{plain}/0")
    pq.write_table(pa.table({"url": ["a"]}), tmp_path / "c.parquet")
    with pytest.raises(cbir.InputError, match="no column of image bytes"):
        build([tmp_path / "c.parquet"])


def test_metadata_and_removals_follow_the_picture_when_rows_shift(build, pictures, tmp_path):
    pytest.importorskip("pyarrow")
    file = write_parquet(tmp_path / "a.parquet", pictures, named=False)
    index = build([file])
    index.annotate(f"{file}/0", {"title": "zero"})
    index.remove(f"{file}/2")
    write_parquet(file, {"new": encoded(tiny(8), "PNG")} | pictures, named=False)
    index = build()
    found = [
        [(hit.id[-1], hit.metadata) for hit in index.search(tiny(seed), verified_only=True)] for seed in (8, 0, 1, 2, 3)
    ]
    assert found == [[("0", {})], [("1", {"title": "zero"})], [("2", {})], [], [("4", {})]]
    assert counts(build()) == (0, 0, 0, 4)
