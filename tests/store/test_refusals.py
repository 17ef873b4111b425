import json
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
    assert not [path for path in (tmp_path / "index").rglob("*") if path.is_file() and path.stat().st_size]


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
    assert (len(index), index.add([("b", tiny(1))]).added, best(index, tiny(1))) == (1, 1, "b")


def test_other_build_options_are_refused(build):
    index = build([("a", tiny(0))])
    with pytest.raises(cbir.InputError, match="max_side 128"):
        build([("b", tiny(1))], max_side=200)
    assert (len(index), index.options.max_side) == (1, 128)


@pytest.mark.skipif(sys.platform != "linux", reason="drops root's right to ignore permissions the Linux way")
def test_a_read_only_index_can_be_searched_by_a_method_whose_parts_it_lacks(build, tmp_path):
    paths = album(tmp_path / "photos", range(3))
    folder, path = build(paths).directory, paths[1]
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    command = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command += [sys.executable, "-m", "cbir"]
    asked = ["search", path, "-i", folder, "--method", "lsh", "--no-verify", "--json"]
    search = subprocess.run([*command, *asked], capture_output=True, text=True)
    write = subprocess.run([*command, "remove", path, "-i", folder], capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    assert (write.returncode, "permission" in write.stderr, "Traceback" in write.stderr) == (1, True, False)
    assert search.returncode == 0, search.stderr
    found = [(hit["id"], hit["score"]) for hit in map(json.loads, search.stdout.splitlines())]
    writable = cbir.Index.open(folder).search(path, method="lsh", verify=False)
    assert found == [(hit.id, pytest.approx(hit.score)) for hit in writable]
    assert found[0][0] == str(path)
