"""Acting on the page in Chromium as a person does. A module that imports this is skipped without Playwright."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

expect = pytest.importorskip("playwright.sync_api").expect
Axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe
expect.set_options(timeout=90_000)

in_chromium = [
    pytest.mark.xdist_group("browser"),
    pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium"),
]
on_both = pytest.mark.parametrize("screen", ["desktop", "phone"])


def pick(page, content, name="query.png"):
    page.set_input_files("#file", {"name": name, "mimeType": "application/octet-stream", "buffer": content})


def drag(page, start, end, picture=".picker"):
    """Between two points in the pixels of a picture: with a finger if the screen has touch."""
    (drawing := page.locator(f"{picture} svg[viewBox]").first).scroll_into_view_if_needed()
    area, (left, top, width, _) = drawing.bounding_box(), map(float, drawing.get_attribute("viewBox").split())
    points = ((np.linspace(start, end, 6) - (left, top)) * area["width"] / width + (area["x"], area["y"])).tolist()
    if page.evaluate("navigator.maxTouchPoints"):
        session = page.context.new_cdp_session(page)
        for at, (x, y) in enumerate(points):
            touch = {"type": "touchMove" if at else "touchStart", "touchPoints": [{"x": x, "y": y}]}
            session.send("Input.dispatchTouchEvent", touch)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    else:
        for step, point in ((page.mouse.down, points[0]), (page.mouse.up, points[-1])):
            page.mouse.move(*point)
            step()


def assert_usable(page):
    """It fits the screen, and axe finds nothing serious."""
    found = Axe().run(page).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def saved(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return Path(download.value.path()).read_bytes()


def headline(page):
    return page.get_by_role("status").locator("h2")


def screenshot(locator):
    """Its grey levels, once its pictures have loaded."""
    locator.evaluate("node => Promise.all([...node.querySelectorAll('img')].map((image) => image.decode()))")
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("L"), float)


def search_for(page, words):
    page.get_by_label("Search by words").fill(words)
    page.keyboard.press("Enter")


def outlined(polygon):
    """Its left, top, right and bottom."""
    points = np.array([point.split(",") for point in polygon.get_attribute("points").split()], float)
    return [*points.min(axis=0), *points.max(axis=0)]
