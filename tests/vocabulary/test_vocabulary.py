import numpy as np
import pytest

from cbir.features.opencv_sift import RootSift
from cbir.vocabulary import Codebook, Quantiser, train_codebook
from cbir.vocabulary.dot_products import to_mirror_basis
from cbir.vocabulary.quantiser import random_rotation

MIRROR = RootSift.mirror_permutation


def descriptors(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 128), np.uint8)


def all_words(codebook):
    return np.stack([codebook.centroids, codebook.centroids[:, MIRROR]], axis=1).reshape(-1, 128).astype(float)


def bits(signatures):
    return np.unpackbits(signatures.view(np.uint8), axis=-1, bitorder="little").astype(bool)


@pytest.mark.parametrize("pairs", [3, 17, 700])
def test_probing_every_cell_equals_brute_force(pairs):
    codebook, points = Codebook(train_codebook(descriptors(1500), pairs, MIRROR, 2), MIRROR), descriptors(101, 1)
    words = all_words(codebook)
    distances = (words**2).sum(axis=1) - 2 * (points @ words.T)
    expected = np.sort(distances.reshape(101, -1, 2).min(axis=2), axis=1)[:, :3]
    found = codebook.nearest(to_mirror_basis(points, MIRROR), 3, probes=10_000)
    assert np.array_equal(np.take_along_axis(distances, found, axis=1), expected)


def test_k_means_treats_a_cluster_and_its_mirror_as_one_pair():
    random, centre = np.random.default_rng(0), descriptors(1)[0].clip(20, 235)
    cloud = (centre + random.normal(0, 4, (2000, 128))).round().astype(np.uint8)
    cloud[::2] = cloud[::2][:, MIRROR]
    words = all_words(Codebook(train_codebook(cloud, 1, MIRROR, 1), MIRROR))
    assert np.abs(words - centre).max(axis=1).min() <= 1


def test_training_does_not_depend_on_the_number_of_threads():
    first, second = (train_codebook(descriptors(20_000), 600, MIRROR, workers) for workers in (1, 3))
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_signatures_are_the_signs_of_rotated_residuals():
    codebook, rotation = Codebook(train_codebook(descriptors(500), 8, MIRROR, 1), MIRROR), random_rotation(128)
    points = descriptors(99, 1)
    words, signatures, bag, _ = Quantiser(codebook, rotation).quantise(points, 2)
    in_even_frame = np.where(words[..., None] & 1, points[:, None, MIRROR], points[:, None]).astype(int)
    residuals = (in_even_frame - codebook.centroids[words >> 1]) @ rotation.T.astype(int)
    assert np.array_equal(bits(signatures), residuals > 0)
    assert np.array_equal(np.stack([bag.words, bag.counts]), np.unique(words, return_counts=True))
    residuals[:, 0] *= 4  # in its nearest word, a feature counts four times
    assert np.array_equal(bits(bag.signatures), [residuals[words == word].sum(axis=0) > 0 for word in bag.words])


def test_a_mirrored_feature_has_the_other_word_and_the_same_signature():
    quantiser = Quantiser(Codebook(train_codebook(descriptors(1500), 600, MIRROR, 1), MIRROR), random_rotation(128))
    plain, mirrored = (quantiser.quantise(points) for points in (descriptors(50, 1), descriptors(50, 1)[:, MIRROR]))
    assert np.array_equal(plain.words ^ 1, mirrored.words)
    assert np.array_equal(plain.signatures, mirrored.signatures)
