import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.images import load
from tests.helpers import album, encoded, save
from tests.images.samples import FAULTS, GREY, RGB, difference


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "BMP"])
def test_the_host_programs_limit_is_neither_applied_nor_lifted(monkeypatch, file_format):
    content = encoded(Image.fromarray(RGB).convert("RGB" if file_format == "JPEG" else "RGBA"), file_format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    seen, load_pixels = set(), Image.Image.load
    monkeypatch.setattr(Image.Image, "load", lambda image: seen.add(Image.MAX_IMAGE_PIXELS) or load_pixels(image))
    assert difference(content) < 4
    assert seen == {100}


def test_a_thread_of_pixels_is_skipped_and_the_photos_are_indexed(build, tmp_path):
    album(tmp_path / "photos", range(2))
    save(tmp_path / "photos/line.png", np.zeros((1, 1_000_001), bool))
    index = build([tmp_path / "photos"])
    assert (len(index), [item.path.name for item in index.skipped]) == (2, ["line.png"])
    with pytest.raises(cbir.ImageError, match="on a side"):
        load(np.broadcast_to(np.uint8(0), (60_000_000, 8)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", ["huge", "raw"])
def test_a_forked_child_decodes_what_its_parent_did(kind):
    if kind == "raw":
        pytest.importorskip("rawpy")
    image = FAULTS / "reads/tiny-preview.dng" if kind == "raw" else np.zeros((7200, 7200), np.uint8)
    load(image)
    (child := multiprocessing.get_context("fork").Process(target=load, args=[image])).start()
    child.join(20)
    status = child.exitcode
    child.kill()
    assert status == 0


def test_plain_photos_need_none_of_the_larger_decoders(tmp_path):
    paths = [str(save(tmp_path / name, GREY)) for name in ("a.jpg", "a.png")]
    script = f"import sys, cbir.cli, cbir.images as i; [*map(i.load, {paths})]; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"tifffile", "imagecodecs", "ftfy", "rawpy"} & set(modules)
