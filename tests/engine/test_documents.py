"""PDFs and videos, from a folder to hits."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cbir
from cbir.engine.showing.gallery import Gallery
from cbir.engine.updating import extraction as extraction
from cbir.engine.updating import ingest
from cbir.errors import ImageError
from cbir.images import formats
from tests.films import film, held, scans
from tests.helpers import album, best, encoded, entries_of, photo, tiny


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Photos 0 and 1, pages 10 to 12, and a film of 20 for 35 seconds, 21, 20 again and 22."""
    pytest.importorskip("av")
    folder = tmp_path_factory.mktemp("archive")
    album(folder / "all", range(2))
    scans(folder / "all/box.pdf", [photo(10), photo(11), photo(12)])
    film(folder / "all/film.mp4", held([*[photo(20)] * 7, photo(21), photo(20), photo(22)], 5, 2))
    return cbir.Index.build(folder / "index", [folder / "all"], max_side=320), folder / "all"


def test_a_page_is_found_and_any_page_is_a_query(archive):
    index, folder = archive
    [hit] = index.search(photo(11)[40:200, 100:300], verified_only=True)
    assert (hit.path.name, hit.page, hit.seconds) == ("box.pdf", 2, None)
    assert np.abs(hit.outline[[0, 2]] - [[100, 40], [300, 200]]).max() < 3
    [hit] = index.search(folder / "box.pdf", page=3, region=(50, 60, 200, 150), verified_only=True)
    assert (hit.page, np.abs(hit.outline[0] - [50, 60]).max() < 2) == (3, True)
    others = index.search(folder / "box.pdf", None, page=2, exclude_self=True)
    assert {hit.page for hit in others} == {None, 1, 3}
    with pytest.raises(ImageError, match=r"box\.pdf.*no page 4; its last is 3"):
        index.search(folder / "box.pdf", page=4)


@pytest.mark.parametrize("asked", [{"page": 0}, {"page": 1.5}, {"seconds": np.nan}, {"page": 1, "seconds": 0}])
def test_a_page_or_time_that_cannot_be(asked, archive):
    with pytest.raises(cbir.InputError):
        archive[0].search(archive[1] / "film.mp4", **asked)


def test_neighbouring_frames_are_one_hit_and_a_return_is_another(archive):
    index, folder = archive
    assert sum(entry.seconds is not None and entry.seconds < 35 for entry in entries_of(index)) == 4
    first, second = sorted(hit.seconds for hit in index.search(photo(20), None, verified_only=True))
    assert (first < 35, 40 <= second < 45) == (True, True)
    every = index.search(photo(20), None)
    assert [index.search(photo(20), k) for k in range(1, 5)] == [every[:k] for k in range(1, 5)]
    assert sum(hit.seconds is not None and hit.seconds < 35 for hit in index.search(photo(20), verify=False)) <= 2
    assert 35 <= index.search(folder / "film.mp4", seconds=39.9)[0].seconds < 40


def test_pairs_leave_them_out_with_a_notice(archive, caplog):
    assert archive[0].pairs() == [("0.png", "1.png")]
    assert f"left out {len(archive[0]) - 2} page(s) and video frame(s)" in caplog.text


def test_the_command_and_its_plot(archive, run, tmp_path, monkeypatch):
    from matplotlib.axes import Axes

    (index, folder), shown = archive, []
    monkeypatch.setattr(Axes, "imshow", lambda self, pixels, **options: shown.append(pixels))
    common = "-i", index.directory, "--all", "--plot", tmp_path / "plot.png"
    assert "box.pdf (page 2)" in run("search", folder / "box.pdf", "--page", 2, *common)[1]
    assert 45 <= json.loads(run("search", folder / "film.mp4", "--seconds", 47, "--json", *common)[1])["seconds"] < 50
    for pixels, seed in zip(shown, (11, 11, 22, 22), strict=True):
        assert np.abs(pixels.mean(axis=(0, 1)) - photo(seed).mean(axis=(0, 1))).max() < 3


def test_the_server(archive):
    pytest.importorskip("fastapi")
    from fastapi.testclient import TestClient

    from cbir.web.app import create_app

    (index, folder), client = archive, TestClient(create_app(archive[0]), base_url="http://localhost")

    def hits(name, **fields):
        return client.post("/api/search", files={"image": (folder / name).read_bytes()}, data=fields).json()

    [page], [frame] = hits("box.pdf", page=3, k=1)["hits"], hits("film.mp4", seconds=36, k=1)["hits"]
    assert (page["page"], best(index, client.get(page["url"]).content)) == (3, str(folder / "box.pdf"))
    assert index.search(client.get(frame["url"]).content)[0].seconds == frame["seconds"]
    assert client.post("/api/match", data={"key": frame["key"], "hit": frame["key"]}).json()["verified"]
    assert "no page 9" in hits("box.pdf", page=9)["detail"]


def test_an_index_of_the_last_release_picks_them_up_and_says_so(tmp_path, caplog, monkeypatch):
    pytest.importorskip("av")
    folder = shutil.copytree(Path(__file__).parents[1] / "store/format-2", tmp_path / "old")
    scans(folder / "photos/box.pdf", [photo(10)])
    film(folder / "photos/film.mp4", held([photo(20)]))
    with monkeypatch.context() as patch:
        patch.setattr(formats, "_installed", lambda extra: False)
        assert cbir.Index.build(folder / "projected").last_update.added == 1
    assert ("1 .mp4 file(s): reading them needs the video extra" in caplog.text, "about to" in caplog.text) == (1, 0)
    heard = []
    index = cbir.Index.build(folder / "projected", progress=lambda *stage: heard.append(caplog.text))
    assert "about to read 1 video(s)" in heard[0]
    assert (index.search(photo(10))[0].page, index.search(photo(20))[0].path.name) == (1, "film.mp4")


class TestALongFile:
    @pytest.fixture(autouse=True)
    def book(self, tmp_path, monkeypatch):
        monkeypatch.setattr(ingest, "BATCH", 2)
        monkeypatch.setattr("cbir.images.readers._CHUNK_PAGES", 2)
        return scans(tmp_path / "book.pdf", [tiny(seed) for seed in range(7)])

    @staticmethod
    def pages(index):
        return [entry.page for entry in entries_of(index)]

    @pytest.mark.parametrize("named", [False, True])
    def test_is_committed_as_it_goes_and_completed_after_an_interruption(self, named, book, build, tmp_path):
        def interrupt(stage, done, total):
            if (stage, done) == ("A long file", 1):
                raise KeyboardInterrupt

        given = [("book", book) if named else book]
        with pytest.raises(KeyboardInterrupt):
            build(given, progress=interrupt)
        assert self.pages(cbir.Index.open(tmp_path / "index")) == [1, 2, 3, 4]
        index = build(given)
        assert (self.pages(index), index.search(tiny(6))[0].page, index.skipped) == ([*range(1, 8)], 7, [])
        assert (build(given).last_update.unchanged, cbir.check(index.directory).ok) == (1, True)

    @pytest.mark.parametrize(("transient", "pages"), [(False, [1, 2, 5, 6, 7]), (True, [1, 2])])
    def test_names_a_fault_once(self, transient, pages, book, build, monkeypatch):
        def failing(image, *arguments, load_pages=extraction.load_pages):
            for excerpt, picture in load_pages(image, *arguments):
                yield excerpt, ImageError(image, "bad", transient) if excerpt.locator.page in (3, 4) else picture

        with monkeypatch.context() as patch:
            patch.setattr(extraction, "load_pages", failing)
            index = build([book])
        assert (self.pages(index), index.last_update.added, len(index.last_update.skipped)) == (pages, 1, 1)
        assert len(build()) == (7 if transient else 5)

    def test_keeps_its_keys_through_an_interrupted_rebuild(self, book, build):
        def interrupt(stage, done, total):
            if (stage, done) == ("A long file", 1):
                raise KeyboardInterrupt

        before = [(entry.page, entry.key) for entry in entries_of(build([book]))]
        with pytest.raises(KeyboardInterrupt):
            build(rebuild=True, max_side=160, progress=interrupt)
        index = build(rebuild=True, max_side=160)
        assert [(entry.page, entry.key) for entry in entries_of(index)] == before
        assert (index.search(tiny(6))[0].page, cbir.check(index.directory).ok) == (7, True)


def test_a_video_under_an_id_keeps_a_preview_of_each_shot(build, tmp_path):
    pytest.importorskip("av")
    index = build([("clip", path := film(tmp_path / "a.mp4", held([tiny(0), tiny(1)])))])
    path.unlink()
    gallery = Gallery(index)
    assert [index.search(gallery.jpeg(entry.key, 128))[0].seconds // 2 for entry in entries_of(index)] == [0, 1]
    assert build(rebuild=True).search(tiny(1))[0].seconds // 2 == 1


def test_open_files_are_images(build, tmp_path):
    class Download(io.BytesIO):
        def seekable(self):
            return False

    [path] = album(tmp_path, [0])
    with open(path, "rb") as file:
        index = build(("opened", file))
        assert (best(index, file), file.closed, file.tell()) == ("opened", False, 0)
    (written := io.BytesIO()).write(encoded(tiny(1), "PNG"))
    index.add([("written", written)])
    assert index.search(Download(written.getvalue()), method="lbp")[0].id == "written"
    assert cbir.match(written, tiny(1)).verified
    with pytest.raises(ImageError, match=r"0\.png.*closed"):
        index.search(file)
    with open(path) as text, pytest.raises(cbir.InputError, match=r'0\.png does not give bytes; open it with "rb"'):
        index.search(text)


@pytest.mark.parametrize("shape", [(1, 384), (384, 1), (4, 768), (500, 2), (1, 384, 3)])
def test_vectors_are_no_picture(shape, library):
    with pytest.raises(ImageError, match="vectors or points, not of a picture"):
        library[0].search(np.random.default_rng(0).random(shape))
