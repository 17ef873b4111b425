"""The inverted file's statistics over a whole snapshot."""

from collections.abc import Sequence

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import frozen, kernel
from cbir.ranking.protocols import Arrays

LP_POWER = 3.5


def live_list_lengths(parts: Sequence[Arrays], alive: Sequence[np.ndarray], pairs: int) -> np.ndarray:
    """The postings of live images in each pair's list. Only removed images are read."""
    lengths = np.zeros(pairs, np.int64)
    for part, live in zip(parts, alive, strict=True):
        lengths += np.diff(part["offsets"])
        if not live.all():
            _discount(np.flatnonzero(~live), starts_of(part["feature_counts"]), frozen(part["feature_words"]), lengths)
    return lengths


def inverse_document_frequency(lengths: np.ndarray, images: int) -> np.ndarray:
    """ln(images / images with the word), over the collection and its mirror; smoothed so that it is never 0."""
    return np.log((2 * images + 1) / np.clip(lengths, 1, max(2 * images, 1)))


def lp_norm_idf(parts: Sequence[Arrays], alive: Sequence[np.ndarray], lengths: np.ndarray) -> np.ndarray:
    """ln(1 + N / sum of w * tf**p), where w is an image's relative length over ln(1 + mean tf) (Zheng et al. 2013)."""
    sizes = np.concatenate([part["feature_counts"][live] for part, live in zip(parts, alive, strict=True)])
    pooled, features, powers = np.zeros(len(lengths)), np.zeros(len(lengths)), np.arange(256) ** LP_POWER
    for part, live in zip(parts, alive, strict=True):
        relative = part["feature_counts"] * live / max(sizes.mean(), 1)
        _pool(part["offsets"], part["entries"], part["counts"], relative, powers, pooled, features)
    return np.log1p(2 * len(sizes) * np.log1p(np.maximum(features / np.maximum(lengths, 1), 1)) / np.maximum(pooled, 1))


@kernel
def _pool(
    offsets: np.ndarray,
    entries: np.ndarray,
    counts: np.ndarray,
    relative: np.ndarray,
    powers: np.ndarray,
    pooled: np.ndarray,
    features: np.ndarray,
) -> None:
    for pair in range(len(pooled)):
        for posting in list_of(offsets, pair, len(entries)):
            if entries[posting] >> 1 < len(relative) and relative[entries[posting] >> 1]:
                pooled[pair] += relative[entries[posting] >> 1] * powers[counts[posting]]
                features[pair] += counts[posting]


@kernel
def list_of(offsets: np.ndarray, pair: int, postings: int) -> range:
    """The postings of a pair. Like every stored number, its bounds are checked: a damaged file must not crash."""
    return range(np.uint64(max(offsets[pair], 0)), np.uint64(max(min(offsets[pair + 1], postings), 0)))


@kernel
def _discount(rows: np.ndarray, starts: np.ndarray, words: np.ndarray, lengths: np.ndarray) -> None:
    last_seen_in = np.full(2 * len(lengths), -1)
    for row in rows:
        for word in words[starts[row] : starts[row + 1]]:
            if word < len(last_seen_in) and last_seen_in[word] != row:
                last_seen_in[word] = row
                lengths[word >> 1] -= 1
