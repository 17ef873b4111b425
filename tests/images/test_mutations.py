import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize("kind", ["psd", "png", "jpeg", "tiff", "boxes", "movie", "sidecar"])
def test_a_damaged_file_ends_in_a_result_or_a_clear_error(kind):
    command = [sys.executable, "-m", "tests.images.mutations", kind, "0", "500"]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)
    assert (ended.returncode, ended.stdout) == (0, ""), ended.stderr
