"""Previews: the index's own copy of a picture that was given under an id, whose file may go at any time.

They lie in small parts of their own, so that erasing one rewrites little. Format 2 had them in the features.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cbir.features.table import starts_of
from cbir.ranking import Arrays

ROWS = 128  # of a segment, in each part
LEAST_SIDE = 480


def part_name(row: int) -> str:
    return f"previews-{row // ROWS}"


def preview_in(arrays: Mapping[str, np.ndarray], row: int) -> bytes:
    """A JPEG, or nothing."""
    starts = arrays.get("preview_starts")
    return b"" if starts is None else arrays["previews"][starts[row] : starts[row + 1]].tobytes()


def joined(previews: Sequence[bytes], keys: np.ndarray, frames: np.ndarray) -> Arrays:
    """With its images' keys and frames, a part is enough to extract them again."""
    content, starts = np.frombuffer(b"".join(previews), np.uint8), starts_of(list(map(len, previews)))
    return {"previews": content, "preview_starts": starts, "keys": keys, "frames": frames}


def parts_of(previews: Iterator[bytes], features: Arrays) -> Iterator[tuple[str, Arrays]]:
    """The named parts for a segment with these `features`, from one preview or none for each row."""
    for first in range(0, len(features["keys"]), ROWS):
        keys, frames = (features[name][first : first + ROWS] for name in ("keys", "frames"))
        if any(some := [next(previews) for _ in keys]):
            yield part_name(first), joined(some, keys, frames)
