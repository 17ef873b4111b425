"""How much an alignment looks like an editor's work. A hand never holds a camera exactly square or still."""

import math

import numpy as np

from cbir.duplicates.alignment import Alignment, inverse

_NOISY = 0.45  # a mismatch beyond which noise excuses no more drift
_CLEAR = 1.0  # pixels: beyond this, a motion is surely there, and its size says no more


def framing_of(aligned: Alignment, own_size: tuple[int, int], other_size: tuple[int, int]) -> dict[str, float]:
    """The sizes are those of the whole originals."""
    side = math.sqrt(aligned.own.size / 3) / 2**aligned.level
    forward, backward = aligned.to_other, inverse(aligned.to_other)
    (a, b), (c, d) = (forward[:2, :2] * np.array(other_size)[:, None] / own_size).tolist()
    area = abs(a * d - b * c)
    slant = min(max(abs(b), abs(c)), max(abs(a), abs(d))) / math.sqrt(area) * side
    shear = min(abs(a * b + c * d), abs(a * c + b * d)) / area * side
    return {
        "broad mismatch": math.log(aligned.broad_mismatch + 0.02),
        "discord": aligned.discord,
        "mismatch": math.log(min(aligned.mismatch, _NOISY) + 0.02),
        "drift": math.log(aligned.drift + 0.005),
        "tilted": min(slant, _CLEAR),
        "tilt shows": math.log(min(max(aligned.tilt, 0), 2) + 0.05),
        "sheared": math.log(shear + 0.1),
        "astride": min(min(_beyond(forward), _beyond(backward)) * side, _CLEAR),
        "size": math.log(min(side, 160)),
    }


def _beyond(transform: np.ndarray) -> float:
    """How far the picture reaches out of the other."""
    return max(
        0, *(max(c + max(a, 0) + max(b, 0) - 1, -c - min(a, 0) - min(b, 0)) for a, b, c in transform[:2].tolist())
    )
