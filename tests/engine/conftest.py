import os
from contextlib import suppress

import pytest


@pytest.fixture
def symlinks(tmp_path):
    """Skips the test where symbolic links cannot be made, as on Windows without the right to, or under Wine."""
    with suppress(OSError):
        (link := tmp_path / "probe").symlink_to(tmp_path)
    if not os.path.islink(link):
        pytest.skip("this system makes no symbolic links")
    link.unlink()
