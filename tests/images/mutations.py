"""Damage small files at random, and read each under a cap on memory and time.

    python -m tests.images.mutations KIND FIRST_SEED LAST_SEED

It prints a line for each file that ends in neither a result nor a clear error. It needs Linux, for the caps.
"""

import json
import resource
import signal
import struct
import sys
import tempfile
import traceback
import warnings
import zlib
from pathlib import Path
from random import Random

import imagecodecs
import numpy as np
import psutil
from PIL import Image

from cbir.errors import ImageError
from cbir.images import limits, load, load_pages, read_metadata
from cbir.images.capture import capture_time
from cbir.images.formats import reading
from cbir.images.readers import containers
from tests.helpers import encoded
from tests.images.samples import MEDIA, RGB, box, png_with, psd, tiff

SECONDS, MEMORY = 5, 256 * 2**20  # of processor time for a file, and beyond what the program starts with
MAX_PIXELS = 250_000  # in place of the real limit, so that the memory suffices for any size that is accepted
SMALL = np.ascontiguousarray(RGB[:16, :24])
GREY, PLANES = SMALL[:, :, 0], np.moveaxis(SMALL, -1, 0)
XMP = b'<x:xmpmeta><rdf:Description exif:DateTimeOriginal="2016-03-25T11:46:00"/></x:xmpmeta>'
EXTREMES = [0, 1, 2, 3, 8, 16, 32, 127, 128, 255, 400, 2**15, 2**16 - 1, 2**24, 2**31 - 1, 2**31, 2**32 - 1, 2**64 - 1]


def exif():
    tags = Image.Exif()
    tags[274], tags.get_ifd(0x8769)[36867] = 6, "2019:05:06 07:08:09"
    return tags.tobytes()


def psds():
    resources = [(1058, exif()[6:]), (1060, XMP), (1057, b"\0\0\0\1\1"), (1047, b"\0\1")]
    yield psd(PLANES, resources=resources)
    yield psd(np.stack([*PLANES, GREY]), layer_count=-1, version=2)
    yield psd(np.stack([*PLANES, GREY]).astype(np.uint16), mode=4)
    yield psd(PLANES.astype(np.float32) / 255, layer_count=1)
    header = struct.pack(">4sH6xHIIHHI", b"8BPS", 1, 1, *GREY.shape, 8, 2, 768)
    yield header + bytes(range(256)) * 3 + bytes(10) + GREY.tobytes()  # a palette, and no compression


def pngs():
    profile = b"Raw profile type iptc\0\niptc\n16\n" + (b"8BIM\4\4\0\0\0\0\0\4abcd").hex().encode()
    yield png_with(b"eXIf", exif()[6:], SMALL)
    yield png_with(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(XMP), GREY)
    yield png_with(b"tEXt", profile, GREY)
    yield png_with(b"iCCP", b"name\0\0" + zlib.compress(bytes(16) + b"RGB " + bytes(120)), SMALL)
    yield encoded(Image.fromarray(SMALL).quantize(8), "PNG", transparency=1)


def jpegs():
    resources = b"Photoshop 3.0\08BIM\4\4\0\0\0\0\0\4abcd"
    for options in ({"exif": exif(), "xmp": XMP}, {"progressive": True}, {"restart_marker_rows": 1}):
        content = encoded(SMALL, "JPEG", **options)
        yield content[:2] + b"\xff\xed" + (len(resources) + 2).to_bytes(2) + resources + content[2:]


def tiffs():
    yield tiff(SMALL, SMALL[::2, ::2], GREY, extratags=[(700, "B", len(XMP), XMP), (34377, "B", 12, b"8BIM" * 3)])
    yield tiff(PLANES.astype(np.uint16), photometric="rgb", planarconfig="separate", compression="lzw")
    yield encoded(GREY, "TIFF", big_tiff=True)
    yield tiff(np.dstack([SMALL, GREY]), photometric="rgb", extrasamples=["assocalpha"])
    yield tiff(GREY.astype(np.float32), compression="zlib", tile=(16, 16))
    yield tiff(SMALL, photometric="rgb", compression="jpeg", tile=(16, 16))
    for mode in ("P", "1", "CMYK", "YCbCr"):
        yield encoded(Image.fromarray(SMALL).convert(mode), "TIFF", compression="tiff_lzw" if mode == "YCbCr" else None)
    yield tiff(SMALL, photometric="cielab")


def boxed():
    jpeg_xl = imagecodecs.jpegxl_encode(SMALL, effort=1, usecontainer=True)
    yield jpeg_xl + box(b"Exif", bytes(4) + exif()[6:]) + box(b"brob", b"xml " + imagecodecs.brotli_encode(XMP))
    yield encoded(GREY, "JPEG2000") + box(b"uuid", bytes(16) + XMP)
    yield encoded(GREY, "GIF") + XMP


def movies():
    for name in ("clean-aperture.mov", "xmp-date.mp4"):
        content = (MEDIA / name).read_bytes()
        yield content[content.rindex(b"moov") - 4 :]


def sidecars():
    yield XMP
    yield json.dumps({"title": "a.jpg", "photoTakenTime": {"timestamp": "1622894400"}}).encode()


def read_picture(path):
    read_metadata(path)
    capture_time(path)
    for excerpt, picture in load_pages(path, lambda *size: 0.5, colour=True, thumbnail_side=8):
        if isinstance(picture, ImageError):
            load(excerpt, colour=True)  # raises the same error, with its origin


def read_movie(path):
    """Only the boxes that cbir reads itself. The rest is FFmpeg's."""
    with reading(str(path)), path.open("rb") as file:
        containers.mp4_xmp(file)
        aperture = containers.clean_aperture(file, 1, (576, 480))
    assert aperture is None or (min(aperture) >= 0 and aperture.left + aperture.width <= 576)


def read_sidecar(path):
    (photo := path.with_name("a.jpg")).write_bytes(encoded(GREY, "JPEG"))
    for suffix in ("xmp", "json"):
        (sidecar := path.with_name(f"a.jpg.{suffix}")).write_bytes(path.read_bytes())
        capture_time(photo)
        sidecar.unlink()


KINDS = {
    "psd": (psds, read_picture),
    "png": (pngs, read_picture),
    "jpeg": (jpegs, read_picture),
    "tiff": (tiffs, read_picture),
    "boxes": (boxed, read_picture),
    "movie": (movies, read_movie),
    "sidecar": (sidecars, read_sidecar),
}


def mutated(content, random):
    """With up to four changes: a flipped bit, an extreme number, or a part that is lost, cut off or repeated."""
    content = bytearray(content)
    for _ in range(random.randint(1, 4)):
        at = random.randrange(min(len(content), random.choice([64, 300, len(content)])) or 1)
        change, width = random.random(), random.choice([1, 2, 4, 8])
        if change < 0.3:
            content[at : at + 1] = bytes(byte ^ 1 << random.randrange(8) for byte in content[at : at + 1])
        elif change < 0.85:
            number = (random.choice(EXTREMES) % 256**width).to_bytes(width, random.choice(["big", "little"]))
            content[at : at + width] = number
        else:
            content[at:] = random.choice([b"", content[at + width :], content[at : at + 8 * width] + content[at:]])
    return with_checksums(content) if content.startswith(b"\x89PNG") and random.random() < 0.8 else bytes(content)


def with_checksums(png):
    """Mend a PNG's checksums, so that the damage gets past them."""
    at = 8
    while (end := at + 8 + int.from_bytes(png[at : at + 4])) + 4 <= len(png):
        png[end : end + 4], at = zlib.crc32(png[at + 4 : end]).to_bytes(4), end + 4
    return bytes(png)


def complaint(read, path):
    """Say what is wrong with how the reading ends, if anything."""
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        read(path)
    except ImageError as error:
        origin = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
        accidental = Path(limits.__file__).parent in Path(origin.filename).parents and "raise " not in origin.line
        if error.transient or accidental or error.cause.endswith("()") or error.name != str(path):
            return f"{error.cause}, from {Path(origin.filename).name}:{origin.lineno}"
    except BaseException as error:
        return repr(error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return None


def main(kind, first, last):
    warnings.simplefilter("ignore")
    originals, read = list(KINDS[kind][0]()), KINDS[kind][1]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "file"
        for content in originals:  # they are sound, and this loads their decoders
            path.write_bytes(content)
            read(path)
        limits.MAX_PIXELS = MAX_PIXELS
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MEMORY,) * 2)
        signal.signal(signal.SIGPROF, lambda *_: sys.exit("too slow"))
        for seed in range(int(first), int(last) + 1):
            path = Path(folder) / str(seed)
            path.write_bytes(mutated(originals[seed % len(originals)], Random(seed)))
            if wrong := complaint(read, path):
                print(f"{kind} {seed}: {wrong}", flush=True)
            path.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
