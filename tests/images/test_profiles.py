import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from cbir.images import load
from tests.helpers import encoded
from tests.images.samples import GREY, RGB, psd, tiff

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_AND_BLUE_SWAPPED = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
BGR = np.ascontiguousarray(RGB[:, :, ::-1])


def profile(kind, space, connection, tag, content):
    table = struct.pack(">I4sII", 1, tag, 144, len(content))
    header = (144 + len(content)).to_bytes(4) + bytes(4) + b"\2\0\0\0" + kind + space + connection + SRGB[24:128]
    return header + table + content


def colour_error(image, expected=RGB):
    return np.abs(load(image, colour=True).pixels.astype(int) - expected).mean()


@pytest.mark.parametrize(
    "content",
    [
        encoded(BGR, "JPEG", icc_profile=RED_AND_BLUE_SWAPPED, quality=100, subsampling=0),
        encoded(BGR, "PNG", icc_profile=RED_AND_BLUE_SWAPPED),
        encoded(BGR, "WEBP", icc_profile=RED_AND_BLUE_SWAPPED, lossless=True),
        tiff(BGR.astype(np.uint16) * 257, photometric="rgb", iccprofile=RED_AND_BLUE_SWAPPED),
        psd(np.moveaxis(BGR, -1, 0), resources=[(1039, RED_AND_BLUE_SWAPPED)]),
    ],
    ids=["jpeg", "png", "webp", "tiff", "psd"],
)
def test_a_profile_changes_colour_but_not_grey(content):
    assert colour_error(content) < 1
    assert np.abs(load(content).pixels.astype(int) - Image.fromarray(BGR).convert("L")).mean() < 1


@pytest.mark.parametrize("harmless", [SRGB, SRGB[:200], b"none"], ids=["srgb", "cut", "junk"])
def test_srgb_and_damaged_profiles_change_nothing(harmless):
    assert colour_error(encoded(RGB, "PNG", icc_profile=harmless)) == 0


def test_a_grey_profile():
    linear = profile(b"mntr", b"GRAY", b"XYZ ", b"kTRC", b"curv" + bytes(8))
    expected = 255 * np.where(GREY > 0, 1.055 * (GREY / 255) ** (1 / 2.4) - 0.055, 0)
    assert colour_error(encoded(GREY, "PNG", icc_profile=linear), expected[:, :, None]) < 1


def test_a_cmyk_profile():
    """In it, only black ink shows."""
    ramps, corners = bytes(range(256)), bytes([255, 128, 128, 0, 128, 128]) * 8
    matrix = struct.pack(">9i", *(65536 * np.eye(3, dtype=int).ravel()))
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + matrix + ramps * 4 + corners + ramps * 3
    cyan = Image.new("CMYK", (8, 8), (255, 0, 0, 0))
    assert colour_error(encoded(cyan, "TIFF", icc_profile=profile(b"prtr", b"CMYK", b"Lab ", b"A2B0", table)), 255) < 1
