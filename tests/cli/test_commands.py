import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.helpers import album, photo, save, tiny


def test_the_life_of_an_index(run, tmp_path):
    paths = album(tmp_path / "photos", range(3))
    (tmp_path / "photos/bad.jpg").write_text("no")
    (tmp_path / "photos/notes.txt").write_text("no")
    status, out, err = run("index", tmp_path / "photos")
    assert (status, "3 added, 1 skipped" in out, "1 .txt" in out, "bad.jpg: not an image" in err) == (
        0,
        True,
        True,
        True,
    )
    assert "bad.jpg: not an image" in run("info")[1]
    assert run("remove", paths[0])[:2] == (0, "Removed 1 image; 2 left\n")
    (tmp_path / "photos").rename(tmp_path / "moved")
    assert "2 unchanged" in run("index", "--relocate", tmp_path / "photos", tmp_path / "moved")[1]
    assert json.loads(run("info", "--json")[1])["folders"] == [str(tmp_path / "moved")]
    assert run("check")[:2] == (0, "No damage found\n")
    (victim := next(tmp_path.glob("default-index/parts/features-*"))).unlink()
    status, out, _ = run("check")
    assert (status, victim.name in out, run("check", "--repair")[0], run("check")[0]) == (1, True, 0, 0)


def test_search_as_a_table_and_as_json(run, library, tmp_path):
    index, paths = library
    query = save(tmp_path / "mirror.png", photo(3)[:, ::-1])
    heading, _, first, second = run("search", query, "-i", index.directory, "-k", 2)[1].splitlines()
    assert (heading, "verified" in second) == (f"{query}: 1 verified hit", False)
    assert first.split()[1:3] + first.split()[-2:] == ["verified,", "mirrored", "0,0,320,240", str(paths[3])]
    out = run("search", query, paths[4], "-i", index.directory, "--all", "--json", "--region", "20,30,200,150")[1]
    hits = [json.loads(line) for line in out.splitlines()]
    assert [(hit["query"], hit["path"], hit["mirrored"]) for hit in hits] == [
        (str(query), str(paths[3]), True),
        (str(paths[4]), str(paths[4]), False),
    ]
    assert np.allclose(hits[0]["outline"][0], (300, 30), atol=1)
    assert "no verified match" in run("search", save(tmp_path / "new.png", photo(99)), "-i", index.directory)[1]


def test_failures_are_one_line(run, library, tmp_path):
    index, paths = library
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        (["search", paths[0]], "no index"),
        (["search", tmp_path / "gone.jpg", "-i", index.directory], "gone.jpg: no such file"),
        (["search", paths[0], "-i", index.directory, "--region", "900,0,5,5"], "outside the 320x240 image"),
        (["index", tmp_path / "empty"], "no images"),
        (["index", "--from", tmp_path / "list.txt"], "list.txt"),
    ]:
        status, out, err = run(*arguments)
        assert (status, out, len(err.splitlines()), cause in err) == (1, "", 1, True)


@pytest.mark.parametrize("wrong", [["--region", "1,2"], ["--method", "no"], ["-k", "0"], ["--all", "--no-verify"]])
def test_wrong_usage(run, wrong):
    assert run("search", "a.jpg", *wrong)[0] == 2


def test_one_bad_query_does_not_stop_the_others(run, library):
    status, out, _ = run("search", "gone.jpg", library[1][0], "-i", library[0].directory)
    assert (status, "1 verified hit" in out) == (1, True)


def test_a_list_as_windows_saves_it_with_one_photo_lost(run, tmp_path):
    first, second = album(tmp_path / "my photos", range(2))
    (tmp_path / "list.txt").write_text(
        f'\ufeff{first} \r\n\r\n"{second}"\r\n{tmp_path}/lost.jpg\r\n', "utf-8", newline=""
    )
    assert "2 added, 1 skipped" in run("index", "--from", tmp_path / "list.txt")[1]
    run("remove", first)
    assert run("index", "--from", tmp_path / "list.txt")[1].startswith("1 image in")
    assert run("index", first)[1].startswith("2 images in")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse this name")
def test_names_stay_text(run, tmp_path):
    path = save(tmp_path / "photos" / "[red]$\\x$\x1b[2J\n\udcff写.png", tiny(0))
    run("index", path.parent)
    status, out, _ = run("search", path, "--plot", tmp_path / "plot.png")
    assert (status, len(out.splitlines()), r"[red]$\x$\x1b[2J\n\udcff写.png" in out) == (0, 3, True)
    assert json.loads(run("search", path, "--json")[1])["path"] == str(path)


@pytest.mark.parametrize("suffix", ["png", "JPG", "pdf", "svg"])
def test_a_plot_replaces_a_plot_but_never_a_photo(run, library, tmp_path, suffix):
    index, paths = library
    search = ("search", paths[0], "-i", index.directory, "-k", 1, "--plot")
    assert [run(*search, tmp_path / f"plot.{suffix}")[0] for _ in range(2)] == [0, 0]
    before = paths[1].read_bytes()
    assert (run(*search, paths[1])[0], paths[1].read_bytes()) == (1, before)


def test_eval_folders(run, tmp_path):
    for seed in range(3):
        save(tmp_path / f"set/{seed}/whole.png", photo(seed))
        save(tmp_path / f"set/{seed}/part.png", photo(seed)[40:, 60:])
    result = json.loads(run("eval", "folders", tmp_path / "set", "--json")[1])
    assert (result["score"], result["queries"], (tmp_path / "default-index").exists()) == (100, 6, False)


def test_demo(run, tmp_path):
    status, out, _ = run("demo", "--plot", tmp_path / "demo.png")
    first, second = out.splitlines()[2:4]
    assert (status, "2 verified hits" in out, first.endswith("motorcycle.jpg")) == (0, True, True)
    assert ("mirrored" in second, second.endswith("postcard.jpg")) == (True, True)
    assert Image.open(tmp_path / "demo.png").width > 1000


def test_a_search_imports_nothing_heavy_that_it_does_not_use(library):
    program = "import cbir, sys; cbir.Index.open(sys.argv[1]).search(sys.argv[2]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program, library[0].directory, library[1][0]], text=True)
    heavy = {
        "faiss",
        "sklearn",
        "skimage",
        "matplotlib",
        "rich",
        "torch",
        "transformers",
        "scipy.linalg",
        "scipy.special",
    }
    assert not heavy & set(loaded.split())


def test_ctrl_c_inside_a_clean_up_callback_still_stops_the_command(tmp_path):
    program = """
import signal, time, weakref
import cbir, cbir.__main__

def build(*arguments, **options):
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
    for _ in range(1000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
cbir.Index.build = build
cbir.__main__.run()
"""
    done = subprocess.run([sys.executable, "-c", program, "index", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr.split(".")[0], "Traceback" in done.stderr) == (130, "Interrupted", False)
