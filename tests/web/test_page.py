"""The page, in headless Chromium, on a desktop and on a phone."""

import base64
import csv
import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image

import cbir
from tests.helpers import album, encoded, photo, save, tiny
from tests.web.chromium import (
    assert_usable,
    drag,
    expect,
    headline,
    in_chromium,
    on_both,
    outlined,
    pick,
    saved,
    screenshot,
    search_for,
)
from tests.web.scenes import PLACES

pytestmark = in_chromium


@on_both
def test_find_a_boxed_mark_in_a_pdf(visit, archive):
    page = visit(archive)
    page.get_by_role("link", name="boxes").click()
    expect(page.locator(".name")).to_have_text([f"box7.pdf, page {number}" for number in range(1, 5)])
    assert_usable(page)
    page.get_by_role("link", name="box7.pdf, page 1").click()
    expect(headline(page)).to_be_visible()
    page.get_by_role("button", name="Zoom in").click()
    expect(page.locator("output")).to_have_text("2×")  # noqa: RUF001
    drag(page, (200, 250), (400, 500))  # moves it to its top left corner
    page.get_by_role("button", name="Draw a box").click()
    drag(page, (40, 30), (160, 150))
    expect(page.locator("#box-clear")).to_be_visible()
    expect(headline(page)).to_have_text("3 verified hits")
    expect(page.locator(".card").first).to_be_in_viewport()
    expect(page.locator(".card", has_text="page 1").locator(".badge")).to_have_text("This picture")
    twice = page.locator(".card", has_text="page 3")
    expect(twice.locator(".outline")).to_have_count(2)
    assert_usable(page)
    rows = csv.DictReader(io.StringIO(saved(page, "Save as CSV").decode("utf-8-sig")))
    planted = [(number, x, y) for number in (1, 3, 4) for x, y in sorted(PLACES[number - 1])]
    found = sorted((int(row["page"]), int(row["x"]), int(row["y"])) for row in rows)
    assert np.abs(np.subtract(found, planted)).max() <= 8
    page.get_by_role("button", name="Right: box7.pdf, page 4").click()
    expect(headline(page)).to_have_text("2 verified hits, 1 marked right")
    assert outlined(page.locator(".card", has_text="page 4").locator(".outline")) == pytest.approx(
        [200, 300, 320, 420], abs=10
    )
    twice.get_by_role("link").click()
    expect(page.locator(".pair .outline")).to_have_count(2)
    expect(page.locator(".pair line").nth(10)).to_be_attached()
    page.get_by_role("link", name="Place 2").click()
    expect(page.get_by_role("link", name="Place 2")).to_have_attribute("aria-current", "true")
    assert np.corrcoef([screenshot(pane)[40:-20, 20:-20].ravel() for pane in page.locator(".pane").all()])[0, 1] > 0.7
    assert_usable(page)


@on_both
def test_going_back_loses_nothing(visit, archive):
    page = visit(archive)
    page.get_by_role("link", name="0.png", exact=True).click()
    page.get_by_label("Only copies").check()
    expect(headline(page)).to_have_text("69 copies")
    expect(page.locator(".card")).to_have_count(48)
    (more := page.get_by_role("button", name="Show more")).scroll_into_view_if_needed()
    scroll = page.evaluate("scrollY")
    more.click()
    expect(page.locator(".card")).to_have_count(69)
    assert page.evaluate("scrollY") == pytest.approx(scroll, abs=1)
    for go_back in (page.get_by_role("link", name="← Hits").click, page.go_back):
        (chosen := page.locator(".card > a").nth(60)).scroll_into_view_if_needed()
        scroll = page.evaluate("scrollY")
        chosen.click()
        expect(page.locator(".bar .badge")).to_have_text("Copy")
        go_back()
        expect(chosen).to_be_focused()
        assert (page.evaluate("scrollY"), page.get_by_label("Only copies").is_checked()) == (scroll, True)
    page.reload()
    expect(page.locator(".card")).to_have_count(69)


@on_both
def test_next_goes_past_the_last_loaded_hit(visit, archive):
    page = visit(f"{archive}#/search?q=crops/0.png")
    page.get_by_role("link", name="0.png", exact=True).click()
    expect(page.locator("dd .chip")).to_have_text(["tiger"])
    page.get_by_label("Only copies").check()
    expect(headline(page)).to_have_text("69 copies")
    loaded = page.locator(".card .name").all_inner_texts()
    page.locator(".card > a").last.click()
    expect(page.locator("h1")).to_have_text(loaded[-1])
    page.get_by_role("link", name="Next").click()
    expect(page.locator("h1")).not_to_have_text(loaded[-1])
    following = page.locator("h1").inner_text()
    page.get_by_role("link", name="← Hits").click()
    expect(page.locator(".card .name").nth(len(loaded))).to_have_text(following)


@pytest.fixture(scope="module")
def described(tmp_path_factory, text_model, serving):
    """Two folders that can be searched by text, with what the library finds."""
    folder = tmp_path_factory.mktemp("described")
    paths = []
    for seed in range(8):
        (exif := Image.Exif()).get_ifd(0x8769)[0x9003] = f"{2018 + seed % 2}:05:01 12:00:00"
        paths.append(save(folder / f"photos/{'ab'[seed // 6]}/{seed}.jpg", photo(seed), exif=exif))
    index = cbir.Index.build(folder / "index", [folder / "photos"], text=text_model[1], max_side=128)
    for seed, path in enumerate(paths):
        index.annotate(path, {"shelf": "top" if seed else "low"})
    with serving(index) as address:
        yield address, index


@on_both
def test_a_narrowed_text_search(visit, described):
    page = visit(described[0])
    search_for(page, "a red dog")
    expect(headline(page)).to_be_visible()
    page.get_by_role("button", name="Narrow").click()
    page.get_by_label("Folder").select_option(label="a")
    page.get_by_label("Year, month or day").fill("2019-02-31")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("alert")).to_have_text("The calendar has no 2019-02-31.")
    page.get_by_label("Year, month or day").fill("2018")
    page.get_by_label("Value").fill("top")
    assert_usable(page)
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".chip")).to_have_text(["In a ×", "Taken in 2018 ×", "shelf: top ×"])  # noqa: RUF001
    expected = [hit for hit in described[1].search(text="a red dog") if hit.path.stem in "24"]
    expect(headline(page)).to_be_visible()
    expect(page.locator(".name")).to_have_text([hit.path.name for hit in expected if hit.likely])
    page.locator(".rest summary").click()
    expect(page.locator(".name")).to_have_text([hit.path.name for hit in expected])


@on_both
def test_words_join_a_photo_only_when_asked_to(page):
    search_for(page, "tiger")
    page.get_by_role("link", name="2.png", exact=True).click()
    expect(headline(page)).to_have_text("No match")
    expect(page.locator(".answer code")).to_have_text("cbir index --semantic")
    search_for(page, "grass")
    expect(page.locator(".sure-hits .name")).to_have_text(["3.png"])
    pick(page, encoded(photo(2), "PNG"))
    page.get_by_label("Words that hits must also fit").fill("grass")
    page.keyboard.press("Enter")
    expect(page.locator(".picture-hits .name")).to_have_text(["2.png"])
    expect(page.locator(".picture-hits .badge")).to_have_text("Verified, but not the words")
    assert_usable(page)
    page.locator(".rest summary").click()
    expect(page.locator(".rest .spinner")).to_have_count(0)
    expect(page.locator(".rest .outline")).to_have_count(0)


@on_both
def test_review_duplicates(page, shown):
    page.get_by_role("link", name="Duplicates").click()
    odd = "<img src=x onerror=alert(1)>.jpg"
    expect(page.locator(".group .name")).to_have_text(["1.png", odd])
    expect(page.locator(".group .badge")).to_have_text(["best", "cropped to 83%", "mirrored"])
    assert_usable(page)
    sizes = {name: (shown.directory.parent / "photos" / name).stat().st_size for name in ("1.png", odd)}
    expect(page.locator(".freed")).to_contain_text(f"free {-(-sizes[odd] // 1000)} KB")
    page.get_by_label(f"Keep {odd}").check()
    expect(page.locator(".freed")).to_have_text("Every file is kept.")
    page.get_by_role("link", name=odd).click()
    page.locator(".pane").first.click()
    expect(page.locator("output")).to_have_text("2×")  # noqa: RUF001
    ours, theirs = map(screenshot, page.locator(".pane").all())
    aligned, mirrored = (np.abs(each - theirs).mean() for each in (ours, np.fliplr(ours)))
    assert aligned < mirrored / 3
    assert_usable(page)
    page.get_by_label("Keep 1.png").uncheck()
    page.get_by_label(f"Keep {odd}").click()  # the last one stays
    page.get_by_role("link", name="← Duplicates").click()
    page.reload()
    expect(page.get_by_label(f"Keep {odd}")).to_be_checked()
    expect(page.locator(".freed")).to_contain_text(f"free {-(-sizes['1.png'] // 1000)} KB")
    assert saved(page, "unkept") == os.fsencode(shown.directory.parent / "photos/1.png") + b"\0"
    page.goto(f"{page.url}?page=7")
    expect(page.locator(".group")).to_have_count(1)
    page.get_by_role("link", name="Bursts").click()
    expect(page.locator(".state h2")).to_have_text("No bursts")


def test_the_saved_list_is_the_one_on_screen(browser, serving, build, tmp_path):
    paths = [save(tmp_path / f"photos/{name}.png", tiny(0)) for name in ("a/1", "b/2", "b/3")]
    with serving(build([tmp_path / "photos"])) as address, browser.new_context() as context:
        first, second = context.new_page(), context.new_page()
        for tab in (first, second):
            tab.goto(f"{address}#/duplicates")
            expect(tab.get_by_label("Keep 2.png")).not_to_be_checked()
        second.get_by_label("Keep 2.png").check()
        expect(first.get_by_label("Keep 2.png")).to_be_checked(timeout=30_000)
        assert saved(first, "unkept") == os.fsencode(paths[2]) + b"\0"

        second.get_by_role("link", name="Bursts").click()
        expect(second.locator(".state h2")).to_have_text("No bursts")
        second.evaluate("import('./choices.js').then((module) => module.forgetChoices())")
        second.get_by_role("link", name="Copies").click()
        expect(second.get_by_label("Keep 2.png")).to_be_checked()

        save(tmp_path / "photos/b/never shown.png", tiny(0))
        build()
        first.get_by_role("button", name="unkept").click()
        expect(first.get_by_role("alert")).to_contain_text("again")

        first.goto(f"{address}#/duplicates?within={paths[0].parent}")
        expect(first.locator(".state p")).to_have_text("They may still have copies elsewhere.")
        first.get_by_role("link", name="Compare the whole library").click()
        expect(first.locator(".group .name")).to_have_count(4)


def test_a_motif_leads_to_its_search(visit, archive):
    page = visit(archive)
    page.get_by_role("link", name="boxes").click()
    expect(page.locator(".chip")).to_be_visible()
    page.get_by_role("link", name="Motifs").click()
    expect(page.locator(".motif h2")).to_have_text(["Motif 1: 4 places"])
    assert_usable(page)
    page.get_by_role("link", name="4 places").click()
    expect(page.locator("h1")).to_have_text("Motif 1: 4 places")
    page.get_by_role("link", name="box7.pdf, page 4").click()
    expect(headline(page)).to_have_text("3 verified hits")


def test_pages_start_at_the_top_and_can_be_jumped_to(visit, archive):
    page = visit(archive)
    page.get_by_label("Page", exact=True).fill("2")
    assert page.evaluate("scrollY") > 0
    page.keyboard.press("Enter")
    expect(page.locator(".name")).to_have_text([f"{number}.png" for number in range(56, 70)])
    assert page.evaluate("scrollY") == 0
    search_for(page, "the tigre")
    expect(headline(page)).to_contain_text("70 tagged images")
    expect(page.locator(".hint:visible")).to_have_text("Searched for “tiger” instead.")


@pytest.mark.parametrize("screen", ["phone", "landscape"])
def test_a_swipe_over_the_query_scrolls_and_the_controls_can_be_reached(page):
    page.get_by_role("link", name="2.png").click()
    expect(headline(page)).to_have_text("No match")
    page.locator(".picker").scroll_into_view_if_needed()
    before = page.evaluate("scrollY")
    drag(page, (150, 215), (170, 25))
    page.wait_for_function(f"() => scrollY > {before}")
    assert "region" not in page.url
    page.get_by_label("Only copies").tap()
    expect(headline(page)).to_have_text("No copies")


def test_an_upload_is_outlined_upright_and_outlasts_a_reload(page):
    (exif := Image.Exif())[0x0112] = 8
    pick(page, encoded(np.rot90(photo(0), -1), "JPEG", exif=exif, quality=95))
    expect(headline(page)).to_have_text("1 verified hit")
    drag(page, (80, 60), (280, 180))
    expect(page.locator("#box-width")).to_have_value("200")
    page.reload()
    expect(page.locator(".card .name")).to_have_text(["turned.jpg"])

    # The outline lies where the box does, on screen, over a picture that is shown upright.
    page.wait_for_function("() => document.querySelector('.card img').naturalWidth > 0")
    frame = page.locator(".card .frame")
    whole, drawn = frame.bounding_box(), frame.locator(".outline").bounding_box()
    centre = [(drawn[at] + drawn[side] / 2 - whole[at]) / whole[side] for at, side in (("x", "width"), ("y", "height"))]
    assert centre == pytest.approx([0.5625, 0.5], abs=0.01)
    assert [drawn[side] / whole[side] for side in ("width", "height")] == pytest.approx([0.625, 0.5], abs=0.05)
    on_screen = Image.open(io.BytesIO(frame.screenshot())).convert("RGB").resize((16, 12))
    assert np.abs(np.asarray(on_screen, float) - np.asarray(Image.fromarray(photo(0)).resize((16, 12)))).mean() < 12


def test_an_outline_around_a_crop_follows_its_edge(page):
    page.get_by_role("link", name="1.png").press("Enter")
    page.get_by_label("Only copies").check()
    expect(page.locator(".card .badge")).to_have_text(["Copy", "Mirrored"])
    assert outlined(page.locator(".outline")) == pytest.approx([2, 2, 288, 218], abs=1.5)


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
    expect(page.locator(".card .name")).to_have_text(["2.png"])


def test_what_goes_wrong_is_said_in_plain_words(page, address):
    pick(page, b"words", "notes.txt")
    expect(page.get_by_role("alert")).to_contain_text("Cannot read notes.txt")
    page.goto(f"{address}#/search?upload=gone")
    expect(page.get_by_role("alert")).to_contain_text("keeps only its last 20")
    page.goto(f"{address}#/search?key=1&region=1,2,x")
    expect(page.get_by_role("alert")).to_have_text("A box needs four numbers: x, y, width and height.")
    for name, value in {"x": "900", "width": "5", "height": "5"}.items():
        page.fill(f"#box-{name}", value)
    page.keyboard.press("Enter")
    expect(page.locator(".numbers .warning")).to_contain_text("outside the picture, which is 320")
    assert_usable(page)
    page.fill("#box-x", "90")
    assert [page.locator(".picker .box").get_attribute(name) for name in ("x", "y", "width")] == ["90", "2", "5"]
    page.goto(f"{address}#/duplicates?taken=2019-02-31")
    page.get_by_role("link", name="Drop the conditions").click()
    expect(page.locator(".group")).to_have_count(1)


def test_the_token_is_asked_for_and_an_unplugged_drive_still_shows(visit, serving, build, tmp_path):
    index = build(album(tmp_path / "photos", range(2)))
    shutil.rmtree(tmp_path / "photos")
    with serving(index, "--token", "a-long-secret") as address:
        page = visit(address.partition("?")[0])
        for token in ("wröng", "a-long-secret"):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text(
                "out of reach" if "secret" in token else "not this server"
            )
            assert_usable(page)
        page.wait_for_function(
            "() => [...document.querySelectorAll('.card img')].every((img) => img.naturalWidth == 128)"
        )
        page.get_by_role("link", name="0.png").click()
        expect(page.locator(".state")).to_contain_text("the file is out of reach")
