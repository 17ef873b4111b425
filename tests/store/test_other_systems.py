"""What Windows, shares and older libraries do differently."""

import errno
import os
import sqlite3
import stat
from pathlib import PureWindowsPath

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
