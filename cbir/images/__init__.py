"""Finding image files, and decoding files and arrays to upright pixels."""

from cbir.images.decode import (
    Excerpt,
    ImageLike,
    Picture,
    Region,
    check_header,
    chunks_of,
    clipped,
    detach,
    excerpt_of,
    file_of,
    is_open_file,
    load,
    load_pages,
    page_count,
    read_metadata,
)
from cbir.images.readers import Chunk

__all__ = [
    "Chunk",
    "Excerpt",
    "ImageLike",
    "Picture",
    "Region",
    "check_header",
    "chunks_of",
    "clipped",
    "detach",
    "excerpt_of",
    "file_of",
    "is_open_file",
    "load",
    "load_pages",
    "page_count",
    "read_metadata",
]
