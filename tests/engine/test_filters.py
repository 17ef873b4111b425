"""Filter by place, time and metadata."""

import io
import os
import shutil
from datetime import date, datetime
from pathlib import Path

import pytest
from PIL import ExifTags, Image

import cbir
from cbir.engine.snapshot import entries
from tests.helpers import encoded, photo, save, tiny

FILES = {
    "2019/a.jpg": "2019:03:01 10:00:00",
    "2019/Exports/a.jpg": "2019:12:31 23:59:59",
    "2020/b.jpg": "2020:06:30 08:00:00",
    "2020 copy/c.jpg": "2020:07:01 00:00:00",
    "cafe\u0301/d.jpg": None,
}
ENTRIES = {"sku1": {"shelf": "b", "year": 1999, "tags": ["old", 7]}, "sku2": {"shelf": "c", "year": "1999"}}


def exif_of(time):
    exif = Image.Exif()
    exif[ExifTags.Base.DateTime] = "2024:01:01 00:00:00"  # when it was last edited
    if time:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = time
    return exif.tobytes()


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    """An index in which every image matches `photo(0)`."""
    folder = tmp_path_factory.mktemp("views")
    for at, (name, time) in enumerate(FILES.items()):
        save(folder / "photos" / name, photo(0)[4 * at :], exif=exif_of(time))
    given = [
        (name, encoded(photo(0)[:, 9 * at :], "PNG", exif=exif_of(f"202{at}:01:01 12:00:00")), metadata)
        for at, (name, metadata) in enumerate(ENTRIES.items(), 1)
    ]
    (folder / "link").symlink_to(folder / "photos")
    return cbir.Index.build(folder / "index", [folder / "photos", *given], max_side=160)


def names(hits):
    return {hit.id.replace(os.sep, "/").partition("/photos/")[2] or hit.id for hit in hits}


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"within": "photos/2020"}, {"2020/b.jpg"}),
        ({"within": [Path("link/2020/"), "photos/2019/a.jpg"]}, {"2020/b.jpg", "2019/a.jpg"}),
        ({"within": "photos/caf\u00e9"}, {"cafe\u0301/d.jpg"}),
        ({"within": "."}, set(FILES)),
        ({"within": []}, set()),
        ({"within": "photos/2019", "without": "exports"}, {"2019/a.jpg"}),
        ({"without": ["20*", "sku1"]}, {"cafe\u0301/d.jpg", "sku2"}),
        ({"without": "*.JPG"}, set(ENTRIES)),
        ({"taken": "2019..2020-06"}, {"2019/a.jpg", "2019/Exports/a.jpg", "2020/b.jpg"}),
        ({"taken": "..2019-12-30"}, {"2019/a.jpg"}),
        ({"taken": (date(2020, 7, 1), None)}, {"2020 copy/c.jpg", *ENTRIES}),
        ({"taken": 2021}, {"sku1"}),
        ({"where": {"shelf": "b"}}, {"sku1"}),
        ({"where": {"Year": 1999}}, set(ENTRIES)),
        ({"where": ["shelf=b", "shelf=c", "tags=7"]}, {"sku1"}),
        ({"where": {"shelf": ["b", "c"]}, "taken": "2022.."}, {"sku2"}),
        ({"where": {"shelf": '"b"'}}, set()),
    ],
)
def test_each_condition(views, monkeypatch, filters, expected, request):
    if "link" in str(filters):
        request.getfixturevalue("symlinks")
    monkeypatch.chdir(views.directory.parent)
    assert names(views.search(photo(0), None, verified_only=True, **filters)) == expected


@pytest.mark.parametrize(
    "filters",
    [{"taken": text} for text in ("", "..", "2020..2019", "01/02/2020", "2019-13", "2019..2020..2021")]
    + [{"where": "shelf"}, {"where": {"shelf": object()}}, {"within": [3]}, {"without": ""}],
)
def test_a_bad_condition_is_refused(views, filters):
    with pytest.raises(cbir.InputError):
        views.search(photo(0), **filters)


def test_a_condition_that_names_nothing_is_pointed_out(views, caplog):
    assert views.search(photo(0), within="/nowhere", where={"shelve": "b"}) == []
    assert os.path.abspath("/nowhere") in caplog.text
    assert "'shelve'" in caplog.text


def test_hits_carry_their_time_and_metadata(views):
    [hit] = views.search(photo(0), where={"shelf": "b"})
    assert (hit.taken, hit.metadata) == (datetime(2021, 1, 1, 12), ENTRIES["sku1"])
    assert hit.to_json()["taken"] == "2021-01-01T12:00:00"


def test_pairs_are_among_those_left_and_keep_their_names(views, run):
    status, output, _ = run("pairs", "-i", views.directory, "--taken", "2019")
    assert (status, output) == (0, "2019/Exports/a.jpg 2019/a.jpg\n")


def test_keyword_search_is_narrowed_before_its_cut(build, run):
    index = build([(f"{seed}", tiny(seed), {"odd": bool(seed % 2)}) for seed in range(4)])
    index.words.learn({"0": "pet", "1": "cup", "2": "pet", "3": "pet"}, segmenter="grid")
    assert [hit.id for hit in index.words.search("pet", 1, where={"odd": True})] == ["3"]
    assert run("words", "search", "pet", "-k", 1, "--where", "odd=true", "-i", index.directory)[1].endswith(" 3\n")


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "PIL"])
def test_capture_time_in_each_format(build, file_format):
    content = encoded(tiny(0), file_format.replace("PIL", "JPEG"), exif=exif_of("2001:02:03 04:05:06"))
    index = build([("a", Image.open(io.BytesIO(content)) if file_format == "PIL" else content)])
    assert index.search(tiny(0))[0].taken == datetime(2001, 2, 3, 4, 5, 6)


def test_an_unset_clock_gives_way_to_xmp(build):
    xmp = b'<x:xmpmeta><rdf:Description photoshop:DateCreated="1987-05-04T10:11:12+02:00"/></x:xmpmeta>'
    unset = exif_of("0000:00:00 00:00:00")
    index = build({"a": encoded(tiny(0), "JPEG", exif=unset, xmp=xmp), "b": encoded(tiny(1), "JPEG", exif=unset)})
    assert [index.search(tiny(seed))[0].taken for seed in (0, 1)] == [datetime(1987, 5, 4, 10, 11, 12), None]


def test_an_older_index_gets_its_capture_times_without_extraction(tmp_path, extractions, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "store/format-2", tmp_path / "old")
    monkeypatch.setattr(entries, "capture_time", lambda path: datetime(2000 + int(Path(path).stem), 1, 1))
    index, query = cbir.Index.open(tmp_path / "old/projected"), tmp_path / "old/photos/1.png"
    assert [hit.taken.year for hit in index.search(query, taken="2001")] == [2001]
    extractions.clear()
    cbir.Index.build(index.directory)
    assert not extractions
    monkeypatch.undo()  # the files themselves have no EXIF
    assert [hit.taken.year for hit in index.search(query, taken="2001")] == [2001]
