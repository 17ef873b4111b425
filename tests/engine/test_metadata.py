"""Metadata is the user's own data, and the index is a container of ids."""

import csv
import io
import shutil

import numpy as np
import pytest

import cbir
from cbir.rows import HitRows, write_rows
from tests.helpers import album, on_disk, save, tiny


def test_ids_and_paths_are_looked_up(build, tmp_path, monkeypatch, symlinks):
    [path] = album(tmp_path / "photos", [0])
    index = build([path, (5, tiny(5), {"n": np.int64(5), "deep": {"a": [1, None]}}), ("junk", b"no picture", {"a": 1})])
    (tmp_path / "link").symlink_to("photos")
    monkeypatch.chdir(tmp_path)
    assert list(index) == sorted([str(path), "5"])
    assert all(name in index for name in (5, "5", path, "photos/0.png", "link/0.png"))
    assert not any(name in index for name in ("junk", "photos", "", "a\0", None))
    assert (index[5].metadata, index[5].path, index[path].path) == ({"n": 5, "deep": {"a": [1, None]}}, None, path)
    with pytest.raises(KeyError, match=r"^junk is not in the index"):
        index["junk"]
    with pytest.raises(cbir.UnknownEntryError):
        index.annotate("junk", {"a": 1})


def test_giving_an_id_again_replaces_only_what_is_given(build, extractions):
    index = build({"a": (tiny(0), {"shelf": "b", "title": "Emma"}), "b": tiny(1)})
    index.add(("a", tiny(2)))
    index.add([("a", b"no picture", {"shelf": "lost"})])
    assert index["a"].metadata == {"shelf": "b", "title": "Emma"}
    index.add(("a", tiny(2), {"shelf": "c"}))
    extractions.clear()
    index.add(("b", tiny(1), {"shelf": "c"}))
    assert not extractions
    assert [hit.metadata for hit in index.search(tiny(2), where={"shelf": "c"})] == [{"shelf": "c"}] * 2


NESTED = []
for _ in range(40):
    NESTED = [NESTED]


@pytest.mark.parametrize(
    "metadata", ["b", {1: "b"}, {"": 1}, {"a": np.nan}, {"a": {1}}, {"a": "\ud800"}, {"a": NESTED}]
)
def test_what_is_not_json_is_refused_by_its_id(build, metadata):
    with pytest.raises(cbir.InputError, match="sku9"):
        build([("sku9", tiny(0), metadata)])


def test_it_survives_moves_edits_rebuilds_and_repair(build, tmp_path):
    paths = album(tmp_path / "photos", range(3))
    index = build([tmp_path / "photos", ("sku", tiny(3), {"n": 3, "m": 1})])
    for seed, path in enumerate(paths):
        index.annotate(path, {"n": seed, "m": 1})
    paths[0] = paths[0].rename(tmp_path / "photos/moved.png")
    save(paths[1], tiny(9))
    shutil.copy(paths[2], copy := tmp_path / "photos/copy.png")
    build()
    paths[2].unlink()
    build(rebuild=True)
    for damaged in (*index.directory.glob("parts/features-*"), index.store.catalogue):
        damaged.write_bytes(b"damaged")
    assert cbir.check(index.directory, repair=True).ok
    assert [index[name].metadata for name in (*paths[:2], copy, "sku")] == [{"n": n, "m": 1} for n in range(4)]
    assert cbir.check(index.directory).ok


def test_it_leaves_the_disk_with_its_entry(build, tmp_path):
    removed, deleted, _ = album(tmp_path / "photos", range(3))
    index = build([tmp_path / "photos", ("sku", tiny(3), {"a": "secret 0"}), ("twin", tiny(3), {"a": "secret 1"})])
    index.annotate(removed, {"a": "secret 2"})
    index.annotate(deleted, {"a": "secret 3"})
    assert all(b"secret %d" % number in on_disk(index.directory) for number in range(4))
    index.annotate("twin", {"a": None})
    index.remove(["sku", removed, deleted])
    assert b"secret" not in on_disk(build().directory)


@pytest.fixture
def load(build, tmp_path):
    index = build([*album(tmp_path / "photos", range(2)), ("7", tiny(2), {"kept": 1, "code": "old"})])

    def loaded(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        report = index.load_metadata(tmp_path / "table.csv")
        return [index[name].metadata for name in sorted(index, key="7".__eq__)], report

    return loaded


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('file,title,code\n0.png,"Été, NA",007\n1.png,None,7\n7,,\n', "utf-8-sig"),
        (
            "Stock list\r\nSaved;today\r\n\r\ntitle;code;id\r\nx;y;8\r\n;;7\r\nÉté, NA;007;0.PNG\r\nNone;7;1.png",
            "utf-8",
        ),
        ("\tpath\ttitle\tcode\n0\tphotos\\0.png\tÉté, NA\t007\n1\t./photos/1.png\tNone\t7\n2\t7\n", "utf-16"),
    ],
)
def test_a_table_as_people_save_it(load, text, encoding):
    expected = [{"title": "Été, NA", "code": "007"}, {"title": "None", "code": "7"}, {"kept": 1}]
    assert load(text, encoding)[0] == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.png,Emma\n1.png,Persuasion\n", "no header"),
        ("file,title\n0.png,Emma, a novel\n", "line 2: 'a novel' is under no heading"),
        ("file,title,title\n0.png,a,b\n", "2 columns are headed title"),
        ("file,title\n0.png,a\n1.png,b\n0.png,c\n", "lines 2 and 4"),
        ("file,title\n9.png,a\n", "no row"),
    ],
)
def test_an_ambiguous_table_changes_nothing(load, build, text, cause):
    with pytest.raises(cbir.InputError, match=cause):
        load(text)
    assert [build()[name].metadata for name in build() if name != "7"] == [{}, {}]


def test_from_a_table_to_the_rows_of_a_search(build, run, tmp_path):
    index = build(album(tmp_path / "photos", range(2)))
    (table := tmp_path / "t.csv").write_text("file,title,width\n0.png,=1+1,-3\n1.png,b,\n9.png,c,\n")
    status, output, notices = run("metadata", table, "-i", index.directory)
    assert (status, output) == (0, "Loaded title, width for 2 images; 1 row left out\n")
    assert "line 4: 9.png is not in the index" in notices
    queries = [save(tmp_path / "q" / name, tiny(seed)[8:, 16:]) for seed, name in enumerate(("a.png", "b/c.png"))]
    (tmp_path / "empty").mkdir()
    status, output, notices = run("search", tmp_path / "q", tmp_path / "empty", "--csv", "--all", "-i", index.directory)
    rows = list(csv.DictReader(io.StringIO(output)))
    assert [(row["query"], row["title"]) for row in rows] == [(str(queries[0]), "'=1+1"), (str(queries[1]), "b")]
    assert [int(rows[0][name]) for name in ("x", "y", "width", "height")] == pytest.approx([16, 8, 112, 88], abs=1)
    assert (rows[0]["metadata.width"], status, "found no images" in notices) == ("'-3", 1, True)


def test_a_row_for_each_occurrence(build):
    square = np.array([[0, 0], [4, 0], [4, 2], [0, 2]])
    twice = cbir.Hit("a", None, 0.5, True, 9, False, None, square - 1, outlines=np.array([square - 1, square + 10]))
    table, once = HitRows(build([])), cbir.Hit("b", None, 0.1, False, 0, False, None, None)
    write_rows(text := io.StringIO(), [table.heading, *table.of("q", [twice, once])])
    rows = list(csv.DictReader(io.StringIO(text.getvalue())))
    cells = [[row[name] for name in ("id", "rank", "occurrence", "x", "height")] for row in rows]
    assert cells == [["a", "1", "1", "-1", "2"], ["a", "1", "2", "10", "2"], ["b", "2", "", "", ""]]


def test_a_bad_image_does_not_lose_the_batch(library):
    index, paths = library
    with pytest.raises(cbir.ImageError, match=r"2 of 4 images failed \(images\[1\]: cannot read the bytes") as caught:
        index.search_many([paths[0], b"no picture", np.zeros((4, 4, 9)), paths[3]], k=1)
    assert [hits and hits[0].path for hits in caught.value.results] == [paths[0], None, None, paths[3]]
    assert list(caught.value.errors) == [1, 2]
