"""The region adjacency graph: pixels or regions as nodes, linked where they touch."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cbir.keywords.segmenters import PARAMETERS


def adjacent(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values on either side of each edge between two pixels."""
    sides = (values[:, :-1], values[:-1]), (values[:, 1:], values[1:])
    first, second = (np.concatenate([part.reshape(-1, *values.shape[2:]) for part in side]) for side in sides)
    return first, second


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each node's connected component, given links from `first` to `second`."""
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(links, directed=False)[1]


def region_means(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the mean of (height, width, channels) values in each region."""
    flat = labels.ravel()
    members = sparse.csc_array((np.ones(len(flat), np.float32), flat, np.arange(len(flat) + 1)))
    return members @ values.reshape(len(flat), -1) / np.maximum(np.bincount(flat), 1)[:, None]


def merged_by_keywords(labels: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
    """Return each region's group, after joining the neighbours whose keyword posteriors overlap enough."""
    first, second = adjacent(labels)
    known = np.maximum(first, second) < len(posteriors)
    first, second = first[known], second[known]
    alike = (np.sqrt(posteriors) @ np.sqrt(posteriors).T)[first, second] >= PARAMETERS.min_keyword_overlap
    return components(len(posteriors), first[alike], second[alike])
