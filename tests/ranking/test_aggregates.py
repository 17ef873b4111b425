import numpy as np
from scipy.spatial.distance import cdist
from skimage.feature import fisher_vector as reference_fisher_vector
from sklearn.mixture import GaussianMixture

from cbir.features.opencv_sift import SIFT_MIRROR, RootSift
from cbir.ranking.fisher import fisher_vector
from cbir.ranking.query_expansion import discriminative_word_weights, separating_direction
from cbir.ranking.vlad import VladEncoder
from cbir.reranking.query_expansion import reciprocal_rank_fusion


def test_fisher_vectors_match_scikit_image():
    random = np.random.default_rng(0)
    mixture = GaussianMixture(4, covariance_type="diag", random_state=0).fit(random.normal(size=(500, 6)))
    points = random.normal(0.3, 1.2, (80, 6))
    ours = fisher_vector(points, mixture.weights_, mixture.means_, mixture.covariances_)
    assert np.allclose(ours, reference_fisher_vector(points, mixture, improved=True), atol=1e-6)


def test_vlad_equals_summed_residuals():
    even, points = np.split(np.random.default_rng(0).integers(0, 90, (105, 128), np.uint8), [5])
    words = np.vstack([even, even[:, SIFT_MIRROR]]).astype(float)
    nearest = cdist(points, words).argmin(axis=1)
    sums = np.array([(points[nearest == word] - words[word]).sum(axis=0) for word in range(10)])
    sums[5:] = sums[5:, SIFT_MIRROR]
    expected = np.sign(sums) * np.sqrt(np.abs(sums) / np.maximum(np.abs(sums).sum(axis=1, keepdims=True), 1))
    encoder = VladEncoder({"centroids": even, "cell_centres": even[:1], "cells": np.zeros(5, np.int64)}, RootSift())
    assert np.allclose(encoder.aggregate(points), expected.ravel() / np.linalg.norm(expected), atol=1e-6)


def test_the_svm_weighs_what_tells_the_sides_apart():
    assert np.allclose(separating_direction(np.array([[2.0, 5]]), np.array([[-2.0, 5]])), [0.5, 0])
    telling, common, bad = discriminative_word_weights(
        np.array([2, 4, 6]), np.ones(3), [np.array([2, 4])] * 2, [np.array([4, 6, 9])] * 3
    )
    assert np.allclose([telling, common, bad], [0.5**0.5, 0, -(0.5**0.5)])


def test_reciprocal_rank_fusion_prefer_what_every_query_likes():
    merged = reciprocal_rank_fusion([np.array([9.0, 3, 1, 0, 2]), np.array([0.0, 3, 2, 0, 1])])
    assert (merged.argmax(), merged[3]) == (1, 0)
