"""Colour constancy by scaling each channel (von Kries), and simulated changes of light."""

from collections.abc import Callable

import numpy as np

from cbir.errors import InputError

# The camera's response to white under the 11 illuminants of Barnard, Martin, Funt and Coath (2002), "A data set for
# colour research". The first is the canonical one.
ILLUMINANTS = np.array(
    [
        (0.3284, 0.3072, 0.3644),
        (0.1855, 0.2551, 0.5594),
        (0.2851, 0.3094, 0.4055),
        (0.1556, 0.2483, 0.5960),
        (0.2367, 0.2873, 0.4760),
        (0.1230, 0.2171, 0.6600),
        (0.2004, 0.2798, 0.5198),
        (0.1028, 0.2030, 0.6941),
        (0.3924, 0.2530, 0.3545),
        (0.2666, 0.2713, 0.4621),
        (0.3220, 0.3413, 0.3368),
    ]
)
_GAMMA = 2.2
_LINEAR = (np.arange(256) / 255) ** _GAMMA
_CHANNELS = np.arange(3)

# For each method: how it estimates the light's linear colour, and the level to which that is brought by default.
ESTIMATORS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
    "gray-world": (lambda rgb: _LINEAR[rgb].mean(axis=(0, 1)), 0.2),
    "scale-by-max": (lambda rgb: _LINEAR[rgb.max(axis=(0, 1))], 1.0),
}


def scaled(rgb: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Multiply each channel by its gain, in linear light."""
    table = np.rint(255 * np.minimum(_LINEAR[:, None] * gains, 1) ** (1 / _GAMMA)).astype(np.uint8)
    return table[rgb, _CHANNELS]


def relit(rgb: np.ndarray, illuminant: int) -> np.ndarray:
    """Simulate another of `ILLUMINANTS`, exposed so that no channel clips."""
    gains = ILLUMINANTS[illuminant] / ILLUMINANTS[0]
    return scaled(rgb, gains / gains.max())


def estimate(rgb: np.ndarray, method: str) -> np.ndarray:
    """Estimate the linear colour of the light."""
    if method not in ESTIMATORS:
        raise InputError(f"unknown colour constancy {method!r}; choose from {', '.join(ESTIMATORS)}")
    return ESTIMATORS[method][0](rgb)


def corrected(rgb: np.ndarray, method: str | None, target: np.ndarray | None = None) -> np.ndarray:
    """Bring the estimated colour of the light to `target`, by default a neutral one."""
    if method is None:
        return rgb
    found = np.maximum(estimate(rgb, method), 1e-4)
    return scaled(rgb, (ESTIMATORS[method][1] if target is None else target) / found)
