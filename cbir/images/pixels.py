"""Any colour mode, depth or transparency to the 8-bit picture that a viewer shows."""

import numpy as np
from PIL import Image, ImageStat

from cbir.errors import ImageError

DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_LIGHT_DRAWING = 224  # mean level above which visible content would vanish on white
_STRIP_PIXELS = 4_000_000


def from_array(array: np.ndarray) -> Image.Image:
    """A grey, grey and alpha, RGB or RGBA array of any numeric type, as an 8-bit image."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not (array.ndim == 2 or (array.ndim == 3 and 2 <= array.shape[2] <= 4)) or not array.size:
        raise ImageError("the array", f"its shape {array.shape} is not (height, width) or (height, width, 3 or 4)")
    if array.dtype.kind not in "buif":
        raise ImageError("the array", f"{array.dtype} values are not pixels")
    if array.dtype != np.uint8 and array.ndim == 3 and array.shape[2] != 3:
        array = np.dstack([_to_8_bits(array[:, :, :-1]), _to_8_bits(array[:, :, -1])])  # alpha has its own range
    return Image.fromarray(np.ascontiguousarray(_to_8_bits(array)))


def flatten(image: Image.Image, mode: str) -> Image.Image:
    """Convert to "L" or "RGB", laying transparent images on a background that shows them."""
    if image.mode in DEEP_MODES:
        values = np.asarray(image)
        shallow = Image.fromarray(_to_8_bits(values))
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
        strip = image.crop(box)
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


def _to_8_bits(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    black, white = _levels(values)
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
