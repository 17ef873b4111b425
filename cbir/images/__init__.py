"""Finding image files, and decoding files and arrays to upright pixels."""

from cbir.images.decode import (
    Excerpt,
    ImageLike,
    Picture,
    Region,
    check_header,
    clipped,
    detach,
    excerpt_of,
    file_of,
    is_open_file,
    load,
    load_pages,
    page_count,
    read_metadata,
    runs_of,
)
from cbir.images.readers import Run

__all__ = [
    "Excerpt",
    "ImageLike",
    "Picture",
    "Region",
    "Run",
    "check_header",
    "clipped",
    "detach",
    "excerpt_of",
    "file_of",
    "is_open_file",
    "load",
    "load_pages",
    "page_count",
    "read_metadata",
    "runs_of",
]
