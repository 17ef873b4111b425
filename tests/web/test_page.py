"""The page, in headless Chromium."""

import base64
import io
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.helpers import encoded, photo

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = [
    pytest.mark.xdist_group("browser"),
    pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium"),
]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])


@pytest.fixture(scope="module")
def address(shown, serving):
    with serving(shown) as address:
        yield address


@pytest.fixture
def page(browser, address):
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("request", lambda request: request.url.startswith((address, "data:")) or trouble.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert trouble == []


def pick(page, content, name="query.png"):
    page.set_input_files("#file", {"name": name, "mimeType": "application/octet-stream", "buffer": content})


def test_upload_draw_a_box_open_a_match_and_go_back(page):
    (exif := Image.Exif())[0x0112] = 8
    pick(page, encoded(np.rot90(photo(0), -1), "JPEG", exif=exif, quality=95))
    expect(page.get_by_role("status")).to_have_text("1 verified hit")
    area = page.locator(".picker").bounding_box()
    for step, (x, y) in ((page.mouse.down, (0.25, 0.25)), (page.mouse.up, (0.875, 0.75))):
        page.mouse.move(area["x"] + x * area["width"], area["y"] + y * area["height"])
        step()
    expect(page.locator("#box-width")).to_have_value("200")
    frame = page.locator(".hit .frame").first
    expect(page.locator(".hit .name").first).to_have_text("turned.jpg")

    # The outline lies where the box does, on screen, over a picture that is shown upright.
    page.wait_for_function("() => document.querySelector('.hit img').naturalWidth > 0")
    whole, drawn = frame.bounding_box(), frame.locator(".outline").bounding_box()
    centre = [(drawn[at] + drawn[side] / 2 - whole[at]) / whole[side] for at, side in (("x", "width"), ("y", "height"))]
    assert centre == pytest.approx([0.5625, 0.5], abs=0.01)
    assert [drawn[side] / whole[side] for side in ("width", "height")] == pytest.approx([0.625, 0.5], abs=0.04)
    on_screen = Image.open(io.BytesIO(frame.screenshot())).convert("RGB").resize((16, 12))
    assert np.abs(np.asarray(on_screen, float) - np.asarray(Image.fromarray(photo(0)).resize((16, 12)))).mean() < 12

    frame.click()
    expect(page.locator("h1")).to_contain_text("matching points")
    assert page.locator(".pair line").count() > 20
    page.go_back()
    page.reload()
    expect(page.locator("#box-x")).to_have_value("80")
    expect(page.locator(".hit .name").first).to_have_text("turned.jpg")


def test_browse_and_search_by_keyboard_on_a_narrow_screen(page):
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator(".card")).to_have_count(5)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".hit").first.locator(".badge")).to_have_text(["Verified", "Mirrored"])
    page.fill("#box-width", "160")
    page.keyboard.press("Enter")
    page.wait_for_url("**region=0%2C0%2C160%2C240")
    expect(page.locator("#box-clear")).to_be_enabled()  # the address changes first, with the old hits still shown
    page.locator(".again").first.press("Enter")
    expect(page.locator(".hit .name").first).to_have_text("1.png")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(
    ("kind", "event"), [("DragEvent('drop'", "dataTransfer"), ("ClipboardEvent('paste'", "clipboardData")]
)
def test_drop_and_paste(page, kind, event):
    expect(page.locator(".card")).to_have_count(5)
    script = f"""text => {{
        const data = new DataTransfer();
        data.items.add(new File([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))], "a.png"));
        dispatchEvent(new {kind}, {{ {event}: data }}));
    }}"""
    page.evaluate(script, base64.b64encode(encoded(photo(2), "PNG")).decode())
    expect(page.locator(".hit .name").first).to_have_text("2.png")


def test_review_duplicates(page):
    page.get_by_role("link", name="Duplicates").click()
    expect(page.locator(".group .name")).to_have_text(["1.png", "<img src=x onerror=alert(1)>.jpg"])
    expect(page.locator(".group .badge")).to_have_text(["best", "cropped to 83%", "mirrored"])


def test_errors_and_empty_answers_are_said(page):
    pick(page, b"words", "notes.txt")
    expect(page.get_by_role("alert")).to_contain_text("cannot read notes.txt")
    pick(page, encoded(np.zeros((50, 50), np.uint8), "PNG"))
    expect(page.locator(".state h2")).to_have_text("No match")


def test_the_word_box(page):
    for typed, where, shown in (
        ("tiger", ".card", "2.pngTagged"),
        ("tigre", ".error", "nearest known words are tiger"),
    ):
        page.get_by_label("Words").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(where).first).to_contain_text(shown)
