import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import cbir
from cbir.store import Store, Writer
from tests.helpers import album, best, tiny


def test_a_missing_index_is_not_created_by_reading_or_by_a_failed_build(tmp_path, build):
    (tmp_path / "empty").mkdir()
    for paths, cause in (([tmp_path / "empty"], "no images"), ([tmp_path / "typo"], "typo does not exist")):
        with pytest.raises(cbir.InputError, match=cause):
            build(paths)
    for attempt in (build, lambda: cbir.Index.open(tmp_path / "index"), lambda: cbir.check(tmp_path / "index")):
        with pytest.raises(cbir.IndexNotFoundError, match="cbir index"):
            attempt()


def test_a_folder_of_other_things_is_left_alone(tmp_path, build):
    paths = album(tmp_path / "index", [0])
    with pytest.raises(cbir.InputError, match="not empty and is not an index"):
        build(paths)
    assert list((tmp_path / "index").iterdir()) == paths


def test_a_newer_format_is_refused_untouched(build):
    catalogue = build([("a", tiny(0))]).directory / "catalogue.sqlite"
    with closing(sqlite3.connect(catalogue)) as db:
        db.execute("PRAGMA user_version = 99")
    before = catalogue.read_bytes()
    for attempt in (
        build,
        lambda: cbir.Index.open(catalogue.parent),
        lambda: cbir.check(catalogue.parent, repair=True),
    ):
        with pytest.raises(cbir.IndexVersionError, match="version 99"):
            attempt()
    assert catalogue.read_bytes() == before


def test_a_second_writer_is_refused_and_a_reader_is_not(build):
    index = build([("a", tiny(0))])
    with Writer.locked(Store(index.directory)):
        with pytest.raises(cbir.IndexLockedError, match="another process"):
            index.add([("b", tiny(1))])
        assert best(index, tiny(0)) == "a"


def test_other_build_options_are_refused(build):
    build([("a", tiny(0))])
    with pytest.raises(cbir.InputError, match="max_side 128"):
        build(max_side=200)


@pytest.mark.skipif(sys.platform != "linux", reason="drops root's right to ignore permissions the Linux way")
def test_a_read_only_index_can_be_searched_by_every_method(build, tmp_path):
    [path] = album(tmp_path / "photos", [0])
    folder = build([path]).directory
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    before = sorted(folder.rglob("*"))
    command = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command += [sys.executable, "-m", "cbir"]
    search = subprocess.run([*command, "search", path, "-i", folder, "--method", "lsh"], capture_output=True, text=True)
    write = subprocess.run([*command, "remove", path, "-i", folder], capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    assert "1 verified hit" in search.stdout
    assert (write.returncode, "permission" in write.stderr) == (1, True)
    assert sorted(folder.rglob("*")) == before
