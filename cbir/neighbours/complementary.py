"""Complementary projection hashing (Jin et al. 2013), with linear hyperplanes."""

import numpy as np
from scipy.optimize import minimize

from cbir.neighbours.hash_tables import HashTables

_TABLES = 8
_SAMPLE = 4000
_DIMENSION = 64  # the principal axes that are cut
_MARGIN = 0.15  # of a projection's spread: nearer the hyperplane than this, a point may be parted from its neighbours
_BALANCE = 4.0
_STEPS = 12


class ComplementaryProjections(HashTables):
    """Hyperplanes learned to cross sparse regions and to fill the buckets evenly. Effort is as for `lsh`."""

    default_effort = 64

    @classmethod
    def hyperplanes(cls, vectors: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(0)
        sample = vectors[random.permutation(len(vectors))[:_SAMPLE]].astype(float)
        mean = sample.mean(axis=0)
        axes = np.linalg.svd(sample - mean, full_matrices=False)[2][:_DIMENSION]
        points, penalties, planes = (sample - mean) @ axes.T, np.ones(len(sample)), []
        for _ in range(_TABLES):
            sides = [np.ones(len(points))]
            # Each table starts from its own mix of the axes, or they would all find the same hyperplanes.
            mix = np.linalg.qr(random.normal(size=(len(axes), len(axes))))[0][:, : max(1, min(len(axes), 2 * bits))]
            for _ in range(bits):
                normal, offset = _learn(points @ mix, penalties / penalties.mean(), np.array(sides))
                projections = points @ (mix @ normal) - offset
                penalties += np.abs(projections) < _MARGIN * projections.std()  # later hyperplanes avoid these points
                sides.append(np.sign(projections))
                planes.append(np.append(axes.T @ mix @ normal, offset))
        stacked = np.reshape(planes, (_TABLES, bits, -1))
        return stacked[..., :-1], stacked[..., -1] + stacked[..., :-1] @ mean


def _learn(points: np.ndarray, penalties: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, float]:
    """One hyperplane: few penalised points near it, and an even split of each half that the earlier ones made."""
    count, with_sides = len(points), sides @ points
    spectral = (points.T * penalties) @ points - _BALANCE / count * with_sides.T @ with_sides
    start = np.linalg.eigh(spectral)[1][:, -1]
    scale = (points @ start).std() or 1.0
    scaled = points / scale

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        length = np.linalg.norm(parameters[:-1])
        along = scaled @ (normal := parameters[:-1] / length)
        soft = np.tanh((along - parameters[-1]) / _MARGIN)
        near, imbalance = 1 - soft**2, sides @ soft / count
        slope = (2 * _BALANCE * imbalance @ sides - 2 * penalties * soft) * near / _MARGIN / count
        across = (slope @ scaled - normal * (slope @ along)) / length
        return float(penalties @ near / count + _BALANCE * imbalance @ imbalance), np.append(across, -slope.sum())

    best = minimize(cost, np.append(start, 0), jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}).x
    return best[:-1] / np.linalg.norm(best[:-1]), float(best[-1] * scale)
