import io
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

import cbir
from cbir.cli import main
from cbir.cli.listing import read_listing
from tests.helpers import photo, save

NAMES = ["été/café.jpg", "a, b.jpg"]


@pytest.fixture(params=["NFC", "NFD"])
def files(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [tmp_path / unicodedata.normalize(request.param, name) for name in NAMES]
    paths[0].parent.mkdir()
    (tmp_path / "a").mkdir()
    for path in paths:
        path.touch()
    return paths


def listed(content):
    Path("list.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [Path(path).absolute() for path in read_listing("list.txt")]


@pytest.mark.parametrize(
    "content",
    [
        "été/café.jpg\na, b.jpg",
        "e\u0301te\u0301/café.jpg\ra, b.jpg",
        "été\\café.jpg\r\na, b.jpg\r\n".encode("cp1252"),
        "\r\nFullName   \r\n--------   \r\nété/café.jpg\r\na, b.jpg   \r\n".encode("utf-16"),
        '\ufeff"path"\n"été/café.jpg"\n"a, b.jpg"\n',
        "'été/café.jpg'\n\u201ca, b.jpg\u201d\n",
        'My photos,,\n,,\nlabel,path,\na,été/café.jpg,\na,"a, b.jpg",\n',
    ],
)
def test_the_same_list_however_it_was_saved(files, content):
    assert all(os.path.samefile(*pair) for pair in zip(listed(content), files, strict=True))


def test_file_urls(files):
    assert listed(f"{files[0].as_uri()}\n{files[1].as_uri().replace('://', '://localhost')}\n") == files


def test_a_lost_photo_is_neither_a_heading_nor_a_folder(files):
    assert [path.name for path in listed("lost.jpg\na, lost.jpg\n")] == ["lost.jpg", "a, lost.jpg"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse this name")
def test_names_in_two_encodings(files):
    Path(old := os.fsdecode(b"caf\xe9.jpg")).touch()
    assert listed(b"\n".join(map(os.fsencode, (old, files[0])))) == [Path(old).absolute(), files[0]]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not take file names from the locale")
def test_a_list_under_an_ascii_locale(files):
    script = "import os, cbir.cli.listing as l; print([*map(os.path.exists, l.read_listing('-'))])"
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": cbir.__path__[0] + "/.."}
    names = "\n".join([*NAMES, "lost é.jpg"]).encode()
    result = subprocess.run([sys.executable, "-c", script], input=names, capture_output=True, env=os.environ | locale)
    assert result.stdout == b"[True, True, False]\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "search a.jpg -k 1 -k2",
        "search a.jpg --mirror --no-mirror",
        "info -i one --index=two",
        "index --from a --from b",
        "index --relocate a b --relocate c d",
        "words search sky -k 1 -k 2",
    ],
)
def test_one_value_given_twice_is_wrong_usage(run, arguments):
    status, _, err = run(*arguments.split())
    assert (status, "given 2 times" in err, f"Usage: cbir {arguments.split()[0]}" in err) == (2, True, True)


@pytest.mark.parametrize("arguments", ["info --json --json", "index --exclude a --exclude b", "search -- -k -k"])
def test_what_may_be_repeated(run, arguments):
    assert run(*arguments.split())[0] == 1  # there is no index


def test_pairs_are_utf_8_on_any_console(build, tmp_path, monkeypatch):
    index = build([save(tmp_path / "photos" / name, photo(0)) for name in ("é.png", "猫.png")])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252", newline="\r\n"))
    with pytest.raises(SystemExit):
        main(["pairs", "-i", str(index.directory)])
    assert printed.getvalue() == "é.png 猫.png\n".encode()
