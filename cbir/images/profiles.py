"""Embedded colour profiles to sRGB."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_MODE_BY_SPACE = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
_ROUNDING = 2  # levels by which the many profiles that mean sRGB differ


def mode_of(profile: bytes | None) -> str | None:
    """The colour space that the profile's header names."""
    return _MODE_BY_SPACE.get(profile[16:20]) if isinstance(profile, bytes) else None


def to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """`image` is in the profile's mode. It comes back as it is if the profile is sRGB, or is damaged."""
    transform = _transform(profile)
    return transform.apply(image) if transform else image


@lru_cache(8)
def _transform(profile: bytes) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    mode = mode_of(profile) or ""
    try:
        # Relative, with black kept black: how Photoshop and most viewers show a picture.
        transform = ImageCms.buildTransform(
            ImageCms.getOpenProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            flags=ImageCms.Flags.BLACKPOINTCOMPENSATION,
        )
    except ImageCms.PyCMSError:
        return None
    if mode == "CMYK":
        return transform
    cube = np.indices((6, 6, 6), np.uint8).reshape(3, 36, 6).transpose(1, 2, 0) * np.uint8(51)
    chart = Image.fromarray(cube).convert(mode)
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > _ROUNDING else None
