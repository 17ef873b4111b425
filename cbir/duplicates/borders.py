"""What a picture has around the part that it shares with another: more of the scene, or something that was added."""

import math
from typing import NamedTuple

import numpy as np

from cbir.duplicates.alignment import inverse, to_pixels
from cbir.kernels import kernel

_MARGIN = 2  # pixels to either side of a seam, which resampling has smeared
_PLAIN_WITHIN, _INK_BEYOND = 5, 48  # grey levels from the commonest
_POINTS_PER_EDGE = 48


class Surround(NamedTuple):
    quantities: dict[str, float]
    ink: tuple[float, float, float, float] | None  # left, top, right and bottom of any marks on it, in shares


def surround_of(grey: np.ndarray, to_other: np.ndarray) -> Surround | None:
    """Measure what lies around the other picture. Return None if that is too thin to judge."""
    points, seam, rough = _seam(grey, to_pixels(grey) @ inverse(to_other))
    if points < _POINTS_PER_EDGE / 4:
        return None
    plain, *box = _ground(grey, to_other @ inverse(to_pixels(grey)))
    ink = (box[0], box[1], box[2], box[3]) if box[0] < box[2] else None
    return Surround({"seam": seam, "roughness": rough, "plainness": plain}, ink)


@kernel
def _seam(grey: np.ndarray, from_other: np.ndarray) -> tuple[int, float, float]:
    """Measure the step across the other's outline, over a like step further in, and how rough it is outside."""
    height, width = grey.shape
    count, seam, rough, tones = 0, 0.0, 0.0, np.zeros(4)
    for edge in range(4):
        axis, far = edge % 2, edge // 2
        dx, dy = from_other[0, axis], from_other[1, axis]
        step = (2 * far - 1) / math.hypot(dx, dy)
        for point in range(_POINTS_PER_EDGE):
            for at, (outwards, onwards) in enumerate(
                ((_MARGIN, 0.0), (-_MARGIN, 0.0), (-3 * _MARGIN, 0.0), (_MARGIN, 0.5))
            ):
                across, along = far + outwards * step, (point + 0.25 + onwards) / _POINTS_PER_EDGE
                x = round(dx * across + from_other[0, 1 - axis] * along + from_other[0, 2])
                y = round(dy * across + from_other[1, 1 - axis] * along + from_other[1, 2])
                if not (0 <= x < width and 0 <= y < height):
                    break
                tones[at] = grey[y, x]
            else:
                count += 1
                seam += math.log((abs(tones[0] - tones[1]) + 1) / (abs(tones[1] - tones[2]) + 1))
                rough += math.log((abs(tones[0] - tones[3]) + 1) / (abs(tones[1] - tones[2]) + 1))
    return count, seam / max(count, 1), rough / max(count, 1)


@kernel
def _ground(grey: np.ndarray, to_other: np.ndarray) -> tuple[float, float, float, float, float]:
    """Return the share of the surround that has its commonest tone, and the box of what stands out from that."""
    height, width = grey.shape
    reach_u = 0.5 + _MARGIN * math.hypot(to_other[0, 0], to_other[0, 1])
    reach_v = 0.5 + _MARGIN * math.hypot(to_other[1, 0], to_other[1, 1])
    counts, boxes = np.zeros(256), np.empty((256, 4))
    boxes[:, :2], boxes[:, 2:] = 1, 0
    for y in range(height):
        for x in range(width):
            u = to_other[0, 0] * x + to_other[0, 1] * y + to_other[0, 2]
            v = to_other[1, 0] * x + to_other[1, 1] * y + to_other[1, 2]
            if abs(u - 0.5) > reach_u or abs(v - 0.5) > reach_v:
                tone = grey[y, x]
                counts[tone] += 1
                boxes[tone, 0], boxes[tone, 1] = min(boxes[tone, 0], x / width), min(boxes[tone, 1], y / height)
                boxes[tone, 2], boxes[tone, 3] = (
                    max(boxes[tone, 2], (x + 1) / width),
                    max(boxes[tone, 3], (y + 1) / height),
                )
    common, plain, left, top, right, bottom = 0, 0.0, 1.0, 1.0, 0.0, 0.0
    for tone in range(256):
        common = tone if counts[tone] > counts[common] else common
    for tone in range(256):
        plain += counts[tone] * (abs(tone - common) <= _PLAIN_WITHIN)
        if abs(tone - common) > _INK_BEYOND:
            left, top = min(left, boxes[tone, 0]), min(top, boxes[tone, 1])
            right, bottom = max(right, boxes[tone, 2]), max(bottom, boxes[tone, 3])
    return plain / max(sum(counts), 1), left, top, right, bottom
