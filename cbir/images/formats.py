"""Which files are images, and opening them with the right reader."""

import io
import mimetypes
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import BinaryIO

from PIL import Image, UnidentifiedImageError

from cbir.errors import ImageError

MAX_PIXELS = 500_000_000

# Pillow knows more formats, but some run outside programs (EPS) and the rest are not photographs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "JPEG2000", "PPM", "PSD", "ICO", "PCX", "QOI", "TGA")
_CORE_SUFFIXES = """jpg jpeg jpe jfif mpo png apng webp tif tiff gif bmp avif avifs jp2 j2k j2c jpx jpf
    pbm pgm ppm pnm pfm psd pcx qoi tga"""
_HEIC_SUFFIXES = "heic heif heics heifs hif"
_RAW_SUFFIXES = "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw x3f"
_EXTRA_BY_SUFFIX: dict[str, str | None] = {
    f".{suffix}": extra
    for suffixes, extra in ((_CORE_SUFFIXES, None), (_HEIC_SUFFIXES, "heic"), (_RAW_SUFFIXES, "raw"))
    for suffix in suffixes.split()
}
_MODULE_BY_EXTRA = {"heic": "pillow_heif", "raw": "rawpy"}
_HEIC_MAGIC = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)", re.DOTALL)
_MAGIC = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|....ftypavi[fs]|....jP  ", re.DOTALL)
_RAW_ORIENTATION = {3: 3, 5: 8, 6: 6}  # LibRaw's flip code to EXIF's
ORIENTATION_TAG = 0x0112


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def has_image_suffix(path: str) -> bool:
    return suffix_of(path) in _EXTRA_BY_SUFFIX


def is_image_file(path: str) -> bool:
    """Judge by the extension, and by the first bytes where the extension says nothing."""
    if has_image_suffix(path):
        return True
    if mimetypes.types_map.get(suffix_of(path), "application/octet-stream") != "application/octet-stream":
        return False
    try:
        with open(path, "rb") as file:
            head = file.read(16)
    except OSError:
        return False
    return bool(_MAGIC.match(head) or _HEIC_MAGIC.match(head))


def missing_extra(path: str) -> str | None:
    """The extra that files with this extension need, if it is not installed."""
    extra = _EXTRA_BY_SUFFIX.get(suffix_of(path))
    return extra if extra and not _installed(extra) else None


def install_advice(extra: str) -> str:
    return f'needs the {extra} extra: pip install ".[{extra}]" in cbir\'s folder'


def _installed(extra: str) -> bool:
    return find_spec(_MODULE_BY_EXTRA[extra]) is not None


class _PixelLimit:
    """Lifts Pillow's process-wide limit, which is below a phone's photos, only while cbir is decoding."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._saved: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._saved, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                Image.MAX_IMAGE_PIXELS = self._saved


_own_pixel_limit = _PixelLimit()


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Apply cbir's size limit, and turn whatever a decoder raises into an `ImageError`."""
    try:
        with _own_pixel_limit:
            yield
    except ImageError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError(name, "not an image in a known format") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise too_large(name) from error
    except MemoryError as error:
        raise ImageError(name, "not enough memory", passing=True) from error
    except Exception as error:  # on damaged data, decoders raise anything from SyntaxError to struct.error
        if isinstance(error, OSError) and error.errno:
            raise ImageError(name, os.strerror(error.errno).lower(), passing=True) from error
        raise ImageError(name, f"damaged image data ({' '.join(str(error).split())})") from error


def too_large(name: str) -> ImageError:
    return ImageError(name, f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; save a smaller copy")


def open_image(file: BinaryIO, name: str) -> Image.Image:
    """Read the header only. The content decides the format, except for RAW, which poses as TIFF."""
    head = file.read(16)
    file.seek(0)
    if not head:
        raise ImageError(name, "the file is empty")
    if _EXTRA_BY_SUFFIX.get(suffix_of(name)) == "raw" and not head.startswith((b"\xff\xd8\xff", b"\x89PNG")):
        _require("raw", name)
        return _raw_preview(file)
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
            from cbir.images.deep_tiff import DeepTiff

            file.seek(0)
            return DeepTiff(file)
        if not _HEIC_MAGIC.match(head):
            raise
    _require("heic", name)
    _register_heic()
    return Image.open(file, formats=("HEIF",))


def _require(extra: str, name: str) -> None:
    if not _installed(extra):
        raise ImageError(name, install_advice(extra), passing=True)


@cache
def _register_heic() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def _raw_preview(file: BinaryIO) -> Image.Image:
    """The camera's embedded preview, or the developed sensor data where there is none."""
    import rawpy

    with rawpy.imread(file) as raw:
        orientation = _RAW_ORIENTATION.get(raw.sizes.flip, 1)
        try:
            preview = raw.extract_thumb()
        except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
            return Image.fromarray(raw.postprocess(use_camera_wb=True))
    is_jpeg = preview.format == rawpy.ThumbFormat.JPEG
    image = Image.open(io.BytesIO(preview.data), formats=("JPEG",)) if is_jpeg else Image.fromarray(preview.data)
    image.getexif().setdefault(ORIENTATION_TAG, orientation)
    return image
