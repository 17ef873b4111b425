"""Approximate k-means (Philbin et al. 2007) over pairs of mirror-image words."""

from functools import partial

import numpy as np

from cbir.kernels import frozen, kernel
from cbir.parallel import stream
from cbir.vocabulary.codebook import Codebook
from cbir.vocabulary.products import split

_ITERATIONS = 8
_PROBES = 4
_EXACT_UP_TO = 512  # pairs; a vocabulary this small is one cell
_BLOCK = 8192


def train_codebook(sample: np.ndarray, pairs: int, permutation: np.ndarray, workers: int) -> dict[str, np.ndarray]:
    """The arrays of a `Codebook` with at most `pairs` pairs, from (n, d) uint8 descriptors. Repeatable."""
    if not len(sample):
        sample = np.zeros((1, len(permutation)), np.uint8)
    chosen = np.random.default_rng(0).choice(len(sample), min(pairs, len(sample)), replace=False)
    centroids = sample[chosen]
    blocks = [sample[start : start + _BLOCK] for start in range(0, len(sample), _BLOCK)]
    for _ in range(_ITERATIONS):
        codebook = Codebook(_arrange(centroids, permutation, workers), permutation)
        sums, counts = np.zeros(centroids.shape, np.int64), np.zeros(len(centroids), np.int64)
        for block, words in zip(blocks, stream(partial(_assign, codebook), blocks, workers), strict=True):
            accumulate(frozen(block), words, permutation, sums, counts)
        used = counts > 0
        centroids = np.rint(sums[used] / counts[used, None]).astype(np.uint8)
    return _arrange(centroids, permutation, workers)


def _assign(codebook: Codebook, descriptors: np.ndarray) -> np.ndarray:
    return codebook.nearest(split(descriptors, codebook.permutation), 1, _PROBES).ravel()


def _arrange(centroids: np.ndarray, permutation: np.ndarray, workers: int) -> dict[str, np.ndarray]:
    """Cluster the centroids themselves into cells."""
    if len(centroids) <= _EXACT_UP_TO:
        return {"centroids": centroids, "cell_centres": centroids[:1], "cells": np.zeros(len(centroids), np.int64)}
    cell_count = min(_EXACT_UP_TO, round(1.5 * np.sqrt(len(centroids))))
    coarse = Codebook(train_codebook(centroids, cell_count, permutation, workers), permutation)
    occupied, cells = np.unique(_assign(coarse, centroids) >> 1, return_inverse=True)
    return {"centroids": centroids, "cell_centres": coarse.centroids[occupied], "cells": cells}


@kernel
def accumulate(
    descriptors: np.ndarray, words: np.ndarray, permutation: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> None:
    """Add each descriptor to its pair's sum and count, in the frame of the even word."""
    for row in range(len(words)):
        pair = words[row] >> 1
        counts[pair] += 1
        if words[row] & 1:
            for column in range(len(permutation)):
                sums[pair, column] += descriptors[row, permutation[column]]
        else:
            for column in range(len(permutation)):
                sums[pair, column] += descriptors[row, column]
