"""Distances from one histogram to each row of a matrix of them."""

import re
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from cbir.errors import InputError

Distance = Callable[[np.ndarray, np.ndarray], np.ndarray]
_SMOOTHING = 0.01  # of the mass, spread evenly, so that an empty bin is not infinitely surprising
_COLOURS = np.indices((4, 4, 4), np.float32).reshape(3, -1).T / np.float32(3)


def minkowski(own: np.ndarray, others: np.ndarray, p: float) -> np.ndarray:
    return np.linalg.norm((others - own).astype(float), p, axis=1)


def chi_square(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    return ((others - own) ** 2 / np.maximum(others + own, 1e-12)).sum(axis=1) / 2


def kullback_leibler(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the mean of the divergences in both directions."""
    own, others = ((1 - _SMOOTHING) * histogram + _SMOOTHING / len(own) for histogram in (own, others))
    return ((others - own) * np.log(others / own)).sum(axis=1) / 2


def intersection(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the mass that two histograms do not share."""
    return 1 - np.minimum(others, own).sum(axis=1)


def earth_movers(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the earth mover's distance of 8x8x8 colour histograms, pooled to 4x4x4 in a colour cube of side 1."""

    def signature(histogram: np.ndarray) -> np.ndarray:
        pooled = histogram.reshape(4, 2, 4, 2, 4, 2).sum(axis=(1, 3, 5)).ravel()
        return np.column_stack([pooled, _COLOURS])[pooled > 0].astype(np.float32)

    ours = signature(own)
    return np.array([cv2.EMD(ours, signature(other), cv2.DIST_L2)[0] for other in others])


_NAMED: dict[str, Distance] = {
    "chi-square": chi_square,
    "kl": kullback_leibler,
    "emd": earth_movers,
    "intersection": intersection,
}
DISTANCES = {
    "lP": "The Minkowski distance for any P of 1 or more, as in l1, l2, l1.5 or linf.",
    "chi-square": "Squared differences, each over the mass in its bin.",
    "kl": "The Kullback-Leibler divergence, both ways.",
    "emd": "The earth mover's distance between colours.",
    "intersection": "The mass that two histograms do not share.",
}


def distance_named(name: str, colour_bins: bool) -> Distance:
    """Look up a distance by its name. `colour_bins` says that the bins are those of the colour histogram."""
    if order := re.fullmatch(r"l([1-9]\d?(\.\d+)?|inf)", name):
        return partial(minkowski, p=float(order[1]))
    if name not in _NAMED:
        raise InputError(f"unknown distance {name!r}; choose from {', '.join(DISTANCES)}, with a P of 1 or more")
    if _NAMED[name] is earth_movers and not colour_bins:
        raise InputError("emd needs a distance between bins, which only colour-histogram has")
    return _NAMED[name]


def similarities(distance: Distance, own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Convert the distances to similarities from 0 to 1."""
    found = distance(own, others)
    return 1 - found if distance is intersection else 1 / (1 + np.maximum(found, 0))
