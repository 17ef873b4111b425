"""Improved Fisher vectors (Perronnin et al. 2010) on a diagonal Gaussian mixture."""

import warnings

import numpy as np

from cbir.ranking.aggregation import AggregateEncoder, AggregateRanker, signed_root
from cbir.ranking.protocols import Arrays, Collection
from cbir.ranking.vectors import unit
from cbir.vocabulary.descriptor_space import DescriptorSpace


def fisher_vector(points: np.ndarray, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the log-likelihood's gradients by weight, mean and deviation, power-normalised and of length 1."""
    moments = np.hstack([points, points**2])
    constants = np.log(weights) - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
    logits = moments @ np.hstack([means / variances, -0.5 / variances]).T + constants
    odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))  # smaller ones would be slow denormals
    posteriors = odds / odds.sum(axis=1, keepdims=True) / max(len(points), 1)
    mass, (first, second) = posteriors.sum(axis=0)[:, None], np.hsplit(posteriors.T @ moments, 2)
    root = np.sqrt(weights)[:, None]
    gradients = [
        mass / root - root,
        (first - mass * means) / np.sqrt(variances) / root,
        (mass - (second - 2 * first * means + mass * means**2) / variances) / root / 2**0.5,
    ]
    return unit(signed_root(np.concatenate([gradient.ravel() for gradient in gradients])))


class FisherEncoder(AggregateEncoder):
    @classmethod
    def fit_aggregator(cls, collection: Collection, workers: int) -> Arrays:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        space = DescriptorSpace(collection.descriptor)
        sample = collection.sample(cls.parameters.fisher_training_descriptors).astype(float)
        if space.closed:
            sample[::2] = sample[::2, space.permutation]
        sample = np.vstack([sample, np.eye(2, space.dimension)])  # a mixture needs two, even of blank pictures
        centre = sample.mean(axis=0)
        axes = np.linalg.eigh(np.cov(sample.T))[1][:, -cls.parameters.fisher_descriptor_dimension :]
        components = int(np.clip(len(sample) // 100, 1, cls.parameters.fisher_components))
        mixture = GaussianMixture(
            components, covariance_type="diag", reg_covar=1, max_iter=20, init_params="k-means++", random_state=0
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            mixture.fit((sample - centre) @ axes)
        fitted = {"weights": mixture.weights_, "means": mixture.means_, "variances": mixture.covariances_}
        return {
            name: array.astype(np.float32) for name, array in (fitted | {"centre": centre, "local_axes": axes}).items()
        }

    def aggregate(self, points: np.ndarray) -> np.ndarray:
        model = self.model
        return fisher_vector(
            (points - model["centre"]) @ model["local_axes"], model["weights"], model["means"], model["variances"]
        )


class Fisher(AggregateRanker):
    """Gradients of a mixture of 64 Gaussians, reduced to 256 numbers."""

    needs = "fisher"
