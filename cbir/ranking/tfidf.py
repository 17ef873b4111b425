"""The cosine of word histograms under tf-idf weighting (Sivic and Zisserman 2003), with optional soft assignment."""

from collections.abc import Sequence

import numpy as np

from cbir.features import FeatureTable
from cbir.features.table import starts_of
from cbir.kernels import frozen, kernel
from cbir.options import SearchOptions
from cbir.parallel import stream, worker_count
from cbir.ranking.bag_of_words import WordRanker, hard_assigned_bag
from cbir.ranking.inverted_file import WordEncoder, posting_list
from cbir.ranking.parameters import RANKING, RankingParameters
from cbir.ranking.protocols import WORDS, Arrays, IndexView, Query, Support
from cbir.ranking.query_expansion import expand_bag
from cbir.ranking.vectors import unit
from cbir.vocabulary import BagOfWords
from cbir.vocabulary.dot_products import to_mirror_basis


class TfIdf(WordRanker):
    """The cosine of weighted word histograms."""

    def __init__(self, source: IndexView, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._norms = dict[int, np.ndarray]()
        if options.assignment == "soft":
            self._files = source.structure(
                WORDS, "soft", lambda at: soft_postings(self.encoder, source.described(at), self.parameters)
            )
        else:
            self._files = self.with_counts(source)

    def prepare(self, query: Query, support: Sequence[Support]) -> tuple[np.ndarray, ...]:
        bag = hard_assigned_bag(query)
        if self.options.assignment == "soft":
            words, weights = soft_histogram(self.encoder, self.encoder.query_points(query.features), self.parameters)
            bag = BagOfWords(words, np.zeros((len(words), 2), np.uint64), weights)
        words, _, counts = expand_bag(bag, support, self.parameters)
        idf = self.idf[words >> 1]
        return words, idf * (self.discriminate(words, query, support) if query.negatives else unit(counts * idf))

    def scan(self, prepared: tuple[np.ndarray, ...], segment: int) -> np.ndarray:
        offsets, entries, counts = (self._files[segment][name] for name in ("offsets", "entries", "counts"))
        sums = np.zeros(2 * len(self.alive[segment]))
        if segment not in self._norms:
            squares = _squared_norms(self.idf, offsets, entries, counts, len(sums) // 2)
            self._norms[segment] = np.sqrt(np.where(squares > 0, squares, 1))[:, None]
        _scan(frozen(prepared[0]), frozen(prepared[1]), offsets, entries, counts, sums)
        return np.maximum(sums, 0).reshape(-1, 2) / self._norms[segment]


def soft_histogram(
    encoder: WordEncoder, points: np.ndarray, parameters: RankingParameters = RANKING
) -> tuple[np.ndarray, np.ndarray]:
    """Count each feature in its few nearest words, by how near they are (Philbin et al. 2008).

    Returns the distinct words, and the weight in each. A feature's weights sum to 1.
    """
    codebook = encoder.quantiser.codebook
    halves = to_mirror_basis(points, codebook.permutation)
    words = codebook.nearest(
        halves, min(parameters.soft_assignments, codebook.pairs), parameters.vocabulary.query_probes
    )
    centroids = codebook.basis_centroids[words >> 1].astype(np.float32)
    centroids[..., halves.shape[1] // 2 :] *= 1 - 2 * (words[..., None] & 1)
    residuals = centroids - halves[:, None]
    squares = np.einsum("nwd,nwd->nw", residuals, residuals)
    lengths = np.einsum("nd,nd->n", halves, halves, dtype=float)[:, None]
    weights = np.exp((squares[:, :1] - squares) / (2 * parameters.soft_variance * lengths + 1))
    distinct, places = np.unique(words, return_inverse=True)
    return distinct, np.bincount(places.ravel(), (weights / weights.sum(axis=1, keepdims=True)).ravel(), len(distinct))


def soft_postings(encoder: WordEncoder, table: FeatureTable, parameters: RankingParameters) -> Arrays:
    """Build a segment's inverted file with soft assignment."""
    points = (encoder.space.points(table[row].descriptors) for row in range(len(table)))
    images = list(stream(lambda found: soft_histogram(encoder, found, parameters), points, worker_count(None)))
    words, weights = (np.concatenate(column) for column in zip(*images, strict=True))
    entries = 2 * np.arange(len(images)).repeat([len(image[0]) for image in images]) + (words & 1)
    order = np.argsort((words >> 1).astype(np.uint16), kind="stable")
    return {
        "offsets": starts_of(np.bincount(words >> 1, minlength=encoder.pairs)),
        "entries": entries[order].astype(np.uint32),
        "counts": weights[order].astype(np.float32),
    }


@kernel
def _squared_norms(
    idf: np.ndarray, offsets: np.ndarray, entries: np.ndarray, counts: np.ndarray, images: int
) -> np.ndarray:
    """Return the squared length of each image's tf-idf vector."""
    sums = np.zeros(images)
    for pair in range(len(idf)):
        for posting in posting_list(offsets, pair, len(entries)):
            if entries[posting] >> 1 < images:
                sums[entries[posting] >> 1] += (counts[posting] * idf[pair]) ** 2
    return sums


@kernel
def _scan(
    words: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each posting's term frequency, times its word's weight, to its image's slot in `sums`."""
    for at in range(len(words)):
        for posting in posting_list(offsets, words[at] >> 1, len(entries)):
            slot = entries[posting] ^ (words[at] & 1)
            if slot < len(sums):
                sums[slot] += weights[at] * counts[posting]
