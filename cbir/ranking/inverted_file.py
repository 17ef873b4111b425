"""The `words` part: each feature's word and signature, and the inverted file.

Posting lists are kept per word pair. An entry is `2 * row + (word & 1)`, so one pass scores both handednesses.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from cbir.declarations import Declaration, Reads
from cbir.features import Descriptor, Features, FeatureTable
from cbir.features.table import starts_of
from cbir.kernels import frozen, kernel
from cbir.parallel import stream
from cbir.ranking.feature_words import FeatureWords
from cbir.ranking.lists import live_list_lengths
from cbir.ranking.protocols import Arrays, Collection
from cbir.vocabulary import Codebook, Signer, Words, train_codebook
from cbir.vocabulary.resemblance import Resemblance
from cbir.vocabulary.signatures import random_rotation
from cbir.vocabulary.space import Space

_DESCRIPTORS_PER_PAIR = 100
_SAMPLES_PER_PAIR = 32
_FEWEST_PAIRS, _MOST_PAIRS = 16, 65536
DESCRIPTORS_FOR_MOST_PAIRS = _DESCRIPTORS_PER_PAIR * _MOST_PAIRS
_QUERY_ASSIGNMENTS = 5
_BLOCK = 256  # images


class WordEncoder:
    declared = Declaration(Reads.DESCRIPTORS, at_update=True, outgrown=True)

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self.space = Space(descriptor)
        self.signer = Signer(Codebook(model, self.space.permutation), model["rotation"])
        self._model = model
        self.pairs = self.signer.codebook.pairs
        self.is_full = bool(model.get("full", False))  # by the size that was asked for, as some words end up empty

    @cached_property
    def resemblance(self) -> Resemblance:
        return Resemblance(self._model, self.space)

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        # Residuals only say something when a word holds many features, so the vocabulary grows with the collection.
        pairs = int(np.clip(collection.lengths().sum() // _DESCRIPTORS_PER_PAIR, _FEWEST_PAIRS, _MOST_PAIRS))
        space, exact = Space(collection.descriptor), collection.options.kmeans == "exact"
        sample = collection.sample(pairs * _SAMPLES_PER_PAIR)
        codebook = train_codebook(sample, pairs, space.permutation, workers, exact, space.least_spread)
        return {
            **codebook,
            "rotation": random_rotation(space.dimension),
            "full": np.array([pairs == _MOST_PAIRS], np.uint8),
        }

    def likeness(self, *groups: Iterable[tuple[Arrays, int]]) -> float:
        """The cosine between the word histograms of two groups of images, each given as (part, row).

        An image's products with itself are left out, so that two small samples of one kind still give about 1.
        """
        histograms, squares = np.zeros((2, self.pairs)), np.zeros(2)
        for at, images in enumerate(groups):
            for part, row in images:
                words = part["feature_words"][part["feature_counts"][:row].sum() :][: part["feature_counts"][row]]
                pairs, counts = np.unique(words >> 1, return_counts=True)
                histograms[at, pairs] += counts
                squares[at] += counts @ counts
        norms = np.sqrt(np.maximum((histograms**2).sum(axis=1) - squares, 1))
        return float(histograms[0] @ histograms[1] / norms.prod())

    def query_points(self, features: Features) -> np.ndarray:
        """A row for each feature or, where mirroring takes a second description, two."""
        if self.space.closed:
            return self.space.points(features.descriptors)
        own, mirrored = self.space.both_ways(features)
        return np.hstack([own, mirrored[:, self.space.permutation]]).reshape(-1, self.space.dimension)

    def quantise_query(self, features: Features) -> Words:
        words, signatures, bag, _ = self.signer.quantise(self.query_points(features), _QUERY_ASSIGNMENTS)
        ways = 2 - self.space.closed
        shape = len(features.keypoints), ways * words.shape[1]
        return Words(words.reshape(shape), signatures.reshape(*shape, 2), bag, ways)

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        blocks = []
        for first in range(0, len(table), _BLOCK):
            descriptors = (
                self.space.points(table[row].descriptors) for row in range(first, min(first + _BLOCK, len(table)))
            )
            blocks.append(self._invert(list(stream(self.signer.quantise, descriptors, workers))))
        if len(blocks) == 1:
            return blocks[0]
        return self.merge(blocks, [np.ones(len(block["lengths"]), bool) for block in blocks])

    def _invert(self, images: Sequence[Words]) -> Arrays:
        lengths = np.array([len(image.bag.words) for image in images], np.int64)
        words, signatures, counts = (np.concatenate(column) for column in zip(*(i.bag for i in images), strict=True))
        order = np.argsort((words >> 1).astype(np.min_scalar_type(self.pairs - 1)), kind="stable")
        entries = 2 * np.repeat(np.arange(len(images)), lengths) + (words & 1)
        alone = [image.alone() for image in images]
        own = [image.signatures[:, 0].compress(~mask, axis=0) for image, mask in zip(images, alone, strict=True)]
        return {
            "feature_counts": np.array([len(image.words) for image in images], np.int64),
            "feature_words": np.concatenate([image.words[:, 0] for image in images]).astype(_holding(2 * self.pairs)),
            "in_postings": np.packbits(np.concatenate(alone)),
            "own_counts": np.array(list(map(len, own)), np.int64),
            "feature_signatures": np.concatenate(own),
            "lengths": lengths,
            "offsets": starts_of(np.bincount(words >> 1, minlength=self.pairs)),
            "entries": entries.astype(_holding(2 * len(images)))[order],
            "signatures": signatures.take(order, axis=0),
            "counts": np.minimum(counts, 255).astype(np.uint8)[order],
        }

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        rows = list(zip(parts, keep, strict=True))
        pieces = [_of_kept_images(part, kept) for part, kept in rows]
        merged = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        merged["in_postings"] = np.packbits(merged["in_postings"])
        merged["offsets"] = offsets = starts_of(live_list_lengths(parts, keep, self.pairs))
        merged["entries"] = np.empty(offsets[-1], _holding(2 * len(merged["lengths"])))
        merged["signatures"] = np.empty((offsets[-1], 2), np.uint64)
        merged["counts"] = np.empty(offsets[-1], np.uint8)
        cursors, first_row = offsets[:-1].copy(), 0
        postings = ("entries", "signatures", "counts")
        for part, kept in rows:
            new_rows = np.where(kept, first_row + np.cumsum(kept) - 1, -1)
            source = (frozen(part[name]) for name in ("offsets", *postings))
            _copy_postings(new_rows, cursors, *source, *(merged[name] for name in postings))
            first_row += int(kept.sum())
        return merged


def _holding(values: int) -> type[np.unsignedinteger]:
    return np.uint16 if values <= 2**16 else np.uint32


def _of_kept_images(part: Arrays, kept: np.ndarray) -> dict[str, np.ndarray]:
    """The arrays that go image by image, with `in_postings` unpacked."""
    features = FeatureWords(part)
    runs: dict[str, tuple[np.ndarray, np.ndarray | int]] = {
        "feature_counts": (part["feature_counts"], 1),
        "feature_words": (part["feature_words"], part["feature_counts"]),
        "in_postings": (features.in_postings(0, features.starts[-1]), part["feature_counts"]),
        "own_counts": (features.own_counts, 1),
        "feature_signatures": (part["feature_signatures"], features.own_counts),
        "lengths": (part["lengths"], 1),
    }
    return {
        name: array if kept.all() else array.compress(np.repeat(kept, sizes), axis=0)
        for name, (array, sizes) in runs.items()
    }


@kernel
def _copy_postings(
    new_rows: np.ndarray,
    cursors: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
    signatures: np.ndarray,
    counts: np.ndarray,
    new_entries: np.ndarray,
    new_signatures: np.ndarray,
    new_counts: np.ndarray,
) -> None:
    for pair in range(len(cursors)):
        for posting in range(offsets[pair], offsets[pair + 1]):
            row = new_rows[entries[posting] >> 1]
            if row >= 0:
                at = cursors[pair]
                new_entries[at] = 2 * row + (entries[posting] & 1)
                new_signatures[at, 0], new_signatures[at, 1] = signatures[posting, 0], signatures[posting, 1]
                new_counts[at] = counts[posting]
                cursors[pair] += 1
