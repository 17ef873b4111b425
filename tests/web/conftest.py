import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

import cbir
from benchmarks.generators.synthetic import text_page
from tests.films import scans
from tests.helpers import emblem, pasted, photo, save
from tests.web.scenes import EMBLEM_SIDE, PLACES, pictures

PHONE = {"is_mobile": True, "has_touch": True, "color_scheme": "dark"}
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 700}, **PHONE},
    "landscape": {"viewport": {"width": 780, "height": 340}, **PHONE},
}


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


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])


@pytest.fixture(scope="session")
def address(shown, serving):
    with serving(shown) as address:
        yield address


@pytest.fixture(scope="session")
def archive(tmp_path_factory, serving):
    """A PDF with an emblem on three pages, and 70 crops of one photo, all with one tag."""
    folder, pages = tmp_path_factory.mktemp("archive"), []
    for number, places in enumerate(PLACES):
        pages.append(text_page(np.random.default_rng(number), 560, 760, 24))
        for x, y in places:
            pages[-1] = pasted(pages[-1], emblem(0), x, y, EMBLEM_SIDE)
    scans(folder / "all/boxes/box7.pdf", pages)
    crops = [save(folder / f"all/crops/{at}.png", photo(0)[at // 2 : 150, at % 2 : 200]) for at in range(70)]
    index = cbir.Index.build(folder / "index", [folder / "all"])
    index.words.learn(dict.fromkeys(crops, "tiger"), segmenter="grid")
    with serving(index) as address:
        yield address


@pytest.fixture
def screen():
    return "desktop"


@pytest.fixture
def visit(browser, screen):
    page, trouble, own = browser.new_page(**SCREENS[screen]), [], ["data:", "blob:"]
    page.set_default_timeout(90_000)
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("request", lambda request: request.url.startswith(tuple(own)) or trouble.append(request.url))

    def go(address):
        own.append(address.partition("?")[0].partition("#")[0])
        page.goto(address)
        return page

    yield go
    page.close()
    assert trouble == []


@pytest.fixture
def page(visit, address):
    return visit(address)


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """Two letters with one letterhead, a woodcut with its recut copy, two views of a place, and look-alike products."""
    folder = tmp_path_factory.mktemp("mixed")
    for name, pixels in pictures().items():
        save(folder / "photos" / name, pixels)
    return cbir.Index.build(folder / "index", [folder / "photos"])


@pytest.fixture(scope="session")
def mixed_address(mixed, serving):
    with serving(mixed) as address:
        yield address
