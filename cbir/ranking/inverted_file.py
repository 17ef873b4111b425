"""The inverted file (Sivic and Zisserman 2003): for each visual word, the images that hold it.

It is stored in the `words` part, beside the forward index. There is one posting list for each pair of words, found
through `offsets`. A posting has a value in two arrays: `entries` is `2 * row + (word & 1)`, so that one pass scores
both handednesses, and `signatures` is the aggregated signature.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from cbir.declarations import Declaration, Reads
from cbir.features import Descriptor, Features, FeatureTable
from cbir.features.table import starts_of
from cbir.kernels import frozen, kernel
from cbir.parallel import stream
from cbir.ranking.forward_index import ForwardIndex
from cbir.ranking.parameters import RANKING
from cbir.ranking.protocols import Arrays, Collection
from cbir.vocabulary import Codebook, QuantisedFeatures, Quantiser, train_codebook
from cbir.vocabulary.descriptor_space import DescriptorSpace
from cbir.vocabulary.quantiser import random_rotation
from cbir.vocabulary.whitened_cosine import WhitenedCosine

DESCRIPTORS_FOR_MAX_PAIRS = RANKING.vocabulary.descriptors_per_pair * RANKING.vocabulary.max_pairs
_BLOCK = 256  # images that are inverted at a time


class WordEncoder:
    """Trains the visual vocabulary, and builds and merges inverted files with it."""

    declared = Declaration(Reads.DESCRIPTORS, at_update=True, outgrown=True)
    parameters = RANKING.vocabulary

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self.space = DescriptorSpace(descriptor)
        self.quantiser = Quantiser(Codebook(model, self.space.permutation), model["rotation"], self.parameters)
        self._model = model
        self.pairs = self.quantiser.codebook.pairs
        self.is_full = bool(model.get("full", False))  # by the size that was asked for, as some words end up empty

    @cached_property
    def resemblance(self) -> WhitenedCosine:
        return WhitenedCosine(self._model, self.space)

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        parameters = cls.parameters
        wanted = collection.lengths().sum() // parameters.descriptors_per_pair
        pairs = int(np.clip(wanted, parameters.min_pairs, parameters.max_pairs))
        space, exact = DescriptorSpace(collection.descriptor), collection.options.kmeans == "exact"
        sample = collection.sample(pairs * parameters.samples_per_pair)
        codebook = train_codebook(sample, pairs, space.permutation, workers, exact, space.for_training(parameters))
        return {
            **codebook,
            "rotation": random_rotation(space.dimension),
            "full": np.array([pairs == parameters.max_pairs], np.uint8),
        }

    def likeness(self, *groups: Iterable[tuple[Arrays, int]]) -> float:
        """Return the cosine between the word histograms of two groups of images, each given as (part, row).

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
        """Return a point for each of a query's features or, where mirroring takes a second description, two."""
        if self.space.closed:
            return self.space.points(features.descriptors)
        own, mirrored = self.space.with_mirror(features)
        return np.hstack([own, mirrored[:, self.space.permutation]]).reshape(-1, self.space.dimension)

    def quantise_query(self, features: Features, known: np.ndarray | None = None) -> QuantisedFeatures:
        """Quantise a query's features with multiple assignment. `known` has the words of the first ones."""
        points, assignments = self.query_points(features), self.parameters.query_assignments
        words, signatures, bag, _ = self.quantiser.quantise(points, assignments, known)
        descriptions = 2 - self.space.closed
        shape = len(features.keypoints), descriptions * words.shape[1]
        return QuantisedFeatures(words.reshape(shape), signatures.reshape(*shape, 2), bag, descriptions)

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        blocks = []
        for first in range(0, len(table), _BLOCK):
            descriptors = (
                self.space.points(table[row].descriptors) for row in range(first, min(first + _BLOCK, len(table)))
            )
            blocks.append(self._invert(list(stream(self.quantiser.quantise, descriptors, workers))))
        if len(blocks) == 1:
            return blocks[0]
        return self.merge(blocks, [np.ones(len(block["lengths"]), bool) for block in blocks])

    def _invert(self, images: Sequence[QuantisedFeatures]) -> Arrays:
        """Build the inverted file and the forward index of some quantised images."""
        lengths = np.array([len(image.bag.words) for image in images], np.int64)
        words = np.concatenate([image.bag.words for image in images])
        signatures = np.concatenate([image.bag.signatures for image in images])
        order = np.argsort((words >> 1).astype(np.min_scalar_type(self.pairs - 1)), kind="stable")
        entries = 2 * np.repeat(np.arange(len(images)), lengths) + (words & 1)
        singletons = [image.singletons() for image in images]
        own = [image.signatures[:, 0].compress(~mask, axis=0) for image, mask in zip(images, singletons, strict=True)]
        return {
            "feature_counts": np.array([len(image.words) for image in images], np.int64),
            "feature_words": np.concatenate([image.words[:, 0] for image in images]).astype(_dtype_for(2 * self.pairs)),
            "in_postings": np.packbits(np.concatenate(singletons)),
            "own_counts": np.array(list(map(len, own)), np.int64),
            "feature_signatures": np.concatenate(own),
            "lengths": lengths,
            "offsets": starts_of(np.bincount(words >> 1, minlength=self.pairs)),
            "entries": entries.astype(_dtype_for(2 * len(images)))[order],
            "signatures": signatures.take(order, axis=0),
        }

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        rows = list(zip(parts, keep, strict=True))
        pieces = [_of_kept_images(part, kept) for part, kept in rows]
        merged = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        merged["in_postings"] = np.packbits(merged["in_postings"])
        merged["offsets"] = offsets = starts_of(document_frequencies(parts, keep, self.pairs))
        merged["entries"] = np.empty(offsets[-1], _dtype_for(2 * len(merged["lengths"])))
        merged["signatures"] = np.empty((offsets[-1], 2), np.uint64)
        cursors, first_row = offsets[:-1].copy(), 0
        postings = ("entries", "signatures")
        for part, kept in rows:
            new_rows = np.where(kept, first_row + np.cumsum(kept) - 1, -1)
            source = (frozen(part[name]) for name in ("offsets", *postings))
            _copy_postings(new_rows, cursors, *source, *(merged[name] for name in postings))
            first_row += int(kept.sum())
        return merged


def _dtype_for(values: int) -> type[np.unsignedinteger]:
    return np.uint16 if values <= 2**16 else np.uint32


def _of_kept_images(part: Arrays, kept: np.ndarray) -> dict[str, np.ndarray]:
    """Return the forward index of the kept images, with `in_postings` unpacked."""
    features = ForwardIndex(part)
    ragged: dict[str, tuple[np.ndarray, np.ndarray | int]] = {
        "feature_counts": (part["feature_counts"], 1),
        "feature_words": (part["feature_words"], part["feature_counts"]),
        "in_postings": (features.in_postings(0, features.starts[-1]), part["feature_counts"]),
        "own_counts": (part["own_counts"], 1),
        "feature_signatures": (part["feature_signatures"], part["own_counts"]),
        "lengths": (part["lengths"], 1),
    }
    return {
        name: array if kept.all() else array.compress(np.repeat(kept, sizes), axis=0)
        for name, (array, sizes) in ragged.items()
    }


@kernel
def _copy_postings(
    new_rows: np.ndarray,
    cursors: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
    signatures: np.ndarray,
    new_entries: np.ndarray,
    new_signatures: np.ndarray,
) -> None:
    """Append the postings of kept images to each pair's new list, at its cursor and with their new rows."""
    for pair in range(len(cursors)):
        for posting in range(offsets[pair], offsets[pair + 1]):
            row = new_rows[entries[posting] >> 1]
            if row >= 0:
                at = cursors[pair]
                new_entries[at] = 2 * row + (entries[posting] & 1)
                new_signatures[at, 0], new_signatures[at, 1] = signatures[posting, 0], signatures[posting, 1]
                cursors[pair] += 1


@kernel
def posting_list(offsets: np.ndarray, pair: int, postings: int) -> range:
    """Return the range of a pair's postings. Its stored bounds are checked, as a damaged file must not crash."""
    return range(np.uint64(max(offsets[pair], 0)), np.uint64(max(min(offsets[pair + 1], postings), 0)))


def posting_keys(part: Arrays) -> np.ndarray:
    """Return, for each feature, its pair of words above its entry's 32 bits. These sort as the postings do."""
    words, rows = part["feature_words"].astype(np.int64), np.arange(len(part["feature_counts"]))
    return (words >> 1) << 32 | 2 * rows.repeat(part["feature_counts"]) | words & 1


def term_frequencies(part: Arrays) -> np.ndarray:
    """Count the features of each posting. The default method has no use for that, so the part does not hold it."""
    counts = np.unique(posting_keys(part), return_counts=True)[1]
    return np.resize(counts.clip(max=255).astype(np.uint8), len(part["entries"]))  # even if the file is damaged


def document_frequencies(parts: Sequence[Arrays], alive: Sequence[np.ndarray], pairs: int) -> np.ndarray:
    """Count the postings of live images in each pair's list. Only the removed images are read."""
    lengths = np.zeros(pairs, np.int64)
    for part, live in zip(parts, alive, strict=True):
        lengths += np.diff(part["offsets"])
        if not live.all():
            _subtract_images(
                np.flatnonzero(~live), starts_of(part["feature_counts"]), frozen(part["feature_words"]), lengths
            )
    return lengths


@kernel
def _subtract_images(rows: np.ndarray, starts: np.ndarray, words: np.ndarray, lengths: np.ndarray) -> None:
    """Take the postings of these images off the list lengths."""
    last_seen_in = np.full(2 * len(lengths), -1)
    for row in rows:
        for word in words[starts[row] : starts[row + 1]]:
            if word < len(last_seen_in) and last_seen_in[word] != row:
                last_seen_in[word] = row
                lengths[word >> 1] -= 1
