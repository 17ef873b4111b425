"""Converting any colour mode, profile, depth or transparency to the 8-bit picture that a viewer shows."""

import io
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageStat

from cbir.errors import ImageError

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_LIGHT_DRAWING_LEVEL = 224  # mean level above which visible content would vanish on white
_STRIP_PIXELS = 4_000_000  # converted at a time, so that a huge image is not copied whole
_MIN_ARRAY_SIDE, _MAX_ARRAY_ASPECT = 8, 16  # an array that breaks both is a list of vectors or points
_MODE_BY_COLOUR_SPACE = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
_SRGB_TOLERANCE = 2  # levels by which the many profiles that mean sRGB differ


def check_array(array: np.ndarray) -> None:
    """Raise unless the array has the shape and type of a picture."""
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)) or not array.size:
        raise ImageError("the array", f"its shape {array.shape} is not (height, width) or (height, width, 3 or 4)")
    short, long = sorted(array.shape[:2])
    if short < _MIN_ARRAY_SIDE and long >= _MAX_ARRAY_ASPECT * short:
        raise ImageError("the array", f"its shape {array.shape} is that of vectors or points, not of a picture")
    if array.dtype.kind not in "buif":
        raise ImageError("the array", f"{array.dtype} values are not pixels")


def from_array(array: np.ndarray) -> Image.Image:
    """Convert a grey, grey and alpha, RGB or RGBA array of any numeric type to an 8-bit image."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.dtype != np.uint8 and array.ndim == 3 and array.shape[2] != 3:
        array = np.dstack([to_8_bits(array[:, :, :-1]), to_8_bits(array[:, :, -1])])  # alpha has its own range
    return Image.fromarray(np.ascontiguousarray(to_8_bits(array)))


def from_channels(mode: str, channels: Sequence[np.ndarray] | np.ndarray) -> Image.Image:
    """Make an image from 8-bit planes. In "LAB", a and b are 128 for grey."""
    return Image.merge(mode, [Image.fromarray(np.ascontiguousarray(channel)) for channel in channels])


def to_srgb(image: Image.Image) -> Image.Image:
    """Flatten an image to "RGB", through the colour profile in its `info`."""
    profile = image.info.get("icc_profile") or b""
    space = _profile_mode(profile)
    if space == image.mode == "CMYK":
        return flatten(_apply_profile(image, profile), "RGB")
    if space == "RGB" and image.mode not in ("CMYK", "LAB"):
        return _apply_profile(flatten(image, "RGB"), profile)
    if space == "L" and Image.getmodebase(image.mode) == "L":
        image = _apply_profile(flatten(image, "L"), profile)
    return flatten(image, "RGB")


def thumbnail_of(image: Image.Image, side: int) -> Image.Image:
    """Reduce an image to at most `side` pixels a side, in sRGB. Colours are converted only once they are few."""

    def fitted(limit: int) -> tuple[int, int]:
        scale = min(limit / max(image.size), 1)
        return max(1, round(image.width * scale)), max(1, round(image.height * scale))

    if image.mode in ("L", "RGB") and not image.has_transparency_data:
        return to_srgb(image.resize(fitted(side), Image.Resampling.HAMMING, reducing_gap=1))
    sample = image.resize(fitted(4 * side), Image.Resampling.NEAREST)  # the other modes cannot be averaged
    return to_srgb(sample).resize(fitted(side), Image.Resampling.HAMMING, reducing_gap=1)


def flatten(image: Image.Image, mode: str) -> Image.Image:
    """Convert to "L" or "RGB", laying transparent images on a background that shows them."""
    if image.mode in DEEP_MODES:
        values = np.asarray(image)
        shallow = Image.fromarray(to_8_bits(values))
        if "transparency" in image.info:
            shallow.putalpha(Image.fromarray(values != image.info["transparency"]).convert("L"))
        image = shallow
    if image.mode in ("L", "RGB") and not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)

    # Strip by strip: converting whole would hold several full-size copies of a huge image.
    step = max(1, _STRIP_PIXELS // image.width)
    boxes = [(0, top, image.width, min(top + step, image.height)) for top in range(0, image.height, step)]
    flat = Image.new(mode, image.size)
    alpha = Image.new("L", image.size) if image.has_transparency_data else None
    for box in boxes:
        # Not `crop`, which heeds the host program's limit on pixels.
        strip = image.resize((image.width, box[3] - box[1]), Image.Resampling.NEAREST, box)
        strip = (strip.convert("LA") if strip.mode == "La" else strip).convert("RGBA" if alpha else "RGB")
        flat.paste(strip.convert(mode), box)
        if alpha:
            alpha.paste(strip.getchannel("A"), box)
    if alpha is None or alpha.getextrema() == (255, 255):
        return flat
    light = alpha.getbbox() and min(ImageStat.Stat(flat, alpha).mean) > _LIGHT_DRAWING_LEVEL
    background = Image.new(mode, image.size, "black" if light else "white")
    background.paste(flat, mask=alpha)
    return background


def to_8_bits(values: np.ndarray, white: float | None = None) -> np.ndarray:
    """Scale samples to 8 bits. `white` is the value that means white, if the file states it."""
    if values.dtype == np.uint8 and white in (None, 255):
        return values
    if values.dtype == bool:
        return values * np.uint8(255)
    black, white = _black_and_white(values) if white is None else (0, white)
    if values.dtype.kind == "u" and values.itemsize <= 2:
        return (np.arange(256**values.itemsize) * (255 / white)).clip(0, 255).round().astype(np.uint8)[values]
    result = np.empty(values.shape, np.uint8)
    step = max(1, _STRIP_PIXELS // values.shape[1])
    for top in range(0, len(values), step):
        scaled = (values[top : top + step].astype(np.float64) - black) * (255 / (white - black))
        result[top : top + step] = np.nan_to_num(scaled).clip(0, 255).round()
    return result


def _black_and_white(values: np.ndarray) -> tuple[float, float]:
    """Infer the values that mean black and white. Containers rarely say, so the data's range decides."""
    if values.dtype.kind == "f":
        finite = np.isfinite(values)
        low, high = float(values.min(initial=np.inf, where=finite)), float(values.max(initial=-np.inf, where=finite))
        if not low < high:
            return 0, 255 if high > 1 else 1
        for white in (1, 255):
            # Resampling overshoots the nominal range a little.
            if low >= -0.25 * white and white / 8 < high <= 1.25 * white:
                return 0, white
        return low, high
    low, high = int(values.min()), int(values.max())
    if low < 0:
        return low, max(high, low + 1)
    if high <= 1:
        return 0, 1
    return 0, 2 ** max(8, high.bit_length()) - 1  # 10, 12 and 14-bit data sit in 16-bit containers


def _profile_mode(profile: bytes | None) -> str | None:
    """Return the mode of the colour space that an ICC profile's header names."""
    return _MODE_BY_COLOUR_SPACE.get(profile[16:20]) if isinstance(profile, bytes) else None


def _apply_profile(image: Image.Image, profile: bytes) -> Image.Image:
    """Convert an image in the profile's mode to sRGB. It is returned as it is if the profile is sRGB, or damaged."""
    transform = _srgb_transform(profile)
    return transform.apply(image) if transform else image


@lru_cache(8)
def _srgb_transform(profile: bytes) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    mode = _profile_mode(profile) or ""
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
    return transform if np.abs(change).max() > _SRGB_TOLERANCE else None
