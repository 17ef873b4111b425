import numpy as np
import pytest

from cbir.features.descriptors.sift import SIFT_MIRROR, QuickRootSift
from cbir.vocabulary.descriptor_space import DescriptorSpace
from cbir.vocabulary.quantiser import random_rotation
from cbir.vocabulary.whitened_cosine import WhitenedCosine


@pytest.mark.parametrize("count", [0, 1, 14])
def test_it_is_the_cosine_under_the_shrunk_covariance_of_the_centroids(count):
    random, rotation = np.random.default_rng(0), random_rotation(128)
    centroids, descriptors = (random.integers(0, 90, (rows, 128), np.uint8) for rows in (300, count))
    words, bits = random.integers(0, 600, count), random.integers(0, 2, (count, 128), np.uint8)
    compare = WhitenedCosine({"centroids": centroids, "rotation": rotation}, DescriptorSpace(QuickRootSift()))

    covariance, mean = np.cov(centroids.T, bias=True), centroids.mean(axis=0)
    variance = covariance.trace() / 128
    metric = np.linalg.inv(covariance + (0.3 * variance + 1) * np.eye(128))
    fresh = np.where(words[:, None] % 2, descriptors[:, SIFT_MIRROR], descriptors) - mean
    stored = centroids[words // 2] - mean + (2.0 * bits - 1) @ rotation / 512 * 0.45 * variance**0.5
    both, own, other = (np.vecdot(a @ metric, b) for a, b in ((fresh, stored), (fresh, fresh), (stored, stored)))
    signatures = np.packbits(bits, axis=1, bitorder="little").view(np.uint64)
    assert compare(descriptors, words, signatures) == pytest.approx(both / np.sqrt(own * other), abs=1e-3)
