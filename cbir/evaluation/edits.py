"""Changes to a picture that should not change what it shows."""

import math
from collections.abc import Callable

import numpy as np

Occluder = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]


def brightened(rgb: np.ndarray) -> np.ndarray:
    return (255 * (rgb / 255) ** 0.6 + 20).clip(0, 255).astype(np.uint8)


def _bars(*angles: float, coloured: bool = False) -> Occluder:
    """Sets of bars at these angles from the vertical, which together hide the given share."""

    def occlude(rgb: np.ndarray, hidden: float, random: np.random.Generator) -> np.ndarray:
        y, x = np.indices(rgb.shape[:2])
        period, width = max(rgb.shape[:2]) / random.uniform(6, 12), 1 - (1 - hidden) ** (1 / len(angles))
        result = rgb.copy()
        for angle in map(math.radians, angles):
            bar, within = np.divmod((x * math.cos(angle) + y * math.sin(angle)) / period + random.random(), 1)
            palette = random.integers(0, 256, (16, 3)) if coloured else np.zeros((16, 3))
            result[within < width] = palette[bar[within < width].astype(int) % 16]
        return result

    return occlude


OCCLUDERS = {
    "vertical": _bars(0),
    "horizontal": _bars(90),
    "coloured": _bars(0, coloured=True),
    "fence": _bars(45, -45),
}
