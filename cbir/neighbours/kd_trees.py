"""Randomised kd-trees on the principal axes (Silpa-Anan and Hartley 2008), searched best bin first.

The trees are balanced, so they need no pointers: the children of node n are 2n and 2n + 1, and the root is 1.
"""

import heapq

import numpy as np

from cbir.kernels import frozen, kernel
from cbir.neighbours.buckets import BucketIndex, bucket_lists, fit_approximations, projected
from cbir.neighbours.interface import PARAMETERS, Arrays


class KdForest(BucketIndex):
    """Randomised kd-trees with bounded backtracking (Muja and Lowe 2009). Effort is the vectors checked."""

    default_effort = 8192

    @classmethod
    def build(cls, vectors: np.ndarray) -> Arrays:
        structure, trees = fit_approximations(vectors), PARAMETERS.kd_trees
        leaves = 1 << ((len(vectors) - 1) // PARAMETERS.kd_leaf_size).bit_length()
        choices = np.random.default_rng(0).integers(PARAMETERS.kd_axis_choices, size=(trees, leaves))
        axes, cuts, buckets = _grow(projected(vectors, structure), choices, PARAMETERS.kd_variance_sample)
        return structure | bucket_lists(buckets, trees * leaves) | {"node_axes": axes, "node_cuts": cuts}

    def probed(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        axes, cuts = (frozen(self.structure[name]) for name in ("node_axes", "node_cuts"))
        checked = max(effort, len(cuts) * k)  # every tree may offer the same vectors
        leaves = min(cuts.size, -(-checked * cuts.shape[1] // len(self.vectors)))
        return _nearest_leaves(projected(queries, self.structure), axes, cuts, leaves)


@kernel
def _grow(points: np.ndarray, choices: np.ndarray, sample: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Grow the trees by median cuts. Return each node's axis and cut, and each point's leaf in each tree."""
    trees, leaves = choices.shape
    axes, cuts = np.zeros(choices.shape, np.uint8), np.zeros(choices.shape, np.float32)
    buckets, spans = np.empty((len(points), trees), np.int64), np.zeros((2 * leaves, 2), np.int64)
    spans[1, 1] = len(points)
    for tree in range(trees):
        order = np.arange(len(points))
        for node in range(1, 2 * leaves):
            first, last = spans[node]
            members, half = order[first:last], (last - first) // 2
            if node >= leaves:
                for row in members:
                    buckets[row, tree] = tree * leaves + node - leaves
                continue
            axis = _widest_axis(points, members[:: 1 + len(members) // sample], choices[tree, node])
            values = np.array([points[row, axis] for row in members])
            ranked = np.argsort(values)
            axes[tree, node], cuts[tree, node] = axis, (values[ranked[half - 1]] + values[ranked[half]]) / 2
            for at, row in enumerate(members[ranked]):
                members[at] = row
            spans[2 * node], spans[2 * node + 1] = (first, first + half), (first + half, last)
    return axes, cuts, buckets


@kernel
def _widest_axis(points: np.ndarray, rows: np.ndarray, rank: int) -> int:
    """Return the axis of this rank by variance, or the widest if that one has under a tenth of its variance."""
    sums, squares = np.zeros(points.shape[1]), np.zeros(points.shape[1])
    for row in rows:
        for axis in range(points.shape[1]):
            sums[axis] += points[row, axis]
            squares[axis] += points[row, axis] ** 2
    spreads = (squares - sums**2 / len(rows)).astype(np.float32)
    ranked = np.argsort(spreads)
    return ranked[-1 - rank] if 10 * spreads[ranked[-1 - rank]] > spreads[ranked[-1]] else ranked[-1]


@kernel
def _nearest_leaves(queries: np.ndarray, axes: np.ndarray, cuts: np.ndarray, count: int) -> np.ndarray:
    """Return each query's first `count` leaves. All trees share one priority queue of the branches not taken."""
    trees, leaves = cuts.shape
    opened = np.empty((len(queries), count), np.int64)
    for query in range(len(queries)):
        waiting = [(0.0, tree, 1) for tree in range(trees)]
        for at in range(count):
            cost, tree, node = heapq.heappop(waiting)
            while node < leaves:
                gap = queries[query, axes[tree, node]] - cuts[tree, node]
                node = 2 * node + (gap > 0)
                heapq.heappush(waiting, (cost + gap * gap, tree, node ^ 1))
            opened[query, at] = tree * leaves + node - leaves
    return opened
