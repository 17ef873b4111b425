"""One picture, and the ways in which the tests store it."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from cbir.images import load
from tests.helpers import encoded, photo

FAULTS = Path(__file__).parent / "faults"
MEDIA = FAULTS / "media"
RGB = photo(0)
GREY = np.asarray(Image.fromarray(RGB).convert("L"))
# How each EXIF orientation stores an upright picture.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def difference(image, expected=GREY):
    return np.abs(load(image).pixels.astype(int) - expected).mean()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def tiff(*pages, **options):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for page in pages:
            writer.write(page, metadata=None, **options)
    return file.getvalue()


def dng(sensor, preview, orientation=1, tags=()):
    """`sensor` is a grey picture."""
    camera = [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "Test"), (272, "s", 0, "Test"), (274, "H", 1, orientation)]
    mosaic = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(preview, subfiletype=1, subifds=1, extratags=[*camera, *tags])
        writer.write(((sensor / 255) ** 2.2 * 65535).astype(np.uint16), photometric="cfa", extratags=mosaic)
    return file.getvalue()


def psd(planes, mode=3, resources=(), layer_count=0, version=1):
    """Run-length coded, in runs of one literal byte."""
    block = b"".join(
        b"8BIM" + struct.pack(">HxxI", number, len(content)) + content + bytes(len(content) % 2)
        for number, content in resources
    )
    layers = (2).to_bytes(4 * version) + layer_count.to_bytes(2, signed=True) if layer_count else b""
    samples = np.ascontiguousarray(planes, planes.dtype.newbyteorder(">")).view(np.uint8)
    header = struct.pack(">4sH6xHIIHH4x", b"8BPS", version, *planes.shape, 8 * planes.itemsize, mode)
    row_lengths = (2 * samples.shape[2]).to_bytes(2 * version) * (len(planes) * planes.shape[1])
    sections = len(block).to_bytes(4) + block + len(layers).to_bytes(4 * version) + layers
    return header + sections + b"\0\1" + row_lengths + np.stack([0 * samples, samples], -1).tobytes()


def png_with(kind, body, pixels=RGB):
    """With one more chunk, after the pixels."""
    content, chunk = encoded(pixels, "PNG"), kind + body
    return content[:-12] + len(body).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + content[-12:]


def box(kind, content):
    return (len(content) + 8).to_bytes(4) + kind + content
