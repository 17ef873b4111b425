"""What Windows, shares and older libraries do differently."""

import errno
import os
import sqlite3
import stat
import sys
from pathlib import Path, PureWindowsPath

import pytest

import cbir
from cbir.store import connection
from tests.helpers import best, tiny


def test_a_unc_path_has_no_authority_in_its_uri():
    uri = connection.uri_of(PureWindowsPath(r"\\nas\photos\my index?\catalogue.sqlite"))
    assert uri == "file:////nas/photos/my%20index%3F/catalogue.sqlite?mode=rw"
    assert (
        connection.uri_of(PureWindowsPath(r"C:\index\catalogue.sqlite")) == "file:///C:/index/catalogue.sqlite?mode=rw"
    )


def test_a_share_that_cannot_flush_a_folder(build, monkeypatch):
    def flush(descriptor, real=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        real(descriptor)

    monkeypatch.setattr(os, "fsync", flush)
    assert best(build([("entry", tiny(0))]), tiny(0)) == "entry"


def test_nothing_needs_sqlite_3_35(build, monkeypatch):
    class Older(sqlite3.Connection):
        serialize = deserialize = None

        def execute(self, statement, *values):
            assert "RETURNING" not in statement
            return super().execute(statement, *values)

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *given, **named: connect(*given, **named, factory=Older))
    index = build([("entry", tiny(0)), ("other", tiny(1))])
    assert (index.remove("other"), cbir.check(index.directory).ok) == (1, True)


def test_sqlite_gets_no_option_by_position(build, monkeypatch):
    """Python 3.15 refuses that."""
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda database, **named: connect(database, **named))
    assert len(build([("entry", tiny(0))])) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="imitates Windows through /proc")
def test_a_mapped_file_is_unmapped_before_it_is_deleted(build, monkeypatch):
    def is_mapped(path):
        return str(path) in Path("/proc/self/maps").read_text()

    def refusing(path, missing_ok=False, unlink=Path.unlink):
        if is_mapped(path):
            raise PermissionError(errno.EACCES, "Sharing violation")
        unlink(path, missing_ok)

    monkeypatch.setattr(Path, "unlink", refusing)
    index = build([(seed, tiny(seed)) for seed in range(2)])
    assert best(index, tiny(0)) == "0"
    build().remove("0")
    assert {path.name for path in index.store.part_files()} == {file.name for file in index.store.state().files()}
    assert (best(index, tiny(1)), is_mapped(index.directory)) == ("1", True)
    index.close()
    assert not is_mapped(index.directory)
