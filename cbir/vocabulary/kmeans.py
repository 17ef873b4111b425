"""Training the codebook by exact or approximate k-means (Philbin et al. 2007), over pairs of mirror-image words."""

from functools import partial

import numpy as np

from cbir.kernels import frozen, kernel
from cbir.parallel import stream
from cbir.vocabulary.codebook import Codebook
from cbir.vocabulary.parameters import VOCABULARY, VocabularyParameters

_BLOCK = 8192  # descriptors for a thread at a time


def train_codebook(
    sample: np.ndarray,
    pairs: int,
    permutation: np.ndarray,
    workers: int,
    exact: bool = False,
    parameters: VocabularyParameters = VOCABULARY,
) -> dict[str, np.ndarray]:
    """Train a `Codebook` of at most `pairs` pairs on (n, d) uint8 descriptors, and return its arrays. It is seeded.

    Copies and video frames repeat a feature until it gets a word to itself. Its residuals there would be mere noise,
    and its signatures would not match. Where that is common, training starts again with such features counted once. A
    few such words are welcome, as they take in the plain edges that every photo has.
    """
    if not len(sample):
        sample = np.zeros((1, len(permutation)), np.uint8)
    for _ in range(parameters.max_trainings):
        centroids, members = _lloyd(sample, pairs, permutation, workers, parameters, exact)
        counts = np.maximum(np.bincount(members, minlength=len(centroids)), 1)
        variances = np.bincount(members, _squared_norms(sample), len(centroids)) / counts - _squared_norms(centroids)
        degenerate = variances < parameters.min_word_variance * _squared_norms(centroids)
        repeated = degenerate[members]
        if repeated.mean() < parameters.max_repeated_share or pairs == 1:
            break
        distinct = np.concatenate([sample[~repeated], np.rint(centroids[degenerate]).astype(np.uint8)])
        sample, pairs = distinct, max(1, pairs * len(distinct) // len(sample))
    return _with_cells(np.rint(centroids).astype(np.uint8), permutation, workers, parameters)


def _lloyd(
    sample: np.ndarray,
    pairs: int,
    permutation: np.ndarray,
    workers: int,
    parameters: VocabularyParameters,
    exact: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Run Lloyd's iterations. Returns the centroids, unrounded, and the one that each descriptor was assigned to."""
    centroids = sample[np.random.default_rng(0).choice(len(sample), min(pairs, len(sample)), replace=False)]
    blocks = [sample[start : start + _BLOCK] for start in range(0, len(sample), _BLOCK)]
    for _ in range(parameters.kmeans_iterations):
        arrays = _with_cells(np.rint(centroids).astype(np.uint8), permutation, workers, parameters, exact)
        assign = partial(Codebook(arrays, permutation).assign, probes=parameters.kmeans_probes)
        words = np.concatenate(list(stream(assign, blocks, workers)))
        sums, counts = np.zeros(centroids.shape, np.int64), np.zeros(len(centroids), np.int64)
        accumulate(frozen(sample), words, permutation, sums, counts)
        used = counts > 0
        centroids = sums[used] / counts[used, None]
    return centroids, (np.cumsum(used) - 1)[words >> 1]


def _squared_norms(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors, dtype=float)


def _with_cells(
    centroids: np.ndarray,
    permutation: np.ndarray,
    workers: int,
    parameters: VocabularyParameters,
    one_cell: bool = False,
) -> dict[str, np.ndarray]:
    """Cluster the centroids themselves into coarse cells, and return the arrays of a `Codebook`."""
    if one_cell or len(centroids) <= parameters.max_cells:
        return {"centroids": centroids, "cell_centres": centroids[:1], "cells": np.zeros(len(centroids), np.int64)}
    cell_count = min(parameters.max_cells, round(2.2 * np.sqrt(len(centroids))))
    centres = np.rint(_lloyd(centroids, cell_count, permutation, workers, parameters)[0]).astype(np.uint8)
    coarse = Codebook(_with_cells(centres, permutation, workers, parameters), permutation)
    occupied, cells = np.unique(coarse.assign(centroids, parameters.kmeans_probes) >> 1, return_inverse=True)
    return {"centroids": centroids, "cell_centres": coarse.centroids[occupied], "cells": cells}


@kernel
def accumulate(
    descriptors: np.ndarray, words: np.ndarray, permutation: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> None:
    """Add each descriptor to its pair's sum and count. One with the odd word is mirrored first."""
    for row in range(len(words)):
        pair = words[row] >> 1
        counts[pair] += 1
        if words[row] & 1:
            for column in range(len(permutation)):
                sums[pair, column] += descriptors[row, permutation[column]]
        else:
            for column in range(len(permutation)):
                sums[pair, column] += descriptors[row, column]
