"""The region adjacency graph: pixels or regions as nodes, linked where they touch."""

import numpy as np

from cbir.kernels import kernel
from cbir.keywords.segmenters import PARAMETERS


def adjacent(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values on either side of each edge between two pixels."""
    sides = (values[:, :-1], values[:-1]), (values[:, 1:], values[1:])
    first, second = (np.concatenate([part.reshape(-1, *values.shape[2:]) for part in side]) for side in sides)
    return first, second


@kernel
def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each node's connected component, given links from `first` to `second`, by union-find."""
    parents = np.arange(count)  # each is no higher than its child
    for link in range(len(first)):
        own, other = np.int64(first[link]), np.int64(second[link])
        while parents[own] != parents[other]:  # Rem's algorithm
            if parents[own] < parents[other]:
                own, other = other, own
            above = parents[own]
            parents[own], own = parents[other], above
    found = 0
    for node in range(count):
        is_root = parents[node] == node
        parents[node], found = found if is_root else parents[parents[node]], found + is_root
    return parents


def region_means(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the mean of (height, width, channels) values in each region."""
    flat = labels.ravel()
    sums = [np.bincount(flat, channel) for channel in values.reshape(len(flat), -1).T]
    return np.column_stack(sums) / np.maximum(np.bincount(flat), 1)[:, None]


def merged_by_keywords(labels: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
    """Return each region's group, after joining the neighbours whose keyword posteriors overlap enough."""
    first, second = adjacent(labels)
    known = np.maximum(first, second) < len(posteriors)
    first, second = first[known], second[known]
    alike = (np.sqrt(posteriors) @ np.sqrt(posteriors).T)[first, second] >= PARAMETERS.min_keyword_overlap
    return components(len(posteriors), first[alike], second[alike])
