"""Files and arrays to upright pixels, and finding image files."""

from cbir.images.decode import (
    Excerpt,
    ImageLike,
    Picture,
    Region,
    check_header,
    detach,
    file_of,
    load,
    load_pages,
    read_metadata,
)

__all__ = [
    "Excerpt",
    "ImageLike",
    "Picture",
    "Region",
    "check_header",
    "detach",
    "file_of",
    "load",
    "load_pages",
    "read_metadata",
]
