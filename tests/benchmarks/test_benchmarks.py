import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.__main__ import NAMES

PROJECT = Path(__file__).parents[2]


def test_the_docs_give_the_command_of_every_benchmark_and_of_no_other():
    text = " ".join(page.read_text(encoding="utf-8") for page in (PROJECT / "docs").glob("*.md"))
    assert set(re.findall(r"python -m benchmarks (\w+)", text)) == set(NAMES)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the stress run forks")
def test_kills_and_write_errors_lose_nothing():
    command = [sys.executable, "-m", "benchmarks", "crashes", "--trials", "5", "--damaged", "16"]
    output = subprocess.check_output(command, cwd=PROJECT, text=True, timeout=600)
    assert (output.count("5 writers cut short"), "damaged and repaired: 16 " in output) == (4, True)
