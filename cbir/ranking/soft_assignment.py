"""Soft assignment (Philbin et al. 2008): a feature counts in its three nearest words, by how near they are."""

import numpy as np

from cbir.features import FeatureTable
from cbir.features.table import starts_of
from cbir.parallel import stream, worker_count
from cbir.ranking.inverted_file import WordEncoder
from cbir.ranking.protocols import Arrays
from cbir.vocabulary.products import split

_NEAREST, _PROBES = 3, 8
_VARIANCE = 0.024  # of a descriptor's squared length: the paper's 6,250 for SIFT of length 512


def soft_histogram(encoder: WordEncoder, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct words, and the weight in each. A feature's weights sum to 1."""
    codebook = encoder.signer.codebook
    halves = split(points, codebook.permutation)
    words = codebook.nearest(halves, min(_NEAREST, codebook.pairs), _PROBES)
    centroids = codebook.split_centroids[words >> 1].astype(np.float32)
    centroids[..., halves.shape[1] // 2 :] *= 1 - 2 * (words[..., None] & 1)
    residuals = centroids - halves[:, None]
    squares = np.einsum("nwd,nwd->nw", residuals, residuals)
    weights = np.exp(
        (squares[:, :1] - squares) / (2 * _VARIANCE * np.einsum("nd,nd->n", halves, halves, dtype=float)[:, None] + 1)
    )
    distinct, places = np.unique(words, return_inverse=True)
    return distinct, np.bincount(places.ravel(), (weights / weights.sum(axis=1, keepdims=True)).ravel(), len(distinct))


def soft_postings(encoder: WordEncoder, table: FeatureTable) -> Arrays:
    points = (encoder.space.points(table[row].descriptors) for row in range(len(table)))
    images = list(stream(lambda found: soft_histogram(encoder, found), points, worker_count(None)))
    words, weights = (np.concatenate(column) for column in zip(*images, strict=True))
    entries = 2 * np.arange(len(images)).repeat([len(image[0]) for image in images]) + (words & 1)
    order = np.argsort((words >> 1).astype(np.uint16), kind="stable")
    return {
        "offsets": starts_of(np.bincount(words >> 1, minlength=encoder.pairs)),
        "entries": entries[order].astype(np.uint32),
        "counts": weights[order].astype(np.float32),
    }
