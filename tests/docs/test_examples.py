"""The tutorial and the guides, followed as a reader would: their commands and code run, and print what is shown."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from cbir.reranking import STAGES

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "docs/tutorial.md", *sorted((PROJECT / "docs/guides").glob("*.md"))]
SHOWN_ADDRESS = "http://127.0.0.1:8000/"


def is_shown(output, shown):
    """Compare all but spacing and measured numbers. An ellipsis stands for any text."""

    def plain(text):
        measured = r"\d+\.\d+( +\d+)? +[-\d]+,\S+|\d+ KB"  # a score with any inliers and its box, or a file's size
        return " ".join(re.sub(measured, "#", text.replace("\\", "/")).split())

    return re.fullmatch(".*".join(re.escape(piece.strip()) for piece in plain(shown).split("…")), plain(output))


class Reader:
    """Carries out the blocks of one page, in order."""

    def __init__(self, run, monkeypatch, servers):
        self._run, self._monkeypatch, self._servers = run, monkeypatch, servers
        self._names, self._address = {}, None

    def python(self, code):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
        else:
            exec(code, self._names)

    def sh(self, lines):
        for line in lines.splitlines():
            self._command(line)

    def console(self, session):
        for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE):
            output = self._command(line)
            assert not shown or is_shown(output, shown), f"{line} printed:\n{output}"

    def csv(self, rows):
        assert Path("samples/truth.csv").read_text().startswith(rows)

    def _command(self, line):
        match shlex.split(os.path.expandvars(line.partition(" > ")[0])):
            case ["pip", "install", _] | ["python", "docs/samples.py"]:
                return ""  # done before any page is read
            case ["export", setting]:
                return self._monkeypatch.setenv(*setting.split("="))
            case ["cbir", "serve", *options]:
                return self._serve(options)
            case ["cbir", *arguments]:
                status, output, notices = self._run(*arguments)
                assert status == 0, notices
                return output
            case ["curl", *arguments]:
                if not shutil.which("curl"):
                    pytest.skip("curl is not installed")
                arguments = [each.replace(SHOWN_ADDRESS, self._address) for each in arguments]
                command = ["curl", "--fail", "--noproxy", "*", "--max-time", "300", *arguments]
                return subprocess.run(command, capture_output=True, text=True, check=True).stdout
        pytest.fail(f"cannot run {line!r}")

    def _serve(self, options):
        pytest.importorskip("uvicorn")
        self._monkeypatch.setenv("PYTHONPATH", str(PROJECT))
        command = [sys.executable, "-m", "cbir", "serve", *options, "--port", "0"]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self._servers.enter_context(server)
        self._servers.callback(server.kill)
        self._address = next(filter(None, (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stdout)))[0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_can_be_followed(page, run, tmp_path, monkeypatch):
    if page.stem == "leaks":
        pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(STAGES, "_rows", dict(STAGES._rows))
    monkeypatch.setattr(sys, "path", list(sys.path))
    runpy.run_path(str(PROJECT / "docs/samples.py"), run_name="__main__")
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    assert blocks
    with ExitStack() as servers:
        reader = Reader(run, monkeypatch, servers)
        for language, text in blocks:
            getattr(reader, language)(text)


def test_another_verdict_or_count_is_not_what_is_shown():
    shown = "2 hits\n1  verified  4.5  566  9,1,7,7  …/a.jpg\n"
    assert is_shown("2 hits\n1 verified 14.25 50 -9,1,70,7 /photos/a.jpg", shown)
    assert not is_shown("2 hits\n1 likely 4.5 566 9,1,7,7 /photos/a.jpg", shown)
    assert not is_shown("3 hits\n1 verified 4.5 566 9,1,7,7 /photos/a.jpg", shown)
