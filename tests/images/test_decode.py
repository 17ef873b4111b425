import io
import os
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

import cbir
from cbir.images import Excerpt, formats, load, load_pages
from cbir.locators import Locator
from tests.helpers import encoded, save
from tests.images.samples import GREY, RGB, STORED, difference, exif


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(orientation, file_format):
    options = {} if file_format == "TIFF" else {"quality": 95}
    content = encoded(STORED[orientation](RGB), file_format, exif=exif(orientation), **options)
    assert difference(content) < 3
    assert difference(Image.open(io.BytesIO(content))) < 3


@pytest.mark.parametrize(
    ("mode", "file_format", "options"),
    [
        ("CMYK", "JPEG", {"quality": 95}),
        ("CMYK", "TIFF", {}),
        ("P", "GIF", {}),
        ("RGB", "JPEG", {"quality": 95, "progressive": True}),
        ("RGB", "JPEG2000", {}),
        ("RGB", "BMP", {}),
        ("RGBA", "PNG", {}),
        ("LA", "PNG", {}),
        ("F", "TIFF", {}),
        ("I", "TIFF", {}),
    ],
)
def test_colour_modes_and_formats(mode, file_format, options):
    image = Image.fromarray(RGB).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert difference(encoded(image, file_format, **options)) < 7


def test_lab():
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    lab = ImageCms.applyTransform(Image.fromarray(RGB), ImageCms.buildTransform(*profiles, "RGB", "LAB"))
    assert difference(encoded(lab, "TIFF")) < 2


@pytest.mark.parametrize("white", [1023, 4095, 65535])
@pytest.mark.parametrize("file_format", ["PNG", "TIFF"])
def test_deep_grey(white, file_format):
    assert difference(encoded((GREY / 255 * white).round().astype(np.uint16), file_format)) == 0


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64])
@pytest.mark.parametrize("pixels", [GREY, RGB], ids=["grey", "rgb"])
def test_tiffs_of_any_sample_type(dtype, pixels):
    white = np.iinfo(dtype).max if np.issubdtype(dtype, np.integer) else 1
    tifffile.imwrite(
        file := io.BytesIO(), (pixels * (white / 255)).astype(dtype), photometric="rgb" if pixels is RGB else None
    )
    assert difference(file.getvalue()) < 1


def test_a_tiff_where_zero_is_white():
    tifffile.imwrite(file := io.BytesIO(), (255 - GREY).astype(np.uint16) * 257, photometric="miniswhite")
    assert difference(file.getvalue()) == 0


@pytest.mark.parametrize(
    "array",
    [
        RGB / 255,
        RGB.astype(np.float32),
        RGB.astype(np.int64),
        RGB.astype(">u2") * 257,
        GREY[:, :, None],
        np.asfortranarray(RGB),
        np.repeat(RGB, 2, axis=1)[:, ::2],
        np.dstack([RGB, np.full_like(GREY, 255)]),
        np.dstack([RGB / 255, np.ones(GREY.shape)]),
    ],
)
def test_arrays(array):
    assert difference(array) == 0


def test_bool_and_unusual_floats():
    assert difference(GREY > 128, (GREY > 128) * 255) == 0
    assert load(np.array([[-1, 1, np.nan, np.inf]])).pixels.tolist() == [[0, 255, 0, 255]]


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_that_exists_only_in_alpha(ink):
    drawing = np.dstack([np.full_like(RGB, ink), GREY])
    assert difference(encoded(drawing, "PNG"), GREY if ink else 255 - GREY) == 0


def test_hidden_pixels_stay_hidden():
    alpha = np.where(np.arange(320) < 160, 255, 0).astype(np.uint8) * np.ones_like(GREY)
    assert difference(encoded(np.dstack([RGB, alpha]), "PNG"), np.where(alpha, GREY, 255)) == 0


@pytest.mark.parametrize("file_format", ["GIF", "PNG", "WEBP", "MPO"])
def test_only_the_first_frame_of_an_animation(file_format):
    content = encoded(GREY, file_format, save_all=True, append_images=[Image.fromarray(255 - GREY)], quality=95)
    [(excerpt, picture)] = load_pages(content, lambda *size: 1)
    assert excerpt.locator.page is None
    assert np.abs(picture.pixels.astype(int) - GREY).mean() < 3


def test_tiff_pages_without_their_thumbnails():
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        tiff.write(GREY)
        tiff.write(GREY[::4, ::4], subfiletype=1)
        tiff.write(GREY.T)
    pages = [(at.locator.page, picture.width) for at, picture in load_pages(file.getvalue(), lambda *size: 1)]
    assert pages == [(1, 320), (2, 240)]
    assert np.array_equal(load(Excerpt(file.getvalue(), Locator(2))).pixels, GREY.T)


def test_a_large_jpeg_is_decoded_small_but_reports_its_upright_size():
    content = encoded(Image.fromarray(RGB).resize((2561, 1921)), "JPEG", exif=exif(6))
    picture = load(content, needed_scale=lambda *size: 0.2)
    assert (picture.width, picture.height, picture.pixels.shape) == (1921, 2561, (641, 481))


def test_heic(tmp_path):
    heif = pytest.importorskip("pillow_heif")
    heif.from_pillow(Image.fromarray(RGB)).save(tmp_path / "named-wrongly.jpg", quality=90)
    assert difference(tmp_path / "named-wrongly.jpg") < 4


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "_installed", lambda extra: False)
    (tmp_path / "a.nef").write_bytes(b"II*\0" + bytes(100))
    with pytest.raises(cbir.ImageError, match=r"a\.nef.*\[raw\]"):
        load(tmp_path / "a.nef")


def png_claiming(width, height):
    content = encoded(GREY, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"just text", "not an image"),
        (encoded(RGB, "JPEG")[:5000], "truncated"),
        (png_claiming(25_000, 25_000), "500 megapixels"),
        (png_claiming(900_000, 900_000), "500 megapixels"),
        (png_claiming(110_000_000, 1), "pixels on a side"),
        (png_claiming(1, 110_000_000), "pixels on a side"),
        (encoded(RGB, "PNG")[:5000], "truncated"),
        (encoded(RGB, "TIFF")[:100_000], "damaged"),
    ],
    ids=range(9),
)
def test_bad_files_are_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(cbir.ImageError, match=rf"bad\.jpg.*{cause}"):
        load(tmp_path / "bad.jpg")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(cbir.ImageError, match="not a regular file"):
        load(tmp_path / "pipe.jpg")


@pytest.mark.parametrize("image", [np.zeros(5), np.zeros((3, 40, 40)), np.zeros((0, 4)), np.array([["a"]]), 7, None])
def test_things_that_are_not_images(image):
    with pytest.raises(cbir.Error):
        load(image)


def test_regions_are_clipped_to_the_image(tmp_path):
    picture = load(save(tmp_path / "a.png", RGB), region=(300.5, -10, 100, 30))
    assert (picture.left, picture.top, picture.width, picture.height) == (300, 0, 20, 20)
    assert np.array_equal(picture.pixels, GREY[:20, 300:])


@pytest.mark.parametrize("region", [(320, 0, 9, 9), (-9, 0, 9, 9), (0, 0, 0, 9), (0, 0, 9), (0, 0, np.nan, 9), "1,2"])
def test_bad_regions(region):
    with pytest.raises(cbir.InputError, match="region"):
        load(RGB, region=region)
