"""The pixels of an indexed image: from its file, or from the preview that is stored for an image without one."""

import io
import os
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from cbir.engine.identity import fingerprint
from cbir.errors import ImageError
from cbir.features import FeatureTable
from cbir.features.handedness import needs_flip
from cbir.images import ImageLike, Picture, Region, load
from cbir.images.formats import reading
from cbir.store.files import Record, Stamp

PREVIEW_SIDE, LEAN_PREVIEW_SIDE = 480, 64


def reduced(image: ImageLike, side: int, page: int | None = None, region: Region | None = None) -> Picture:
    """In colour, with at most `side` pixels on its long side. A mirror image gives the mirrored result."""
    picture = load(image, region=region, page=page, needed_scale=lambda *size: side / max(size), colour=True)
    if (scale := side / max(picture.pixels.shape[:2])) >= 1:
        return picture
    size = [max(1, round(length * scale)) for length in picture.pixels.shape[1::-1]]
    flip = slice(None, None, -1 if needs_flip(picture.pixels) else 1)
    pixels = cv2.resize(np.ascontiguousarray(picture.pixels[:, flip]), size, interpolation=cv2.INTER_AREA)
    return replace(picture, pixels=np.ascontiguousarray(pixels[:, flip]))


def as_jpeg(rgb: np.ndarray, quality: int = 88) -> bytes:
    Image.fromarray(rgb).save(content := io.BytesIO(), "JPEG", quality=quality, optimize=True)
    return content.getvalue()


def stored_picture(table: FeatureTable, row: int, record: Record, page: int | None, side: int) -> Picture:
    """Raises `ImageError` if the file is out of reach or is no longer the one that was indexed."""
    if record.path is None and (preview := table.preview(row)):
        frame = table.frame(row)
        return Picture(reduced(preview, side).pixels, 0, 0, frame.source_width, frame.source_height)
    return reduced(unchanged_path(record), side, page)


def reachable_path(record: Record) -> str:
    if record.path is None:
        raise ImageError(record.label, "it was added without a file")
    if not os.path.isfile(record.path):
        raise ImageError(record.label, "the file is out of reach", passing=True)
    return record.path


def unchanged_path(record: Record) -> str:
    path = reachable_path(record)
    with reading(path):
        if Stamp.of(os.stat(path)) != record.stamp and fingerprint(path)[1] != record.digest:
            raise ImageError(record.label, "the file has changed since it was indexed", passing=True)
    return path
