"""A picture in the forms that previews, methods and the embedder take. Queries and entries go the same way."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import cv2
import numpy as np

from cbir.errors import ImageError
from cbir.features import Extractor, Frame
from cbir.features.embedding import EmbedderRecord, Embedding, embedder_of
from cbir.features.preprocessing import needs_flip
from cbir.images import ImageLike, Picture, Region, load
from cbir.images.constancy import corrected
from cbir.options import BuildOptions
from cbir.ranking import EMBEDDERS

Embedders: TypeAlias = Mapping[str, EmbedderRecord]  # by the part that each makes

MIN_PREVIEW_SIDE, THUMBNAIL_SIDE = 480, 256
_MAX_THUMBNAIL_BYTES = 9900
_TINY_SIDE = 96  # pixels
_MIN_PREVIEW_SHARE = 0.7  # of a frame, to find its features again


def reduced(image: ImageLike, side: int, region: Region | None = None) -> Picture:
    """Read a picture in colour, with at most `side` pixels on its long side.

    A mirror image gives the mirrored result.
    """
    picture = load(image, region=region, needed_scale=lambda *size: side / max(size), colour=True)
    if (scale := side / max(picture.pixels.shape[:2])) >= 1:
        return picture
    size = [max(1, round(length * scale)) for length in picture.pixels.shape[1::-1]]
    flip = slice(None, None, -1 if needs_flip(picture.pixels) else 1)
    pixels = cv2.resize(np.ascontiguousarray(picture.pixels[:, flip]), size, interpolation=cv2.INTER_AREA)
    return replace(picture, pixels=np.ascontiguousarray(pixels[:, flip]))


def as_jpeg(rgb: np.ndarray, quality: int = 88) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]  # Pillow's encoder would hold the GIL
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR) if rgb.ndim == 3 else rgb, options)[1].tobytes()


def from_jpeg(jpeg: bytes) -> np.ndarray | None:
    """Decode one of the index's own pictures to RGB, in half the time of `load`. None if it is empty or damaged."""
    bgr = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) if jpeg else None
    return None if bgr is None else cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def as_preview(rgb: np.ndarray) -> bytes:
    """Encode a preview. A tiny picture gets the best quality, as it has no detail to spare and costs little."""
    return as_jpeg(rgb, 99) if max(rgb.shape) <= _TINY_SIDE else as_jpeg(rgb)


def as_thumbnail(rgb: np.ndarray) -> bytes:
    """Encode a thumbnail at the best quality that keeps it small."""
    for quality in (70, 50, 30, 15, 5):
        if len(jpeg := as_jpeg(rgb, quality)) <= _MAX_THUMBNAIL_BYTES:
            break
    return jpeg


def preview_as_picture(name: str, preview: bytes, frame: Frame, extractor: Extractor) -> Picture:
    """Decode a preview to stand in for the image that had this frame, as the extractor would read that."""
    if not preview:
        raise ImageError(name, "it was added without a file")
    pixels = load(preview, colour=extractor.detector.needs_colour).pixels
    if pixels.shape[1] < _MIN_PREVIEW_SHARE * min(frame.width, frame.source_width):
        raise ImageError(name, "it has no file, and its preview is too small")
    return Picture(pixels, 0, 0, frame.source_width, frame.source_height)


def as_seen(rgb: np.ndarray, flipped: int, by_colour: bool, options: BuildOptions) -> np.ndarray:
    """Flip and colour-correct a picture as the methods that read pictures expect it."""
    constancy = options.colour_constancy if by_colour and options.colour_constancy != "none" else None
    return corrected(cv2.flip(rgb, 1) if flipped else np.ascontiguousarray(rgb), constancy)


def embedding_of(
    image: ImageLike, flipped: int, part: str, record: EmbedderRecord, region: Region | None = None, alone: bool = False
) -> Embedding:
    """Embed a picture in the handedness of its local features. For text it stays as it is, as it may show writing."""
    embedder = embedder_of(record)
    rgb = load(image, region=region, needed_scale=embedder.needed_scale, colour=True).pixels
    return embedder.embed(cv2.flip(rgb, 1) if flipped and not EMBEDDERS[part].reads_text else rgb, alone)


def embeddings_of(image: ImageLike, flipped: int, embedders: Embedders) -> dict[str, Embedding]:
    return {part: embedding_of(image, flipped, part, record) for part, record in embedders.items()}
