"""Which files are images, and which reader opens each."""

import errno
import mimetypes
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec

from PIL import Image

from cbir.errors import ImageError
from cbir.images.readers import OpenFile, OtherFormatError, Reader
from cbir.images.readers.pillow import PillowReader, imported


@dataclass(frozen=True)
class Format:
    reader: str  # MODULE:CLASS, imported at its first use: a `Reader` in `readers`, or one of Pillow's plugins
    suffixes: str
    magic: bytes  # a pattern for the file's first bytes
    distinct: bool = True  # whether other kinds of file hardly ever start so
    extra: str | None = None

    @cached_property
    def matches(self) -> Callable[[bytes], object]:
        return re.compile(self.magic, re.DOTALL).match

    def open(self, file: OpenFile) -> Reader:
        if self.reader.endswith("ImageFile"):
            return PillowReader(file, self.reader)
        return imported(f"cbir.images.readers.{self.reader}")(file)


_TIFF = Format("tiff:Tiff", "tif tiff btf", rb"II[*+]\0|MM\0[*+]|II\0\*|MM\*\0")
_RAW = Format(
    "raw:Raw",
    "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw x3f",
    rb"II\*\0....(CR\x02|IIII)|....ftypcrx |II....HEAPCCDR|FUJIFILMCCD|IIR[OS]\x08|MMOR\0|IIU\0|\0MRM|FOVb",
    extra="raw",
)
_VIDEO = Format(
    "video:Video",
    "mp4 m4v mov qt 3gp 3g2 mkv webm avi wmv asf flv mpg mpeg vob m2ts m2t ogv mxf dv",
    rb"....(ftyp(?!avi[fs]|he[iv]|m[is]f1|crx )|moov|mdat|wide|free|skip|pnot)|\x1aE\xdf\xa3|RIFF....AVI "
    rb"|0&\xb2u|FLV\x01|\0\0\x01\xba|OggS|\x06\x0e\x2b\x34|\x1f\x07\0",
    distinct=False,  # sound comes in the same containers
    extra="video",
)
_TRANSPORT_STREAM = replace(_VIDEO, suffixes="", magic=rb"(G.{187}){5}|(....G.{187}){5}", distinct=True)
_PDF = Format("pdf:Pdf", "pdf", rb"%PDF-")
# The rows that match are tried in this order, until a reader takes the file.
FORMATS = (
    Format("jpeg:Jpeg", "jpg jpeg jpe jfif mpo", rb"\xff\xd8\xff"),
    Format("png:Png", "png apng", rb"\x89PNG"),
    Format("PIL.WebPImagePlugin:WebPImageFile", "webp", rb"RIFF....WEBP"),
    Format("pillow:Gif", "gif", rb"GIF8[79]a"),
    _RAW,
    _TIFF,
    Format(_RAW.reader, "", _TIFF.magic, extra="raw"),  # most RAW files are laid out as TIFFs
    Format("PIL.AvifImagePlugin:AvifImageFile", "avif avifs", rb"....ftyp(avi[fs]|mif1|msf1)"),
    Format(
        "pillow_heif:HeifImageFile",
        "heic heif heics heifs hif",
        rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
        extra="heic",
    ),
    Format("jpeg_xl:JpegXl", "jxl", rb"\xff\x0a|....JXL \r\n"),
    Format("pillow:Jpeg2000", "jp2 j2k j2c jpx jpf", rb"....jP  |\xff\x4f\xff\x51"),
    Format("psd:Psd", "psd psb", rb"8BPS\0[\x01\x02]"),
    Format("PIL.QoiImagePlugin:QoiImageFile", "qoi", rb"qoif"),
    _PDF,
    _VIDEO,
    _TRANSPORT_STREAM,
    replace(_PDF, suffixes="", magic=rb".*%PDF-", distinct=False),  # viewers allow a kilobyte of anything before it
    Format("PIL.BmpImagePlugin:BmpImageFile", "bmp", rb"BM", distinct=False),
    Format("PIL.PpmImagePlugin:PpmImageFile", "pbm pgm ppm pnm pfm", rb"P[0-6fy]", distinct=False),
    Format("PIL.IcoImagePlugin:IcoImageFile", "", rb"\0\0\x01\0", distinct=False),
    Format("PIL.PcxImagePlugin:PcxImageFile", "pcx", rb"\x0a[\0\x02\x03\x05]", distinct=False),
    Format("PIL.TgaImagePlugin:TgaImageFile", "tga", rb"", distinct=False),
)
_BY_SUFFIX = {f".{suffix}": row for row in FORMATS for suffix in row.suffixes.split()}
_MODULE_BY_EXTRA = {"heic": "pillow_heif", "raw": "rawpy", "video": "av"}
_SHARED_SUFFIXES = (".ts", ".mts")  # of transport streams, and of TypeScript
_HEAD_BYTES = 1024  # that `magic` is matched against


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def has_image_suffix(path: str) -> bool:
    return suffix_of(path) in _BY_SUFFIX


def is_image_file(path: str) -> bool:
    """Tell whether a file seems to be an image, a PDF or a video."""
    return format_of(path) is not None


def format_of(path: str) -> Format | None:
    """Guess a file's format from its extension or, where that says nothing, from its first bytes."""
    if (suffix := suffix_of(path)) in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    unknown = mimetypes.types_map.get(suffix, "application/octet-stream") == "application/octet-stream"
    if not (unknown or suffix in _SHARED_SUFFIXES) or not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return None
    return next((row for row in FORMATS if row.distinct and row.matches(head)), None)


def is_readable_video(path: str) -> bool:
    return (row := format_of(path)) is not None and row.extra == "video" and _installed("video")


def missing_extra(path: str) -> str | None:
    """Return the extra that such a file needs, if it is not installed."""
    row = format_of(path)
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
        raise ImageError(name, "not enough memory", transient=True) from error
    except Exception as error:  # on damaged data, decoders raise anything from SyntaxError to struct.error
        if isinstance(error, OSError) and error.errno and error.errno != errno.EINVAL:  # that is a seek to nowhere
            raise ImageError(name, os.strerror(error.errno).lower(), transient=True) from error
        detail = " ".join(str(error).split()) or type(error).__name__
        raise ImageError(name, f"damaged image data ({detail})") from error


def open_reader(file: OpenFile) -> Reader:
    """Open a file with its format's reader. The content decides the format, but its name tells RAW from TIFF."""
    if not (head := file.stream.read(_HEAD_BYTES)):
        raise ImageError(file.name, "the file is empty")
    rows = [row for row in FORMATS if row.matches(head)]
    if _BY_SUFFIX.get(suffix_of(file.name)) is _RAW:
        rows = [row for row in rows if row.distinct and row is not _TIFF] or [_RAW]
    cause = "not an image in a known format"
    for row in rows:
        if row.extra and not _installed(row.extra):
            raise ImageError(file.name, install_advice(row.extra), transient=True)
        file.stream.seek(0)
        try:
            return row.open(file)
        except OtherFormatError as error:
            cause = f"damaged image data ({error})" if row.distinct else cause
    raise ImageError(file.name, cause)
