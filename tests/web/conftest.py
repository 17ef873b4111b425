import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

import cbir
from tests.helpers import photo, save


@pytest.fixture(scope="session")
def shown(tmp_path_factory):
    """An index in which `turned.jpg` is stored on its side, and two files are copies."""
    folder = tmp_path_factory.mktemp("shown")
    for seed in range(1, 4):
        save(folder / f"photos/{seed}.png", photo(seed))
    (exif := Image.Exif())[0x0112] = 6
    save(folder / "photos/turned.jpg", np.rot90(photo(0)), exif=exif, quality=95)
    save(folder / "photos/<img src=x onerror=alert(1)>.jpg", photo(1)[20:, 30:][:, ::-1], quality=90)
    index = cbir.Index.build(folder / "index", [folder / "photos"])
    index.words.learn({"2.png": "tiger", "3.png": "grass"})
    return index


@pytest.fixture(scope="session")
def serving():
    """Runs the real command, and gives the address that it prints."""
    pytest.importorskip("uvicorn")

    @contextmanager
    def serve(index, *options):
        command = [sys.executable, "-m", "cbir", "serve", "-i", index.directory, "--port", "0", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield server.stdout.readline().strip()
            finally:
                server.terminate()

    return serve
