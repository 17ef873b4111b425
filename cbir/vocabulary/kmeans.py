"""Exact and approximate k-means (Philbin et al. 2007) over pairs of mirror-image words."""

from functools import partial

import numpy as np

from cbir.kernels import frozen, kernel
from cbir.parallel import stream
from cbir.vocabulary.codebook import Codebook
from cbir.vocabulary.products import split

_ITERATIONS = 3
_PROBES = 2
_EXACT_UP_TO = 512  # pairs; a vocabulary this small is one cell
_BLOCK = 8192
LEAST_SPREAD = 0.06  # a word's variance over its squared length; RootSIFT of photos gives about 0.15
_MOST_REPEATED = 0.2  # of the sample; with more in tight words, training starts again
_PASSES = 3


def train_codebook(
    sample: np.ndarray,
    pairs: int,
    permutation: np.ndarray,
    workers: int,
    exact: bool = False,
    least_spread: float = LEAST_SPREAD,
) -> dict[str, np.ndarray]:
    """The arrays of a `Codebook` with at most `pairs` pairs, from (n, d) uint8 descriptors. Repeatable.

    Copies and video frames repeat a feature until it gets a word to itself. Its residuals there would be mere
    noise, and its signatures would not match. Where that is common, training starts again with such features
    counted once. A few such words are welcome: they soak up plain edges that every photo has.
    """
    if not len(sample):
        sample = np.zeros((1, len(permutation)), np.uint8)
    for _ in range(_PASSES):
        centroids, members = _lloyd(sample, pairs, permutation, workers, exact)
        counts = np.maximum(np.bincount(members, minlength=len(centroids)), 1)
        spreads = np.bincount(members, _squared_norms(sample), len(centroids)) / counts - _squared_norms(centroids)
        tight = spreads < least_spread * _squared_norms(centroids)
        repeated = tight[members]
        if repeated.mean() < _MOST_REPEATED or pairs == 1:
            break
        distinct = np.concatenate([sample[~repeated], np.rint(centroids[tight]).astype(np.uint8)])
        sample, pairs = distinct, max(1, pairs * len(distinct) // len(sample))
    return _arrange(np.rint(centroids).astype(np.uint8), permutation, workers)


def _lloyd(
    sample: np.ndarray, pairs: int, permutation: np.ndarray, workers: int, exact: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The centroids, unrounded, and which of them each descriptor went into."""
    centroids = sample[np.random.default_rng(0).choice(len(sample), min(pairs, len(sample)), replace=False)]
    blocks = [sample[start : start + _BLOCK] for start in range(0, len(sample), _BLOCK)]
    for _ in range(_ITERATIONS):
        codebook = Codebook(_arrange(np.rint(centroids).astype(np.uint8), permutation, workers, exact), permutation)
        words = np.concatenate(list(stream(partial(_assign, codebook), blocks, workers)))
        sums, counts = np.zeros(centroids.shape, np.int64), np.zeros(len(centroids), np.int64)
        accumulate(frozen(sample), words, permutation, sums, counts)
        used = counts > 0
        centroids = sums[used] / counts[used, None]
    return centroids, (np.cumsum(used) - 1)[words >> 1]


def _squared_norms(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors, dtype=float)


def _assign(codebook: Codebook, descriptors: np.ndarray) -> np.ndarray:
    return codebook.nearest(split(descriptors, codebook.permutation), 1, _PROBES).ravel()


def _arrange(
    centroids: np.ndarray, permutation: np.ndarray, workers: int, one_cell: bool = False
) -> dict[str, np.ndarray]:
    """Cluster the centroids themselves into cells."""
    if one_cell or len(centroids) <= _EXACT_UP_TO:
        return {"centroids": centroids, "cell_centres": centroids[:1], "cells": np.zeros(len(centroids), np.int64)}
    cell_count = min(_EXACT_UP_TO, round(2.2 * np.sqrt(len(centroids))))
    centres = np.rint(_lloyd(centroids, cell_count, permutation, workers)[0]).astype(np.uint8)
    coarse = Codebook(_arrange(centres, permutation, workers), permutation)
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
