"""One handedness for an image and its mirror, so that both run the very same computation."""

import numpy as np


def needs_flip(pixels: np.ndarray) -> bool:
    """An image and its mirror answer oppositely, unless they are equal.

    The left-right moment decides: it is exact in integers, and recompression rarely changes its sign.
    """
    width = pixels.shape[1]
    columns = pixels.sum(axis=0, dtype=np.int64).reshape(width, -1).sum(axis=1)
    offsets = np.arange(1 - width, width, 2).astype(object)  # Python integers: a long strip overflows 64 bits
    if moment := np.dot(columns.astype(object), offsets):
        return bool(moment > 0)
    mirror = pixels[:, ::-1]
    first_difference = np.unravel_index(np.argmax(pixels != mirror), pixels.shape)
    return bool(pixels[first_difference] > mirror[first_difference])
