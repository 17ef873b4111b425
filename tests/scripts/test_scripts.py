import subprocess
import sys
from pathlib import Path

import cbir
from tests.helpers import album

SCRIPTS = Path(__file__).parents[2] / "scripts"


def script(name, *arguments):
    return subprocess.check_output([sys.executable, SCRIPTS / name, *arguments], text=True, timeout=600)


def test_build_index(tmp_path):
    album(tmp_path / "photos", range(2))
    script("build_index.py", tmp_path / "photos", "-i", tmp_path / "index")
    assert len(cbir.Index.open(tmp_path / "index")) == 2


def test_eval_pavlidis_without_arguments_says_what_it_left_out():
    output = script("eval_pavlidis.py", "--measure", "local", "--require", "1,3")
    assert "Left out: the roles D, E, G, H, K" in output
    assert "FAILS" not in output
