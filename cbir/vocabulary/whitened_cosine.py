"""Comparing fresh descriptors with indexed features, of which only a word and a signature are stored."""

from collections.abc import Mapping

import numpy as np

from cbir.features.simd import LANES, broadcast, load, store
from cbir.kernels import frozen, kernel
from cbir.vocabulary.descriptor_space import DescriptorSpace

_SAMPLE = 4096  # centroids, from which the whitening is estimated
_SHRINKAGE = 0.3  # of the mean variance, so that whitening does not amplify noise
_RESIDUAL = 0.45  # assumed along each direction of a signature, as a share of the centroids' own deviation
_ROWS = 4  # that `_multiply` takes at a time


class WhitenedCosine:
    """The cosine after whitening, which plays down what most features share, such as being a bar or a blob."""

    def __init__(self, model: Mapping[str, np.ndarray], space: DescriptorSpace) -> None:
        self._space, centroids = space, model["centroids"]
        sample = centroids[:: len(centroids) // _SAMPLE + 1].astype(np.float32)
        mean = sample.mean(axis=0)
        variances, axes = np.linalg.eigh((sample - mean).T @ (sample - mean) / len(sample))
        whitening = axes / np.sqrt(variances.clip(0) + _SHRINKAGE * variances.mean() + 1)
        directions = model["rotation"].astype(np.float32)
        directions *= _RESIDUAL * np.sqrt(variances.mean()) / np.linalg.norm(directions, axis=1).mean()
        weights = np.pad(np.vstack([whitening, directions @ whitening]), ((0, 0), (0, -len(axes) % (2 * LANES))))
        # The weights have a row for each dimension, then for each bit of a signature.
        self._model = tuple(map(frozen, (centroids, space.permutation, mean, weights.astype(np.float32))))

    def __call__(self, descriptors: np.ndarray, words: np.ndarray, signatures: np.ndarray) -> np.ndarray:
        """Compare row by row. The result is about 0 for unrelated features, and over a half for the same one."""
        given = self._space.points(descriptors), words.astype(np.int64), signatures
        return _cosines(*map(frozen, given), *self._model)


@kernel
def _cosines(
    points: np.ndarray,
    words: np.ndarray,
    signatures: np.ndarray,
    centroids: np.ndarray,
    permutation: np.ndarray,
    mean: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Whiten each point, and the point that its word and signature stand for, and return their cosines."""
    dimension, cosines = len(mean), np.empty(len(points), np.float32)
    fresh, stored = np.zeros((_ROWS, dimension), np.float32), np.zeros((_ROWS, len(weights)), np.float32)
    white = np.empty((2, _ROWS, weights.shape[1]), np.float32)
    for first in range(0, len(points), _ROWS):
        for row in range(min(_ROWS, len(points) - first)):
            point, word = points[first + row], words[first + row]
            centroid = centroids[min(word >> 1, len(centroids) - 1)]
            for at in range(dimension):  # the point of an odd word is mirrored, as when its signature is taken
                fresh[row, at] = point[np.uint64(permutation[at] if word & 1 else at)] - mean[at]
            for at in range(dimension):
                stored[row, at] = centroid[at] - mean[at]
            for half in range(2):
                bits, signs = signatures[first + row, half], stored[row, dimension + 64 * half :]
                for bit in range(64):
                    signs[bit] = 1 if (bits >> np.uint64(bit)) & np.uint64(1) else -1
        _multiply(fresh, weights, white[0])
        _multiply(stored, weights, white[1])
        for row in range(min(_ROWS, len(points) - first)):
            both = own = other = np.float32(0)
            for at in range(weights.shape[1]):
                x, y = white[0, row, at], white[1, row, at]
                both, own, other = both + x * y, own + x * x, other + y * y
            cosines[first + row] = both / max(np.sqrt(own * other), 1e-9)
    return cosines


@kernel
def _multiply(rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to the product of `_ROWS` rows with the first rows of `weights`, keeping the sums in registers."""
    width = weights.shape[1]
    for column in range(0, width, 2 * LANES):
        a = b = c = d = e = f = g = h = broadcast(0)
        for at in range(rows.shape[1]):
            left, right = load(weights, at * width + column), load(weights, at * width + column + LANES)
            a, b, c, d = a + rows[0, at] * left, b + rows[1, at] * left, c + rows[2, at] * left, d + rows[3, at] * left
            e, f = e + rows[0, at] * right, f + rows[1, at] * right
            g, h = g + rows[2, at] * right, h + rows[3, at] * right
        for row, (left, right) in enumerate(((a, e), (b, f), (c, g), (d, h))):
            store(out, row * width + column, left)
            store(out, row * width + column + LANES, right)
