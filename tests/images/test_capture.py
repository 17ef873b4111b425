import json
from datetime import datetime

import pytest
from PIL import Image

from cbir.images.capture import capture_time
from tests.helpers import encoded, tiny
from tests.images.samples import MEDIA, box

TAKEOUT = json.dumps({"photoTakenTime": {"timestamp": "1622894400"}})
LONG = "Screenshot_2021-06-05-12-00-00-000_com.example.jpg"


@pytest.mark.parametrize(
    ("name", "taken"),
    [
        ("content-date.m4v", datetime(2014, 8, 2, 10)),
        ("xmp-date.mp4", datetime(2016, 3, 25, 11, 46)),
        ("takeout-json/IMG-20210605-WA0001.jpg", datetime(2021, 6, 5, 12)),
        ("sidecar-date/scan.jpg", datetime(1985, 7, 1, 12)),
    ],
)
def test_times_in_tags_and_sidecars(name, taken):
    if not name.endswith(".jpg"):
        pytest.importorskip("av")
    assert capture_time(MEDIA / name) == taken


def test_xmp_in_a_quicktime_file():
    pytest.importorskip("av")
    content = (MEDIA / "clean-aperture.mov").read_bytes()  # whose last box is the movie's
    start = content.rindex(b"moov") - 4
    xmp = box(b"udta", box(b"XMP_", b"<exif:DateTimeOriginal>2001-02-03T04:05</exif:DateTimeOriginal>"))
    assert capture_time(content[:start] + box(b"moov", content[start + 8 :] + xmp)) == datetime(2001, 2, 3, 4, 5)


@pytest.mark.parametrize(
    ("photo", "sidecar", "is_its_own"),
    [
        ("a.jpg", "a.jpg.json", True),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json", True),
        ("a(1).jpg", "a(1).jpg.json", True),
        ("a-edited.jpg", "a.jpg.json", True),
        ("PXL_20210605_120000000.jpg", "PXL_20210605_120000000.jpg.supplemental-metada.json", True),
        (LONG, "Screenshot_2021-06-05-12-00-00-000_com.example.json", True),
        ("a(1).jpg", "a.jpg.json", False),
        ("a.png", "a.jpg.json", False),
    ],
)
def test_the_names_that_takeout_gives_its_sidecars(photo, sidecar, is_its_own, tmp_path):
    (tmp_path / photo).write_bytes(encoded(tiny(0), "JPEG"))
    (tmp_path / sidecar).write_text(TAKEOUT)
    assert capture_time(tmp_path / photo) == (datetime(2021, 6, 5, 12) if is_its_own else None)


def test_an_editors_correction_beats_the_camera_which_beats_takeout(tmp_path):
    (tags := Image.Exif())[36867] = "2021:06:05 14:00:00"
    (path := tmp_path / "a.jpg").write_bytes(encoded(tiny(0), "JPEG", exif=tags))
    (tmp_path / "a.jpg.json").write_text(TAKEOUT)
    (tmp_path / "a.jpg.xmp").write_text('<rdf:Description xmp:Rating="3"/>')
    assert capture_time(path) == datetime(2021, 6, 5, 14)
    (tmp_path / "a.XMP").write_text('<rdf:Description photoshop:DateCreated="1985-07-01"/>')
    assert capture_time(path) == datetime(1985, 7, 1)


@pytest.mark.parametrize(
    "text",
    ["", "[]", "[" * 100_000, *(TAKEOUT.replace('"1622894400"', bad) for bad in ("0", "1e99", "null"))],
    ids=range(6),
)
def test_other_json_gives_no_time(text, tmp_path):
    (tmp_path / "a.jpg").write_bytes(encoded(tiny(0), "JPEG"))
    (tmp_path / "a.jpg.json").write_text(text)
    assert capture_time(tmp_path / "a.jpg") is None
