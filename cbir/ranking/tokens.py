"""Retrieval by patch tokens, through an inverted file that each segment keeps beside its embeddings.

Each of a query's tokens takes its best match in an image, and counts by how far that exceeds its best match in a
typical image. A segment's cells are fitted to its own codes, so no model outlives a merge or goes stale.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cbir.features.table import locate, starts_of
from cbir.features.tokens import CODE_WORDS, QueryTokens
from cbir.kernels import frozen, kernel, popcount, prefetch
from cbir.ranking.protocols import EMBEDDINGS, Arrays, IndexView

_BITS = 64 * CODE_WORDS
_PREFETCH_AHEAD = 16  # postings


@dataclass(frozen=True)
class TokenSearchParameters:
    cells_per_root: float = 2.0  # a segment of n tokens has this many times the root of n cells
    training_tokens_per_cell: int = 24
    training_rounds: int = 4  # of k-majority clustering (Grana et al. 2013)
    probes: int = 2  # the cells that each of the query's tokens visits
    typical_images: int = 64  # the sample that shows how well each token matches by chance
    chance_similarity: float = 0.26  # what a smaller sample is filled up with,
    min_typical_images: int = 16  # to this many


TOKEN_SEARCH = TokenSearchParameters()


def token_arrays(images: Sequence[np.ndarray], searchable: bool) -> Arrays:
    """Return the arrays that hold these images' tokens, and their inverted file. An image without any has zeros."""
    if not (present := np.array([len(tokens) > 0 for tokens in images])).any():
        return {}
    blank = np.zeros_like(images[int(present.argmax())])
    tokens = np.array([own if len(own) else blank for own in images])
    numbers = np.flatnonzero(present.repeat(len(blank)))
    codes = tokens.reshape(-1, CODE_WORDS)[numbers]
    centres = _k_majority(codes, round(TOKEN_SEARCH.cells_per_root * math.sqrt(len(codes))) if searchable else 1)
    cells = _nearest(frozen(codes), frozen(centres), 1)[:, 0]
    return {
        "tokens": tokens,
        "has_tokens": present,
        "cell_centres": centres,
        "cell_starts": starts_of(np.bincount(cells, minlength=len(centres))),
        "cell_tokens": numbers[np.argsort(cells, kind="stable")].astype(np.uint32),
    }


def rows_with_tokens(part: Arrays) -> np.ndarray:
    """Say for each row of an embedder's part whether it has tokens."""
    return part["has_tokens"] if "has_tokens" in part else np.zeros(len(part["vectors"]), bool)


def _k_majority(codes: np.ndarray, count: int) -> np.ndarray:
    """Cluster codes as k-means does, but with each centre's bits set by its members' majority."""
    size = min(len(codes), count * TOKEN_SEARCH.training_tokens_per_cell)
    sample = codes[np.random.default_rng(0).choice(len(codes), size, replace=False)]
    centres, bits = sample[:count].copy(), np.unpackbits(sample.view(np.uint8), axis=1)
    for _ in range(TOKEN_SEARCH.training_rounds):
        cells = _nearest(frozen(sample), frozen(centres), 1)[:, 0]
        used, starts, sizes = np.unique(np.sort(cells), return_index=True, return_counts=True)
        ones = np.add.reduceat(bits[np.argsort(cells)], starts, dtype=np.int32)
        centres[used] = np.packbits(2 * ones > sizes[:, None], axis=1).view(np.uint64)
    return centres


class TokenIndex:
    """The tokens of all the images of an index."""

    def __init__(self, source: IndexView) -> None:
        self.parts, self._starts = source.parts(EMBEDDINGS), source.starts
        self.present = np.concatenate([*map(rows_with_tokens, self.parts)]) & np.concatenate(source.alive)
        # Chosen by content, so that scores do not depend on the order of indexing.
        hashes = np.concatenate([table.arrays["hashes"] for table in source.tables])[self.present]
        first_of_each = np.unique(hashes, return_index=True)[1][: TOKEN_SEARCH.typical_images]
        self.typical = self.tokens(np.flatnonzero(self.present)[first_of_each])

    def tokens(self, positions: np.ndarray) -> np.ndarray:
        """Return the (images, patches, words) codes of images that have tokens."""
        places = (locate(self._starts, position) for position in positions.tolist())
        return frozen(np.array([self.parts[segment]["tokens"][row] for segment, row in places]))


class TokenQuery:
    """A query's tokens in one handedness, with the index that they are matched against."""

    def __init__(self, own: QueryTokens, index: TokenIndex) -> None:
        self.index, self.codes, self.salience = index, frozen(own.codes), own.salience
        typical, limits = best_matches(self.codes, index.typical)[0], TOKEN_SEARCH
        self.chance = typical_level(typical, 0.5, limits.min_typical_images, limits.chance_similarity)  # of each token

    @property
    def focus(self) -> float:
        """How unevenly the salience is spread: near 0 for a scene, and about 0.3 for a subject on a background."""
        return float(np.sqrt(np.mean(self.salience**2)) - 1)

    def votes(self) -> np.ndarray:
        """Score each image by the matches in the cells that are probed, weighted half by salience."""
        weights = (1 + self.salience.astype(float)) / 2 / len(self.codes)
        votes = [np.zeros(len(part["vectors"])) for part in self.index.parts]
        for part, own in zip(self.index.parts, votes, strict=True):
            if "tokens" in part:
                cells = _nearest(self.codes, part["cell_centres"], min(TOKEN_SEARCH.probes, len(part["cell_centres"])))
                _vote(
                    self.codes,
                    self.chance,
                    weights,
                    cells,
                    part["cell_starts"],
                    part["cell_tokens"],
                    part["tokens"],
                    own,
                )
        return np.concatenate(votes)


def typical_level(similarities: np.ndarray, quantile: float, images: int, filler: float | np.ndarray) -> np.ndarray:
    """Return a quantile of each token's (images, tokens) similarities. `filler` makes up the number of `images`."""
    padding = np.broadcast_to(filler, (max(images - len(similarities), 0), similarities.shape[1]))
    ordered = np.sort(np.vstack([similarities, padding]), axis=0)
    return ordered[int(quantile * len(ordered))]


@kernel
def _distance(first: np.ndarray, row: int, second: np.ndarray, column: int) -> int:
    """Return the Hamming distance between a row of codes and a column of transposed codes, which vectorises."""
    distance = 0
    for word in range(CODE_WORDS):
        distance += popcount(first[row, word] ^ second[word, column])
    return distance


@kernel
def _nearest(codes: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` nearest centres of each code."""
    found, columns = np.empty((len(codes), count), np.int64), centres.T.copy()
    for row in range(len(codes)):
        last = -1
        for rank in range(count):
            least = _BITS + 1 << 32  # the distance, followed by the centre's number
            for column in range(len(centres)):
                key = _distance(codes, row, columns, column) << 32 | column
                least = min(least, key if key > last else _BITS + 1 << 32)
            found[row, rank], last = least & 0xFFFFFFFF, least
    return found


@kernel
def _vote(
    codes: np.ndarray,
    chance: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    postings: np.ndarray,
    tokens: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Add to each image's vote the squared excess over chance of each code's best match in its cells."""
    columns, best = tokens.reshape(-1, CODE_WORDS).T, np.zeros(len(votes))
    for row in range(len(codes)):
        for cell in cells[row]:
            for at in range(starts[cell], starts[cell + 1]):
                prefetch(tokens, 8 * CODE_WORDS * np.int64(postings[min(at + _PREFETCH_AHEAD, len(postings) - 1)]))
                excess = 1 - 2 * _distance(codes, row, columns, postings[at]) / _BITS - chance[row]
                image = postings[at] // np.uint32(tokens.shape[1])
                best[image] = max(best[image], excess)
        for image in range(len(votes)):
            votes[image] += weights[row] * best[image] ** 2
            best[image] = 0


@kernel
def similarities_of(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the similarity, from -1 to 1, of every pair of codes."""
    similarities, columns = np.empty((len(first), len(second))), second.T.copy()
    for row in range(len(first)):
        for column in range(len(second)):
            similarities[row, column] = 1 - 2 * _distance(first, row, columns, column) / _BITS
    return similarities


@kernel
def best_matches(codes: np.ndarray, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Match a query's codes with each image's.

    Returns two (images, codes) arrays: each code's best similarity, from -1 to 1, and the patch that it matches if
    that also matches it best, or else -1.
    """
    similarities, partners = np.empty((len(images), len(codes))), np.empty((len(images), len(codes)), np.int64)
    for image in range(len(images)):
        columns, reverse = images[image].T.copy(), np.full(images.shape[1], _BITS + 1 << 32)
        for row in range(len(codes)):
            least = _BITS + 1 << 32
            for column in range(len(reverse)):
                distance = _distance(codes, row, columns, column) << 32
                least, reverse[column] = min(least, distance | column), min(reverse[column], distance | row)
            similarities[image, row], partners[image, row] = 1 - 2 * (least >> 32) / _BITS, least & 0xFFFFFFFF
        for row in range(len(codes)):
            if reverse[partners[image, row]] & 0xFFFFFFFF != row:
                partners[image, row] = -1
    return similarities, partners
