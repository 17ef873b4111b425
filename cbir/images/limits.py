"""Limits that keep one image from taking all memory."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cbir.errors import ImageError
from cbir.parallel import start

T = TypeVar("T")

MAX_PIXELS = 500_000_000  # well above any camera, and 2 GB in colour
MAX_SIDE = 1_000_000  # decoding and resizing also cost memory for each row and column
_HUGE_PIXELS = 50_000_000  # larger images are decoded one at a time


def check_size(size: tuple[int, int], name: str) -> None:
    """Raise if an image of this size is empty, or too large to decode."""
    width, height = size
    if width * height > MAX_PIXELS:
        raise ImageError(name, f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; save a smaller copy")
    if max(size) > MAX_SIDE:
        raise ImageError(name, f"longer than the limit of {MAX_SIDE:,} pixels on a side; save a smaller copy")
    if min(size) <= 0:
        raise ImageError(name, "it has no pixels")


def decode_in_turn(decode: Callable[[], T], pixels: int) -> T:
    """Call `decode`, which holds this many pixels. Huge images are decoded one at a time."""
    return start(_huge_images, decode)() if pixels > _HUGE_PIXELS else decode()


def _renew_thread() -> None:
    # One thread, not a lock: the allocator keeps freed memory for each thread that has used it.
    global _huge_images
    _huge_images = ThreadPoolExecutor(1)


_huge_images: ThreadPoolExecutor
_renew_thread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_thread)  # a child has none of its parent's threads
