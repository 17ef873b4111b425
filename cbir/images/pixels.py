"""Any colour mode, depth or transparency to the 8-bit picture that a viewer shows."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageStat

from cbir.errors import ImageError
from cbir.images import profiles

DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_LIGHT_DRAWING = 224  # mean level above which visible content would vanish on white
_STRIP_PIXELS = 4_000_000
_THINNEST = 8  # pixels across an array that is many times as long


def check_array(array: np.ndarray) -> None:
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)) or not array.size:
        raise ImageError("the array", f"its shape {array.shape} is not (height, width) or (height, width, 3 or 4)")
    short, long = sorted(array.shape[:2])
    if short < _THINNEST and long >= 2 * _THINNEST * short:
        raise ImageError("the array", f"its shape {array.shape} is that of vectors or points, not of a picture")
    if array.dtype.kind not in "buif":
        raise ImageError("the array", f"{array.dtype} values are not pixels")


def from_array(array: np.ndarray) -> Image.Image:
    """A grey, grey and alpha, RGB or RGBA array of any numeric type, as an 8-bit image."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.dtype != np.uint8 and array.ndim == 3 and array.shape[2] != 3:
        array = np.dstack([to_8_bits(array[:, :, :-1]), to_8_bits(array[:, :, -1])])  # alpha has its own range
    return Image.fromarray(np.ascontiguousarray(to_8_bits(array)))


def from_channels(mode: str, channels: Sequence[np.ndarray] | np.ndarray) -> Image.Image:
    """From 8-bit planes. In "LAB", a and b are 128 for grey."""
    return Image.merge(mode, [Image.fromarray(np.ascontiguousarray(channel)) for channel in channels])


def in_srgb(image: Image.Image) -> Image.Image:
    """Flattened to "RGB", through the colour profile in its `info`."""
    profile = image.info.get("icc_profile") or b""
    space = profiles.mode_of(profile)
    if space == image.mode == "CMYK":
        return flatten(profiles.to_srgb(image, profile), "RGB")
    if space == "RGB" and image.mode not in ("CMYK", "LAB"):
        return profiles.to_srgb(flatten(image, "RGB"), profile)
    if space == "L" and Image.getmodebase(image.mode) == "L":
        image = profiles.to_srgb(flatten(image, "L"), profile)
    return flatten(image, "RGB")


def shrunk(image: Image.Image, side: int) -> Image.Image:
    """In sRGB, with at most `side` pixels. Colours are converted only once they are few."""

    def fitted(limit: int) -> tuple[int, int]:
        scale = min(limit / max(image.size), 1)
        return max(1, round(image.width * scale)), max(1, round(image.height * scale))

    if image.mode in ("L", "RGB") and not image.has_transparency_data:
        return in_srgb(image.resize(fitted(side), Image.Resampling.HAMMING, reducing_gap=1))
    sample = image.resize(fitted(4 * side), Image.Resampling.NEAREST)  # the other modes cannot be averaged
    return in_srgb(sample).resize(fitted(side), Image.Resampling.HAMMING, reducing_gap=1)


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
    light = alpha.getbbox() and min(ImageStat.Stat(flat, alpha).mean) > _LIGHT_DRAWING
    background = Image.new(mode, image.size, "black" if light else "white")
    background.paste(flat, mask=alpha)
    return background


def to_8_bits(values: np.ndarray, white: float | None = None) -> np.ndarray:
    """`white` is the value that means it, if the file says."""
    if values.dtype == np.uint8 and white in (None, 255):
        return values
    if values.dtype == bool:
        return values * np.uint8(255)
    black, white = _levels(values) if white is None else (0, white)
    if values.dtype.kind == "u" and values.itemsize <= 2:
        return (np.arange(256**values.itemsize) * (255 / white)).clip(0, 255).round().astype(np.uint8)[values]
    result = np.empty(values.shape, np.uint8)
    step = max(1, _STRIP_PIXELS // values.shape[1])
    for top in range(0, len(values), step):
        scaled = (values[top : top + step].astype(np.float64) - black) * (255 / (white - black))
        result[top : top + step] = np.nan_to_num(scaled).clip(0, 255).round()
    return result


def _levels(values: np.ndarray) -> tuple[float, float]:
    """The values that mean black and white. Containers rarely say, so the data's range decides."""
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
