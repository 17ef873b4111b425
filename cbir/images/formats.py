"""Which files are images, and which reader opens each."""

import mimetypes
import os
import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec

from PIL import Image

from cbir.errors import ImageError
from cbir.images.readers import OtherFormatError, Reader, Source


@dataclass(frozen=True)
class Format:
    reader: str  # MODULE:CLASS in `readers`, imported at its first use
    suffixes: str
    magic: bytes  # a pattern for the file's first bytes
    distinct: bool = True  # whether other kinds of file hardly ever start so
    extra: str | None = None

    def matches(self, head: bytes) -> bool:
        return re.match(self.magic, head, re.DOTALL) is not None


_TIFF = Format("tiff:Tiff", "tif tiff btf", rb"II[*+]\0|MM\0[*+]|II\0\*|MM\*\0")
_RAW = Format(
    "raw:Raw",
    "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw x3f",
    rb"II\*\0....(CR\x02|IIII)|....ftypcrx |II....HEAPCCDR|FUJIFILMCCD|IIR[OS]\x08|MMOR\0|IIU\0|\0MRM|FOVb",
    extra="raw",
)
# The rows that match are tried in this order, until a reader takes the file.
FORMATS = (
    Format("jpeg:Jpeg", "jpg jpeg jpe jfif mpo", rb"\xff\xd8\xff"),
    Format("png:Png", "png apng", rb"\x89PNG"),
    Format("pillow:WebP", "webp", rb"RIFF....WEBP"),
    Format("pillow:Gif", "gif", rb"GIF8[79]a"),
    _RAW,
    _TIFF,
    Format(_RAW.reader, "", _TIFF.magic, extra="raw"),  # most RAW files are laid out as TIFFs
    Format("pillow:Avif", "avif avifs", rb"....ftyp(avi[fs]|mif1|msf1)"),
    Format("pillow:Heif", "heic heif heics heifs hif", rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)", extra="heic"),
    Format("jpeg_xl:JpegXl", "jxl", rb"\xff\x0a|....JXL \r\n"),
    Format("pillow:Jpeg2000", "jp2 j2k j2c jpx jpf", rb"....jP  |\xff\x4f\xff\x51"),
    Format("psd:Psd", "psd psb", rb"8BPS\0[\x01\x02]"),
    Format("pillow:Qoi", "qoi", rb"qoif"),
    Format("pillow:Bmp", "bmp", rb"BM", distinct=False),
    Format("pillow:Pnm", "pbm pgm ppm pnm pfm", rb"P[0-6fy]", distinct=False),
    Format("pillow:Ico", "", rb"\0\0\x01\0", distinct=False),
    Format("pillow:Pcx", "pcx", rb"\x0a[\0\x02\x03\x05]", distinct=False),
    Format("pillow:Tga", "tga", rb"", distinct=False),
)
_BY_SUFFIX = {f".{suffix}": row for row in FORMATS for suffix in row.suffixes.split()}
_MODULE_BY_EXTRA = {"heic": "pillow_heif", "raw": "rawpy"}
_HEAD_BYTES = 16


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def has_image_suffix(path: str) -> bool:
    return suffix_of(path) in _BY_SUFFIX


def is_image_file(path: str) -> bool:
    """Judge by the extension, and by the first bytes where the extension says nothing."""
    if has_image_suffix(path):
        return True
    if mimetypes.types_map.get(suffix_of(path), "application/octet-stream") != "application/octet-stream":
        return False
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return False
    return any(row.distinct and row.matches(head) for row in FORMATS)


def missing_extra(path: str) -> str | None:
    """The extra that files with this extension need, if it is not installed."""
    row = _BY_SUFFIX.get(suffix_of(path))
    return row.extra if row and row.extra and not _installed(row.extra) else None


def install_advice(extra: str) -> str:
    return f'needs the {extra} extra: pip install ".[{extra}]" in cbir\'s folder'


def _installed(extra: str) -> bool:
    return find_spec(_MODULE_BY_EXTRA[extra]) is not None


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever a decoder raises into an `ImageError`."""
    try:
        yield
    except ImageError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(name, "larger than Pillow's limit for this format; save a smaller copy") from error
    except MemoryError as error:
        raise ImageError(name, "not enough memory", passing=True) from error
    except Exception as error:  # on damaged data, decoders raise anything from SyntaxError to struct.error
        if isinstance(error, OSError) and error.errno:
            raise ImageError(name, os.strerror(error.errno).lower(), passing=True) from error
        raise ImageError(name, f"damaged image data ({' '.join(str(error).split())})") from error


def open_reader(source: Source) -> Reader:
    """Read the header only. The content decides the format, but a RAW file's name can tell it from a TIFF."""
    if not (head := source.file.read(_HEAD_BYTES)):
        raise ImageError(source.name, "the file is empty")
    rows = [row for row in FORMATS if row.matches(head)]
    if _BY_SUFFIX.get(suffix_of(source.name)) is _RAW:
        rows = [row for row in rows if row.distinct and row is not _TIFF] or [_RAW]
    cause = "not an image in a known format"
    for row in rows:
        if row.extra and not _installed(row.extra):
            raise ImageError(source.name, install_advice(row.extra), passing=True)
        source.file.seek(0)
        try:
            return pkgutil.resolve_name(f"cbir.images.readers.{row.reader}")(source)
        except OtherFormatError as error:
            cause = f"damaged image data ({error})" if row.distinct else cause
    raise ImageError(source.name, cause)
