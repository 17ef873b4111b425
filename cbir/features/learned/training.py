"""Fitting the descriptor to pairs of patches: its layout by Powell's method, then PCA, then the quantiser."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from cbir.errors import InputError
from cbir.features.descriptors.pooling import SIDE
from cbir.features.learned.model import BITS, POOLINGS, Layout, Learned, quantised
from cbir.features.learned.transforms import TRANSFORMS, maps_of
from cbir.features.patches import resampled_blocks

_RANGE = 0.4  # of each parameter's logarithm, either way
_MIN_VARIANCE = 1.5  # of the mean, added to each, so that the quiet directions are not blown up
_JUDGED_DIMENSIONS = 32
_RECALLS = np.linspace(0.85, 0.99, 15)


class Pairs(NamedTuple):
    """Patches, with pairs of them that show the same point and pairs that do not."""

    patches: np.ndarray  # (n, 64, 64) uint8
    matching: np.ndarray  # (m, 2) rows of `patches`
    other: np.ndarray


def errors_at(vectors: np.ndarray, pairs: Pairs, recalls: np.ndarray | float = 0.95) -> np.ndarray:
    """Return the share of non-matching pairs that are accepted when this share of the matching ones is."""
    matching, other = (np.square(np.subtract(*vectors[rows.T], dtype=np.float32)).sum(axis=1) for rows in pairs[1:])
    return np.sort(other).searchsorted(np.quantile(matching, recalls), "right") / len(other)


def _cost(vectors: np.ndarray, pairs: Pairs) -> float:
    """Return the area over the ROC curve around 95% recall, which is smoother than the error at that one point."""
    return float(errors_at(vectors, pairs, _RECALLS).mean())


def check_design(transform: str, pooling: str, dimensions: int, bits: int) -> None:
    """Raise `InputError` unless these blocks make a descriptor."""
    for name, value, known in (
        ("transform", transform, TRANSFORMS),
        ("pooling", pooling, POOLINGS),
        ("bits", bits, BITS),
    ):
        if value not in known:
            raise InputError(f"unknown {name} {value!r}; choose from {', '.join(map(str, known))}")
    most = maps_of(np.zeros((1, SIDE, SIDE), np.float32), transform, 1).shape[1] * (1 + sum(POOLINGS[pooling]))
    if not 0 < dimensions <= most or dimensions * bits % 8:
        raise InputError(f"{transform} with {pooling} gives up to {most} dimensions, and they must fill whole bytes")


def _maps(pairs: Pairs, transform: str, blur: float) -> np.ndarray:
    return np.concatenate([maps_of(block, transform, blur) for block in resampled_blocks(pairs.patches, SIDE)])


def _projection(vectors: np.ndarray, pairs: Pairs, dimensions: int) -> np.ndarray:
    """Fit the PCA, and return its mean and axes. Directions in which matching patches differ are damped first."""
    variances, directions = np.linalg.eigh(np.cov(np.subtract(*vectors[pairs.matching.T]).T))
    damping = directions / np.sqrt(variances / max(variances.mean(), 1e-12) + _MIN_VARIANCE)
    axes = damping @ np.linalg.eigh(damping.T @ np.cov(vectors.T) @ damping)[1][:, ::-1][:, :dimensions]
    return np.vstack([vectors.mean(axis=0), axes.T])


def fit_layout(
    pairs: Pairs, transform: str, pooling: str, evaluations: int = 150, tick: Callable[[], object] = int
) -> Layout:
    """Fit the blur, clipping and pooling regions by Powell's method. `tick` is called after each evaluation."""
    radii, spreads = ((0.5,), (0.2, 0.25)) if len(POOLINGS[pooling]) == 1 else ((0.35, 0.7), (0.13, 0.16, 0.22))
    start, tried = Layout(transform, pooling, 1.8, 1.6, radii, spreads), dict[Layout, float]()
    maps = lru_cache(1)(lambda blur: _maps(pairs, transform, blur))  # most steps leave the blur as it is

    def cost(parameters: np.ndarray) -> float:
        layout = start.with_parameters(parameters)
        # Judged after PCA: without it, the fit prefers a blur that does the damping's work and loses detail.
        vectors = layout.pool(maps(layout.blur))
        learned = Learned(layout, _projection(vectors, pairs, _JUDGED_DIMENSIONS), 8, 1)
        tried[layout] = _cost(learned.reduced(vectors), pairs)
        tick()
        return tried[layout]

    bounds = [(value - _RANGE, value + _RANGE) for value in start.parameters]
    minimize(
        cost,
        start.parameters,
        method="Powell",
        bounds=bounds,
        options={"maxfev": evaluations, "xtol": 0.05, "ftol": 0.01},
    )
    return min(tried, key=tried.__getitem__)


def fit_descriptor(pairs: Pairs, layout: Layout, dimensions: int, bits: int) -> Learned:
    """Fit the PCA and the quantiser for a layout."""
    vectors = layout.pool(_maps(pairs, layout.transform, layout.blur))
    projection = _projection(vectors, pairs, dimensions)
    reduced = Learned(layout, projection, bits, 1).reduced(vectors)
    gain = min(np.geomspace(0.5, 3, 12), key=lambda gain: _cost(quantised(reduced, bits, gain), pairs))
    return Learned(layout, projection, bits, float(gain))
