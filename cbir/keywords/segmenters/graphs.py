"""Regions as the nodes of a graph."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def neighbours(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values on either side of each edge between two pixels."""
    flat = (-1, *values.shape[2:])
    first, second = (
        [part.reshape(flat) for part in side] for side in ((values[:, :-1], values[:-1]), (values[:, 1:], values[1:]))
    )
    return np.concatenate(first), np.concatenate(second)


def joined(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each node's component, given these links."""
    return connected_components(sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count)), False)[
        1
    ]


def means(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of (height, width, channels) in each region."""
    flat = labels.ravel()
    members = sparse.csc_array((np.ones(len(flat), np.float32), flat, np.arange(len(flat) + 1)))
    return members @ values.reshape(len(flat), -1) / np.maximum(np.bincount(flat), 1)[:, None]


def merged_by_keywords(labels: np.ndarray, posteriors: np.ndarray, least: float = 0.8) -> np.ndarray:
    """The group of each region, where neighbours join if their keyword posteriors overlap enough (Bhattacharyya)."""
    first, second = neighbours(labels)
    known = np.maximum(first, second) < len(posteriors)
    first, second = first[known], second[known]
    alike = (np.sqrt(posteriors) @ np.sqrt(posteriors).T)[first, second] >= least
    return joined(len(posteriors), first[alike], second[alike])
