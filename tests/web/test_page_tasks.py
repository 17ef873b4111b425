"""Steering a search, comparing closely, handing over, grouping, identifying and playing, in Chromium."""

import base64
import csv
import io
import re

import numpy as np
import pytest
from PIL import Image

import cbir
from tests.films import film, held
from tests.helpers import encoded, photo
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
from tests.web.scenes import LETTERHEAD_SIDE, LETTERHEADS, assert_only_the_flaw_is_bright, key_of, shelf

pytestmark = in_chromium


@pytest.fixture
def searching(visit, mixed, mixed_address):
    """Opens the search for an indexed picture."""

    def go(name, more=""):
        page = visit(f"{mixed_address}#/search?key={key_of(mixed, name)}{more}")
        expect(headline(page)).to_be_visible()
        return page

    return go


def window_of(page):
    return [float(value) for value in page.locator(".pane svg[viewBox]").first.get_attribute("viewBox").split()]


@on_both
def test_a_recut_print_is_aligned_and_only_its_flaw_differs(searching):
    page = searching("prints/first.png", "&region=20,20,280,200")
    page.get_by_role("link", name="recut.png").click()
    expect(page.locator(".pane")).to_have_count(2)
    assert_usable(page)
    page.get_by_role("button", name="Difference").click()
    page.wait_for_function("() => document.querySelector('.layer + .layer').style.getPropertyValue('--evened')")
    left, top, width, _ = window_of(page)
    assert_only_the_flaw_is_bright(screenshot(page.locator(".pane")), left, top, width)

    page.get_by_role("button", name="Flicker").click()
    script = """layer => [0.25, 0.75, 1.25].map((share) => {
        const [turns] = layer.getAnimations();
        turns.currentTime = share * turns.effect.getTiming().duration;
        return getComputedStyle(layer).opacity;
    })"""
    assert page.locator(".layer + .layer").evaluate(script) == ["1", "0", "1"]
    page.get_by_role("button", name="Overlay").click()
    page.get_by_label("Blend").fill("20")
    expect(page.locator(".layer + .layer")).to_have_css("opacity", "0.2")
    assert_usable(page)

    page.locator(".pane").press("+")
    page.locator(".pane").press("+")
    before = window_of(page)
    drag(page, (170, 130), (150, 115), ".pane")
    assert window_of(page) == pytest.approx([before[0] + 20, before[1] + 15, width / 4, before[3]], abs=2)
    page.get_by_role("button", name="Fit").click()
    assert window_of(page)[:3] == pytest.approx([left, top, width])


@pytest.mark.parametrize("screen", ["phone"])
def test_a_pinch_magnifies_and_brings_the_full_detail_of_a_large_upload(visit, mixed_address):
    page = visit(mixed_address)
    pick(page, encoded(np.tile(np.uint8([0, 255]), (1000, 1400)), "PNG"))  # grey, unless each pixel is seen
    (pane := page.locator(".picker:has(svg[viewBox])")).scroll_into_view_if_needed()
    area, session = pane.bounding_box(), page.context.new_cdp_session(page)
    x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
    assert screenshot(pane)[30:-30, 30:-30].std() < 30
    for at, reach in enumerate([8, 20, 60, 100, 150]):
        points = [{"x": x + side * reach, "y": y, "id": side + 1} for side in (-1, 1)]
        session.send("Input.dispatchTouchEvent", {"type": "touchMove" if at else "touchStart", "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(pane.locator("img")).to_have_count(2)
    assert window_of(page)[2] < 2800 / 6
    assert screenshot(pane)[30:-30, 30:-30].std() > 40


@on_both
def test_a_whole_page_outlines_its_letterhead_and_is_handed_over_with_notes(searching, visit, mixed, tmp_path):
    page = searching("letters/a.png")
    x, y = LETTERHEADS["letters/b.png"]
    letterhead = pytest.approx([x, y, x + LETTERHEAD_SIDE, y + LETTERHEAD_SIDE], abs=40)
    assert outlined(page.locator(".sure-hits .outline")) == letterhead
    note = "Same <b>block</b> & </blockquote><script>alert(1)</script>\nsecond line, čeština"
    page.get_by_label("In the report: b.png").check()
    page.get_by_label("Note on b.png").fill(note)
    page.reload()
    page.get_by_role("button", name="Report (1)").click()
    page.get_by_label("Notes on the whole search").fill("For the <curator>")
    assert_usable(page)
    (file := tmp_path / "report.html").write_bytes(saved(page, "Save 1 ticked hit"))
    visit(file.as_uri())
    assert page.locator("blockquote").all_inner_texts() == ["For the <curator>", note]
    expect(page.locator("h3")).to_have_text(["Query", "1. b.png"])
    expect(hit := page.locator("article").last).to_contain_text(str(mixed.directory.parent / "photos/letters/b.png"))
    crop = Image.open(io.BytesIO(base64.b64decode(hit.locator("img").first.get_attribute("src").partition(",")[2])))
    assert crop.size == pytest.approx((LETTERHEAD_SIDE, LETTERHEAD_SIDE), abs=60)
    assert_usable(page)


@on_both
def test_marks_steer_the_search_and_are_in_its_address(searching, mixed, screen):
    page = searching("products/tea.png")
    expect(found := page.locator(".sure-hits .name")).to_have_text(["tea again.png"])
    page.get_by_role("button", name="Wrong: tea again.png").click()
    expect(page.locator(".marks .unlike")).to_have_count(1)
    expect(found).to_have_count(0)
    page.go_back()
    expect(found).to_have_text(["tea again.png"])

    page.goto(f"{page.url.replace('search?', 'match?')}&hit={key_of(mixed, 'prints/first.png')}")
    page.get_by_role("link", name="Mark a part").click()
    if screen == "phone":
        page.get_by_role("button", name="Draw a box").tap()
    drag(page, (20, 20), (300, 220))
    assert_usable(page)
    page.get_by_role("button", name="This is right").click()
    expect(page.locator(".card", has_text="recut.png").locator(".badge")).to_have_text("Verified")
    expect(page.locator(".card", has_text="first.png").locator(".badge")).to_have_text("Marked right")
    box = re.search(r"like=\d+%40([\d%C]+)", page.url)[1].split("%2C")
    assert list(map(int, box)) == pytest.approx([20, 20, 280, 200], abs=2)
    assert_usable(page)
    page.reload()
    page.get_by_role("link", name="recut.png").click()
    expect(page.locator(".layer .badge")).to_have_text(["Marked right", "Hit"])
    page.get_by_role("link", name="← Hits").click()
    page.get_by_role("button", name="Clear the marks").click()
    expect(found).to_have_text(["tea again.png"])


def test_marks_that_are_made_during_a_search_share_the_next_one(visit, archive):
    page, waiting = visit(f"{archive}#/search?q=tiger"), []
    expect(headline(page)).to_contain_text("70 tagged images")
    page.route("**/api/find?*", lambda route: waiting.append(route))
    for at in range(3):
        page.locator(".marking .unlike").nth(at).click()
        page.wait_for_timeout(700)  # longer than the pause after a mark
    while not waiting:
        page.wait_for_timeout(50)
    page.route("**/api/find?*", lambda route: route.continue_())
    [first] = waiting
    first.continue_()
    expect(headline(page)).to_contain_text("67 tagged images")


@on_both
def test_groups_have_covers_and_lead_to_their_pictures(visit, mixed, mixed_address):
    page = visit(mixed_address)
    page.get_by_role("link", name="Groups").click()
    expected = [[member.path.name for member in group] for group in mixed.groups()]
    assert {"first.png", "recut.png"} in list(map(set, expected))
    expect(page.locator(".cover")).to_have_count(len(expected))
    assert_usable(page)
    rows = csv.DictReader(io.StringIO(saved(page, "Save as CSV").decode("utf-8-sig")))
    assert [row["id"].rpartition("/")[2] for row in rows] == [name for group in expected for name in group]
    page.get_by_role("link", name="Group 2: 2 images").click()
    expect(page.locator(".name")).to_have_text(expected[1])
    page.get_by_role("link", name="← Groups").click()
    expect(page.locator("#group-2")).to_be_focused()
    page.goto(f"{mixed_address}#/groups?within={mixed.directory.parent}/photos/products/jam.png")
    expect(page.locator(".state h2")).to_have_text("No groups")


@on_both
def test_what_is_printed_only_twice_can_be_asked_for(visit, mixed, mixed_address):
    page = visit(f"{mixed_address}#/motifs?within={mixed.directory.parent}/photos/letters")
    expect(page.locator(".state h2")).to_have_text("No motifs")
    page.get_by_label("only twice").check()
    page.get_by_role("link", name="2 places").first.click()
    expect(page.locator("h1")).to_have_text("Motif 1: 2 places")
    assert sorted(page.locator(".name").all_inner_texts()) == ["a.png", "b.png"]


@on_both
def test_identify_outlines_each_entry_and_names_those_that_it_cannot_tell_apart(visit, mixed_address):
    page = visit(mixed_address)
    page.get_by_role("link", name="Identify").click()
    expect(page.get_by_role("button", name="Choose a photo")).to_be_visible()
    pick(page, encoded(shelf(), "PNG"))
    expect(page.locator(".place")).to_have_count(2)
    places = sorted(map(outlined, page.locator(".pane .outline").all()))
    assert np.abs(np.subtract(places, [[30, 40, 270, 280], [340, 60, 580, 300]])).max() < 8
    expect(page.locator(".place:not(.unsure) .name")).to_have_text(["jam.png"])
    assert sorted(page.locator(".unsure .name").all_inner_texts()) == ["tea again.png", "tea.png"]
    assert_usable(page)
    page.get_by_role("link", name="jam.png").click()
    expect(page.locator(".bar .badge")).to_have_text("Verified")
    page.go_back()
    expect(page.locator(".place")).to_have_count(2)
    pick(page, encoded(photo(9), "PNG"))
    expect(headline(page)).to_have_text("Nothing identified")


@pytest.fixture(scope="module")
def filmed(tmp_path_factory, serving):
    """Three shots, of which the second lasts from 1.52 to 4.52 seconds. Each browser has a decoder for VP9."""
    pytest.importorskip("av")
    folder = tmp_path_factory.mktemp("filmed")
    shots = [photo(0)] * 38 + [photo(1)] * 75 + [photo(2)] * 25
    film(folder / "all/trip.webm", held(shots, 0.04, 25), "libvpx-vp9", 25, options={"deadline": "realtime"})
    with serving(cbir.Index.build(folder / "index", [folder / "all"])) as address:
        yield address


@on_both
def test_a_hit_in_a_video_shows_its_stretch_and_plays(visit, filmed):
    page = visit(filmed)
    search_for(page, "trip")
    expect(headline(page)).to_have_text("3 images with that name")
    pick(page, encoded(photo(1), "PNG"))
    expect(headline(page)).to_have_text("1 verified hit")
    page.locator(".stretch").scroll_into_view_if_needed()
    expect(page.locator(".stretch")).to_have_text(re.compile(r"On screen from 0:01\.[6-8] to 0:04\.[2-5]"))
    page.locator(".card > a").click()
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("() => document.querySelector('video')?.played.length")
    assert 1.52 <= page.evaluate("document.querySelector('video').played.start(0)") <= 1.8
    assert_usable(page)
