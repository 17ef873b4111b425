import hashlib
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cbir
from cbir.images import excerpt_of, load, load_pages
from tests.films import drawn, scans
from tests.helpers import encoded, photo
from tests.images.samples import MEDIA

PAGE = "/MediaBox[0 0 144 72]"  # 600 x 300 pixels
RED_BOX = "1 0 0 rg 36 36 18 18 re f"  # from (150, 75) to (225, 150)


def dark_box(pixels):
    rows, columns = np.nonzero(pixels < 160)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def test_a_drawing_lies_where_300_dots_an_inch_put_it():
    picture = load(content := drawn([(PAGE, RED_BOX)]))
    assert (picture.width, picture.height, dark_box(picture.pixels)) == (600, 300, (150, 75, 225, 150))
    assert load(content, colour=True).pixels[100, 200].tolist() == [255, 0, 0]


@pytest.mark.parametrize(
    ("entries", "size", "box"),
    [("/Rotate 90", (300, 600), (150, 150, 225, 225)), ("/CropBox[18 0 144 72]", (525, 300), (75, 75, 150, 150))],
)
def test_a_page_is_turned_and_cropped_as_a_viewer_shows_it(entries, size, box):
    picture = load(drawn([(PAGE + entries, RED_BOX)]))
    assert ((picture.width, picture.height), dark_box(picture.pixels)) == (size, box)


@pytest.mark.parametrize("scale", [0.2, 2])
def test_it_is_drawn_at_the_size_that_is_asked_for_and_keeps_its_coordinates(scale):
    whole, part = (
        load(drawn([(PAGE, RED_BOX)]), needed_scale=lambda *size: scale, region=region)
        for region in (None, (100, 50, 900, 150))
    )
    assert (whole.width, whole.pixels.shape) == (600, (300 * scale, 600 * scale))
    assert (part.left, part.top, part.width, part.height) == (100, 50, 500, 150)
    assert dark_box(part.pixels) == tuple(scale * value for value in (50, 25, 125, 100))


@pytest.mark.parametrize(
    ("points", "size"),
    [("8.5 11", (247, 320)), ("14400 7200", (14_400, 7_200)), ("900000000 1", (14_400, 1)), ("0 0", (2550, 3300))],
)
def test_absurd_page_sizes_are_brought_within_bounds(points, size):
    picture = load(drawn([(f"/MediaBox[0 0 {points}]", "")]), needed_scale=lambda *size: 64 / max(size))
    assert ((picture.width, picture.height), max(picture.pixels.shape)) == (size, 64)


def test_a_poster_is_never_drawn_whole():
    picture = load(drawn([("/MediaBox[0 0 14400 1440]", "")]))
    assert (picture.width, picture.pixels.shape) == (14_400, (410, 4096))


def test_a_page_that_is_cropped_to_nothing():
    [(_, problem)] = load_pages(drawn([(PAGE + "/CropBox[500 500 600 600]", RED_BOX)]), lambda *size: 1)
    assert problem.cause == "page 1: the page is cropped to nothing"


@pytest.mark.parametrize("kind", ["/Stamp", "/Widget/FT/Sig/T(signed)"])
def test_a_stamp_or_a_signature_shows(kind):
    look = f"<</Subtype/Form/BBox[36 36 54 54]/Length {len(RED_BOX)}>>\nstream\n{RED_BOX}\nendstream"
    stamp = f"<</Type/Annot/Subtype{kind}/Rect[36 36 54 54]/AP<</N 3 0 R>>>>"
    content = drawn([(PAGE + "/Annots[4 0 R]", "")], more=[look, stamp], catalogue="/AcroForm<</Fields[4 0 R]>>")
    assert dark_box(load(content).pixels) == (150, 75, 225, 150)
    assert load(content, colour=True).pixels[100, 200].tolist() == [255, 0, 0]


def test_scans_read_the_same_on_many_threads(tmp_path):
    path = scans(tmp_path / "scans.pdf", [photo(seed) for seed in range(4)])
    with ThreadPoolExecutor(8) as pool:
        pictures = pool.map(lambda at: load(excerpt_of(path, at % 4 + 1), colour=True), range(32))
    for at, picture in enumerate(pictures):
        assert np.abs(picture.pixels.astype(int) - photo(at % 4)).mean() < 16


def test_something_may_come_before_the_header():
    assert load(b"HTTP/1.1 200 OK\r\n\r\n" + drawn([(PAGE, RED_BOX)])).width == 600


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_page_is_named_and_hides_no_other(lost):
    content = drawn([(None if at == lost else PAGE, RED_BOX) for at in range(3)])
    causes = [getattr(picture, "cause", None) for _, picture in load_pages(content, lambda *size: 0.1)]
    assert causes == [f"page {lost + 1}: the page is damaged" if at == lost else None for at in range(3)]


def encrypted(password):
    """By revision 2 of the standard handler, with nothing on its page to decrypt."""
    padding = bytes.fromhex("28bf4e5e4e758a4164004e56fffa01082e2e00b6d0683e802f0ca9fe6453697a")
    key = hashlib.md5((password + padding)[:32] + bytes(32) + (-64).to_bytes(4, "little", signed=True) + b"id").digest()
    state, other, check = list(range(256)), 0, bytearray()
    for at in range(256):  # RC4
        other = (other + state[at] + key[at % 5]) % 256
        state[at], state[other] = state[other], state[at]
    other = 0
    for at, byte in enumerate(padding, 1):
        other = (other + state[at]) % 256
        state[at], state[other] = state[other], state[at]
        check.append(byte ^ state[(state[at] + state[other]) % 256])
    handler = f"<</Filter/Standard/V 1/R 2/P -64/O<{bytes(32).hex()}>/U<{check.hex()}>>>"
    return drawn([(PAGE, "")], "/Encrypt 3 0 R/ID[(id)(id)]", [handler])


def test_encrypted_and_broken_files_are_skipped_and_named(tmp_path, build):
    files = {"locked": encrypted(b"secret"), "only restricted": encrypted(b""), "cut": drawn([(PAGE, RED_BOX)])[:60]}
    for name, content in files.items():
        (tmp_path / f"{name}.pdf").write_bytes(content)
    index = build([tmp_path])
    assert {item.path.stem: item.reason for item in index.skipped} == {
        "cut": "the PDF is damaged",
        "locked": "the PDF needs a password; save a copy without one",
    }
    assert len(index) == 1
    with pytest.raises(cbir.ImageError, match=r"locked\.pdf.*password"):
        index.search(tmp_path / "locked.pdf")


def with_picture(coding, data, more_content="", in_form=False):
    colours = "/ColorSpace/DeviceGray/BitsPerComponent " + ("1" if coding == "JBIG2" else "8")
    entries = f"/Subtype/Image/Width 320/Height 240{colours}/Filter/{coding}Decode/Length {len(data)}"
    picture = f"<<{entries}>>\nstream\n{data.decode('latin-1')}\nendstream"
    form = "<</Subtype/Form/BBox[0 0 1 1]/Resources<</XObject<</I 3 0 R>>>>/Length 5>>\nstream\n/I Do\nendstream"
    page = f"{PAGE}/Resources<</XObject<</I {3 + in_form} 0 R>>>>"
    return drawn([(page, f"q 144 0 0 72 0 0 cm /I Do Q {more_content}")], more=[picture, form])


def causes_in(content):
    return [getattr(picture, "cause", None) for _, picture in load_pages(content, lambda *size: 0.5)]


@pytest.mark.parametrize("in_form", [False, True])
@pytest.mark.parametrize("coding", ["DCT", "JPX", "JBIG2", "Flate", "Unknown"])
def test_a_picture_that_cannot_be_decoded_is_named_and_gives_no_blank_page(coding, in_form):
    content = with_picture(coding, np.random.default_rng(0).bytes(20_000), in_form=in_form)
    assert causes_in(content) == ["page 1: a picture on it cannot be decoded"]


def test_the_rest_of_such_a_page_is_read():
    picture, named = causes_in(with_picture("DCT", b"no JPEG", RED_BOX))
    assert (picture, named) == (None, "page 1: a picture on it cannot be decoded, so only the rest of the page is read")


@pytest.mark.parametrize("level", [0, 255])
def test_a_picture_that_is_really_blank_is_no_fault(level):
    blank = np.full((240, 320), level, np.uint8)
    codings = {"DCT": encoded(blank, "JPEG"), "JPX": encoded(blank, "JPEG2000"), "Flate": zlib.compress(blank)}
    assert [causes_in(with_picture(*coded)) for coded in codings.items()] == [[None]] * 3


def test_the_files_in_a_portfolio_are_named_but_not_an_invoices_data(build):
    index = build([MEDIA / "pdf-portfolio.pdf"])
    assert (len(index), ["(inner.pdf)" in item.reason for item in index.skipped]) == (1, [True])
    assert causes_in((MEDIA / "pdf-portfolio.pdf").read_bytes().replace(b"inner.pdf", b"sheet.xml")) == [None]
