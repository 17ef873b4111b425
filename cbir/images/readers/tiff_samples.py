"""Interpreting the samples of one TIFF image as colours and transparency."""

import logging
import math
import operator
from contextvars import ContextVar
from numbers import Integral

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from cbir.images import limits
from cbir.images.pixels import from_channels, to_8_bits

_MODES: dict[int, str] = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "RGB",  # as the JPEG decoder gives it
    PHOTOMETRIC.CIELAB: "LAB",
    PHOTOMETRIC.ICCLAB: "LAB",
}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_MAX_MISSING_DATA = 0.1  # the share of compressed data that may be cut off, as some decoders fill in what is missing
_MAX_SENSOR_BITS = 14  # 16-bit samples that use no more bits than this may be unscaled sensor data
_MAX_SAMPLES = 16  # values for each pixel; more make a volume or a spectrum
_PHOTOMETRIC_TAG = 262


class UnsupportedError(Exception):
    """tifffile cannot decode this image."""


def _refuse_padding(record: logging.LogRecord) -> bool:
    """Raise, during cbir's own decoding, where newer versions of tifffile only log that they padded a short strip."""
    if _decoding.get() and record.getMessage().endswith("padded"):
        raise ValueError("a strip is truncated")
    return True


_decoding = ContextVar("decoding", default=False)
logging.getLogger("tifffile").addFilter(_refuse_padding)


def image_of(page: TiffPage) -> Image.Image:
    """Decode one image of a TIFF to 8 bits, with its colour profile."""
    values = _samples(page)
    mode, extras = _MODES[page.photometric], page.extrasamples
    if mode == "L" and values.shape[2] >= 3 and not set(extras) & set(_ALPHAS):
        mode, extras = "RGB", extras[2:]  # as scientific programs save colour
    colours = Image.getmodebands(mode)
    # Another extra sample is a saved selection. One that is not declared at all is taken for transparency.
    has_alpha = values.shape[2] > colours and (not extras or extras[0] in _ALPHAS)
    image = _colours(page, mode, values[:, :, :colours])
    if has_alpha:
        alpha = Image.fromarray(np.ascontiguousarray(to_8_bits(values[:, :, colours])))
        image = _with_alpha(image, alpha, premultiplied=extras[:1] == (EXTRASAMPLE.ASSOCALPHA,))
    image.info["icc_profile"] = page.iccprofile
    return image


def _samples(page: TiffPage) -> np.ndarray:
    """Decode the samples, as an array of (height, width, samples)."""
    converted = page.photometric != PHOTOMETRIC.YCBCR or (page.compression == COMPRESSION.JPEG and page.shaped[0] == 1)
    if page.photometric not in _MODES or page.compression == COMPRESSION.OJPEG or not converted:
        raise UnsupportedError
    _check_layout(page)
    _decoding.set(True)
    try:
        values = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    except (ValueError, RuntimeError) as error:
        raise UnsupportedError from error
    finally:
        _decoding.set(False)
    return np.moveaxis(values[:, :, :, 0], 0, -1) if len(values) > 1 else values[0]


def _check_layout(page: TiffPage) -> None:
    """Raise if the tags that say where the samples lie are damaged. tifffile passes on whatever they hold."""
    numbers = *page.shaped, page.tilewidth, page.tilelength, page.rowsperstrip, *page.dataoffsets, *page.databytecounts
    if not all(isinstance(number, Integral) for number in numbers):
        raise ValueError("its layout is not given in whole numbers")
    if page.samplesperpixel < Image.getmodebands(_MODES[page.photometric]):
        raise ValueError("it has fewer samples than colours")
    if page.samplesperpixel * page.imagedepth > _MAX_SAMPLES:
        raise ValueError(f"more than {_MAX_SAMPLES} values a pixel")
    if page.dtype is None or not math.prod(page.shaped):
        raise ValueError("its samples are of no known type")
    if math.prod(page.chunks) > limits.MAX_PIXELS * page.samplesperpixel:
        raise ValueError("its tiles are larger than any picture may be")
    if page.photometric == PHOTOMETRIC.PALETTE and np.asarray(page.colormap).shape[:1] != (3,):
        raise ValueError("its palette is missing")
    if page.compression != COMPRESSION.NONE:
        end = max(map(operator.add, page.dataoffsets, page.databytecounts), default=0)
        if end - page.parent.filehandle.size > _MAX_MISSING_DATA * sum(page.databytecounts):
            raise ValueError("the file is truncated")


def _colours(page: TiffPage, mode: str, values: np.ndarray) -> Image.Image:
    if mode == "P":
        table = np.asarray(page.colormap).T
        table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        return Image.fromarray(table[values[:, :, 0].view(np.uint8) if values.dtype == bool else values[:, :, 0]])
    if mode == "LAB":
        levels = (values.view(f"u{values.itemsize}") >> 8 * (values.itemsize - 1)).astype(np.uint8)
        signed = np.array([0, 128, 128], np.uint8) * (page.photometric == PHOTOMETRIC.CIELAB)
        return from_channels(mode, np.moveaxis(levels ^ signed, -1, 0))
    levels = to_8_bits(values, _white_level(page, mode, values))
    if mode == "L":
        # tifffile also says "white is zero" when the file is silent, which is right only for bilevel scans.
        negative = page.photometric == PHOTOMETRIC.MINISWHITE and (
            _PHOTOMETRIC_TAG in page.tags or page.bitspersample == 1
        )
        return Image.fromarray(~levels[:, :, 0] if negative else levels[:, :, 0])
    return Image.frombuffer(mode, values.shape[1::-1], np.ascontiguousarray(levels), "raw", mode, 0, 1)


def _white_level(page: TiffPage, mode: str, values: np.ndarray) -> int | None:
    """Return the value that means white, or None if the data's range must tell, as with 12 bits stored in 16."""
    if values.dtype.kind not in "bu" or not isinstance(page.bitspersample, int):
        return None
    edited = mode == "CMYK" or page.iccprofile or (mode == "RGB" and int(values.max()) >> _MAX_SENSOR_BITS)
    return 2**page.bitspersample - 1 if page.bitspersample <= 8 or (page.bitspersample == 16 and edited) else None


def _with_alpha(image: Image.Image, alpha: Image.Image, premultiplied: bool) -> Image.Image:
    if image.mode == "CMYK":  # no ink is white paper
        return image if premultiplied else Image.composite(image, Image.new("CMYK", image.size), alpha)
    image = image if image.mode == "L" else image.convert("RGB")
    return Image.merge(image.mode + ("a" if premultiplied else "A"), [*image.split(), alpha]).convert(image.mode + "A")
