import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import cbir
from cbir.images import Excerpt, check_header, formats, load, load_pages
from cbir.images.finding import Walk
from cbir.locators import Locator
from tests.helpers import encoded, photo
from tests.images.samples import FAULTS, GREY, RGB, STORED, difference, dng, exif, png_with, psd, tiff

READS = sorted((FAULTS / "reads").iterdir())
PLANES = np.moveaxis(RGB, -1, 0)


def pages_of(image):
    return [(at.locator.page, getattr(picture, "width", None)) for at, picture in load_pages(image, lambda *size: 1)]


def likeness(image, expected=GREY):
    return np.corrcoef(load(image).pixels.ravel(), expected.ravel())[0, 1]


@pytest.mark.parametrize("path", READS, ids=lambda path: path.name)
def test_awkward_files_read_as_the_original(path):
    original = np.asarray(Image.open(FAULTS / "reads/original.jpg").convert("L"))
    if path.suffix == ".dng":
        pytest.importorskip("rawpy")
    for image in (path, path.read_bytes()):
        assert pages_of(image) == [(None, 448)]
        assert likeness(image, original) > 0.97
        assert path.suffix == ".dng" or difference(image, original) < 4  # developing chooses its own tones


def test_awkward_files_are_found():
    assert list(Walk().files(str(FAULTS / "reads"))) == list(map(str, READS))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
def test_a_jpeg_may_lack_its_very_end_but_not_much(options):
    content = encoded(RGB, "JPEG", quality=90, exif=exif(3), **options)
    cut, upright = content[: len(content) * 99 // 100], STORED[3](GREY)
    assert difference(cut, upright) < 3
    assert load(cut, needed_scale=lambda *size: 0.25).pixels.shape == (60, 80)
    for rest in (b"", bytes(len(content))):
        with pytest.raises(cbir.ImageError, match="truncated"):
            load(content[: len(content) // 2] + rest)


@pytest.mark.parametrize(
    ("kind", "body"),
    [(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(5_000_000))), (b"iCCP", b"x\0\7no"), (b"pHYs", b"\0")],
    ids=range(3),
)
def test_a_png_with_a_large_or_damaged_note(kind, body):
    assert np.array_equal(load(png_with(kind, body), colour=True).pixels, RGB)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("planes", "mode"),
    [
        (PLANES.astype(np.uint16) * 257, 3),
        (((PLANES / 255) ** 2.2).astype(np.float32), 3),
        (np.stack([*PLANES, 0 * GREY, GREY]), 3),
        (np.stack([*PLANES, np.full_like(GREY, 255), GREY]), 4),
        (np.stack([GREY, 0 * GREY]), 1),
    ],
    ids=["16-bit", "32-bit", "selections", "cmyk", "grey"],
)
def test_photoshop_files(planes, mode, version):
    assert difference(psd(planes, mode, layer_count=2, version=version)) == 0


def test_photoshop_transparency_and_a_file_with_only_layers():
    drawing = np.stack([*np.full_like(PLANES, 255), GREY])
    assert difference(psd(drawing, layer_count=-1)) == 0
    with pytest.raises(cbir.ImageError, match="Maximize Compatibility"):
        load(psd(drawing, layer_count=1, resources=[(1057, b"\0\0\0\1\0")]))


@pytest.mark.parametrize("shape", [(240, 320), (64, 64), (40, 56), (201, 77), (90, 160), (600, 3)])
@pytest.mark.parametrize("boxed", [False, True])
def test_the_size_of_a_jpeg_xl_is_read_from_its_header(shape, boxed):
    content = imagecodecs.jpegxl_encode(np.zeros(shape, np.uint8), effort=1, usecontainer=boxed)
    assert check_header(content) == shape[::-1]


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (RGB, {"compression": "jpeg", "tile": (64, 64)}),
        (RGB, {"compression": "webp"}),
        (RGB.astype(np.float32) / 255, {"compression": "lzw", "predictor": True}),
        (RGB.astype(np.uint16) * 16, {"bitspersample": 12}),
        (PLANES.astype(np.uint16) * 4, {"planarconfig": "separate"}),
        (np.dstack([RGB, 0 * GREY]), {"extrasamples": ["unspecified"]}),
    ],
    ids=["jpeg", "webp", "float", "packed", "planar", "selection"],
)
def test_colour_tiffs(pixels, options):
    assert difference(tiff(pixels, photometric="rgb", **options)) < 2


def test_tiffs_from_scanners_and_editors():
    assert difference(encoded(GREY > 128, "TIFF", compression="group4"), (GREY > 128) * 255) == 0
    assert difference(encoded(Image.fromarray(RGB).convert("YCbCr"), "TIFF", compression="tiff_lzw")) < 2
    assert difference(tiff(RGB.astype(np.uint16) * 100, photometric="rgb"), GREY * (100 / 257)) < 1  # dim, not 15-bit
    assert difference(tiff(np.dstack([0 * RGB, GREY]), photometric="rgb", extrasamples=["assocalpha"]), ~GREY) == 0


def test_levels_of_a_pyramid_are_not_pages_but_other_small_pictures_are():
    other = photo(1)
    content = tiff(RGB, RGB[::2, ::2], RGB[::4, ::4], other[::2, ::2], other[::4, ::4], RGB, RGB)
    assert pages_of(content) == [(1, 320), (2, 160), (3, 320), (4, 320)]


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
def test_pages_that_are_cut_off_are_named(compression):
    content = tiff(GREY, GREY, GREY, GREY, compression=compression)
    assert pages_of(content[: len(content) * 3 // 8]) == [(1, 320), (2, None), (3, None)]


def test_one_page_is_read_without_the_others(tmp_path, monkeypatch):
    path = tmp_path / "scan.tif"
    path.write_bytes(tiff(*(np.full((4, 4), level, np.uint8) for level in range(200))))
    load(Excerpt(path, Locator(1)))
    parsed, parse = [], tifffile.TiffPage.__init__
    monkeypatch.setattr(tifffile.TiffPage, "__init__", lambda *given, **named: parsed.append(parse(*given, **named)))
    assert load(Excerpt(path, Locator(150))).pixels[0, 0] == 149
    assert 0 < len(parsed) <= 2
    path.write_bytes(tiff(GREY, GREY.T))
    assert load(Excerpt(path, Locator(2))).width == 240
    with pytest.raises(cbir.ImageError, match="no page 3"):
        load(Excerpt(path, Locator(3)))


def test_a_chain_of_pages_that_loops():
    content = bytearray(tiff(GREY))
    struct.pack_into("=I", content, tifffile.TiffFile(io.BytesIO(content)).pages.next_page_offset, 8)
    assert pages_of(content) == [(None, 320)]


@pytest.mark.parametrize("orientation", STORED)
def test_raw_comes_out_upright_from_its_preview_or_its_sensor(tmp_path, orientation):
    pytest.importorskip("rawpy")
    sensor, preview = STORED[orientation](GREY), STORED[orientation](RGB)
    (tmp_path / "shot.DNG").write_bytes(dng(0 * sensor, preview, orientation))
    assert difference(tmp_path / "shot.DNG") == 0
    assert likeness(dng(sensor, preview[::4, ::4], orientation)) > 0.9


@pytest.mark.parametrize("content", [dng(GREY, RGB), b"FUJIFILMCCD-RAW 0201", b"II*\0\x10\0\0\0CR\2\0"], ids=range(3))
def test_raw_is_known_without_its_name(monkeypatch, content):
    monkeypatch.setattr(formats, "_installed", lambda extra: False)
    with pytest.raises(cbir.ImageError, match=r"\[raw\]"):
        load(content)


def test_a_strip_that_ends_early_is_named_though_the_file_is_whole():
    content = bytearray(tiff(GREY, compression="lzw", rowsperstrip=60))
    counts = tifffile.TiffFile(io.BytesIO(content)).pages.first.tags["StripByteCounts"]
    struct.pack_into("=H", content, counts.valueoffset, counts.value[0] // 2)
    assert pages_of(content) == [(None, None)]
