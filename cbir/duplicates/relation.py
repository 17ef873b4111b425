"""How a copy differs from the best one, in words. A comparison is from the copy to that."""

import math

import numpy as np

from cbir.duplicates.comparison import Comparison

_SAME = 1.01  # a ratio of sizes
_STRETCHED = 1.04
_LEAST_TURN = 0.5  # degrees


def changes(found: Comparison, size: tuple[int, int], best_size: tuple[int, int]) -> tuple[str, ...]:
    copy, best = found.first, found.second
    (a, b), (c, d) = np.linalg.inv(found.matrix[:2, :2]) * np.array(size)[:, None] / best_size
    scale, mirrored = math.sqrt(abs(a * d - b * c)), a * d < b * c
    a, c = (-a, -c) if mirrored else (a, c)
    turn, similar, unlike = math.degrees(math.atan2(c - b, a + d)), math.hypot(a + d, c - b), math.hypot(a - d, c + b)
    resized, square = not 1 / _SAME < scale < _SAME, abs((turn + 45) % 90 - 45) < _LEAST_TURN
    part = f"{min(best.shared, 0.99):.0%}"
    named = {
        f"cropped to {part}": best.wider and not copy.wider,
        f"shifted, with {part} in common": best.wider and copy.wider,
        "shows more": copy.wider and not best.wider,
        f"resized to {scale:.0%}": resized,
        "stretched": similar + unlike > _STRETCHED * (similar - unlike),
        "mirrored": mirrored,
        f"rotated {round(turn) or math.copysign(1, turn):.0f}°": abs(turn) >= _LEAST_TURN,
        "framed": copy.framed,
        "unframed": best.framed and not copy.framed,
        "overlaid": copy.mark,
        "without the overlay": best.mark and not copy.mark,
        "recoloured": found.recoloured or copy.colour or best.colour,
        "softer": best.crisper and square and not resized,
        "sharper": copy.crisper and square and not resized,
        "reworked": found.reworked,
    }
    return tuple(name for name, applies in named.items() if applies) or ("re-encoded",)
