"""The page's main flows in Firefox, through Marionette, as Playwright drives only a build of its own."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.helpers import photo, save
from tests.web.scenes import assert_only_the_flaw_is_bright, shelf

driver = pytest.importorskip("marionette_driver")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [pytest.mark.xdist_group("firefox"), pytest.mark.skipif(not FIREFOX, reason="no Firefox")]


class Firefox:
    def __init__(self, browser, downloads):
        self.browser, self.downloads = browser, downloads
        self.until = driver.Wait(browser, 90, ignored_exceptions=driver.errors.StaleElementException).until

    def open(self, address):
        self.browser.navigate("about:blank")
        self.browser.navigate(address)

    def find(self, selector, text=""):
        """Wait for the first element that holds this text."""

        def matching(browser):
            return next((each for each in browser.find_elements("css selector", selector) if text in each.text), None)

        return self.until(matching, message=f"no {selector} with {text!r}")

    def run(self, script, *arguments):
        return self.browser.execute_script(script, arguments, sandbox=None)

    def window(self):
        box = self.find(".pane svg[viewBox]")
        return [float(value) for value in self.run("return arguments[0].getAttribute('viewBox')", box).split()]

    def drag(self, start, end):
        """Between two points in the pixels of the first pane's picture."""
        (left, top, width, _), area = self.window(), self.find(".pane").rect
        points = (np.array([start, end]) - (left, top)) * area["width"] / width + (area["x"], area["y"])
        mouse = self.browser.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        first, last = points.round().astype(int).tolist()
        mouse.pointer_move(*first).pointer_down().pointer_move(*last).pointer_up().perform()

    def save(self, button, name):
        self.find("button", button).click()
        return self.until(lambda _: (file := self.downloads / name).exists() and file.read_text("utf-8-sig"))


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firefox")
    (downloads := folder / "downloads").mkdir()
    prefs = {"browser.download.dir": str(downloads), "browser.download.folderList": 2, "network.dns.disabled": True}
    options = {"headless": True, "prefs": prefs, "workspace": str(folder), "gecko_log": str(folder / "gecko.log")}
    browser = driver.marionette.Marionette(port=0, bin=FIREFOX, **options)
    try:
        browser.start_session({"strictFileInteractability": False})
        browser.set_window_rect(width=1280, height=900)
        yield Firefox(browser, downloads)
    finally:
        browser.cleanup()


def test_upload_box_compare_report_and_mark(firefox, mixed_address, tmp_path):
    firefox.open(mixed_address)
    firefox.find(".card")
    firefox.find("#file").send_keys(str(save(tmp_path / "query.png", photo(4))))
    firefox.find("h2", "2 verified hits")
    firefox.drag((20, 20), (300, 220))
    firefox.until(lambda browser: "region" in browser.get_url())
    firefox.browser.refresh()
    typed = [int(firefox.find(f"#box-{name}").get_property("value")) for name in ("x", "y", "width", "height")]
    assert typed == pytest.approx([20, 20, 280, 200], abs=2)

    firefox.find(".card > a[aria-label='recut.png']").click()
    firefox.find("#difference").click()
    firefox.find(".layer[style*='--evened']")
    left, top, width, _ = firefox.window()
    shown = Image.open(io.BytesIO(firefox.browser.screenshot(firefox.find(".pane"), format="binary")))
    assert_only_the_flaw_is_bright(np.asarray(shown.convert("L")), left, top, width)
    firefox.find(".pane").click()
    assert firefox.window()[2] == pytest.approx(width / 2)

    firefox.find(".tick input").click()
    firefox.find(".tick textarea").send_keys("a <flaw>")
    firefox.find("a", "← Hits").click()
    firefox.find("#report", "Report (1)").click()
    assert "<h3>1. recut.png</h3><blockquote>a &lt;flaw&gt;</blockquote>" in firefox.save("Save 1", "report.html")
    firefox.find("[aria-label='Wrong: recut.png']").click()
    firefox.find("h2", "1 verified hit")
    assert "unlike=" in firefox.browser.get_url()


def test_groups_duplicates_names_and_identify(firefox, mixed_address, tmp_path):
    firefox.open(f"{mixed_address}#/groups")
    firefox.find(".cover").click()
    firefox.find("h1", "Group 1: 2 images")
    firefox.find("a", "Duplicates").click()
    firefox.find(".freed", "1 unkept file")
    firefox.find(".keep input:not(:checked)").click()
    firefox.find(".freed", "Every file is kept")
    firefox.find("header input[type=search]").send_keys("JAM" + driver.keys.Keys.ENTER)
    firefox.find("h2", "1 image with that name")
    firefox.find("a", "Identify").click()
    firefox.find("button", "Choose a photo")
    firefox.find("#file").send_keys(str(save(tmp_path / "shelf.png", shelf())))
    firefox.find(".place", "jam.png")
    assert len(firefox.browser.find_elements("css selector", ".pane .outline")) == 2
