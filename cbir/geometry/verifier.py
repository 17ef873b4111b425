"""Spatial verification of one query against many indexed images."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cbir.features import FeatureTable, Frame
from cbir.features.table import POSITION_STEPS, as_packed, packed_rows, positions_and_sizes, rounded, starts_of
from cbir.geometry.matching import (
    CHANNELS,
    INVERTED,
    OPPOSITE,
    REPEATED,
    WordLists,
    nearest_in_word,
    repeat_weights,
    repeats_within,
    tentative_matches,
)
from cbir.geometry.overlays import on_overlay
from cbir.geometry.two_view import (
    AFFINE,
    VERIFICATION,
    MatchedPair,
    VerificationParameters,
    convex_outline,
    fit_channel,
)
from cbir.kernels import frozen, kernel, true_indices
from cbir.parallel import on_demand
from cbir.ranking.forward_index import ForwardArrays, ForwardIndex, gather_signatures
from cbir.vocabulary import QueryView


class IndexedFeatures(NamedTuple):
    """What the index stores of an image for verification."""

    frame: Frame
    keypoints: np.ndarray
    words: np.ndarray
    signatures: Callable[..., np.ndarray]  # as `ForwardIndex.signatures`, without the row


class StoredFeatures:
    """The same for all the images of a segment, by row."""

    def __init__(self, table: FeatureTable, index: ForwardIndex) -> None:
        self.table, self.index = table, index
        self.keypoints, self.frames = frozen(table.arrays["keypoints"]), frozen(table.arrays["frames"])

    def __getitem__(self, row: int) -> IndexedFeatures:
        table, index = self.table, self.index
        return IndexedFeatures(table.frame(row), table.keypoints(row), index.words(row), partial(index.signatures, row))


class SpatialVerifier:
    """Matches one query to indexed images. The query's features on `overlays` are ignored."""

    def __init__(self, views: Sequence[QueryView], word_pairs: int, overlays: Sequence[np.ndarray] = ()) -> None:
        self._own, self._weights = views[0].features, repeat_weights(VERIFICATION.matching)
        self._keypoints = frozen(np.vstack([view.features.keypoints for view in views]))
        circles = positions_and_sizes(self._keypoints, self._own.frame)
        words = np.vstack([view.words.words for view in views])
        inverted = np.repeat([view.inverted for view in views], [len(view.features.keypoints) for view in views])
        order = np.argsort((words >> 1).astype(np.min_scalar_type(word_pairs - 1)), axis=None, kind="stable")
        if overlays:
            x, y = circles[:, :2].T.astype(np.float32, order="C")
            order = order[~on_overlay(x, y, np.hstack(overlays), VERIFICATION.overlays)[order // words.shape[1]]]
        (rows, assignments), listed = np.divmod(order, words.shape[1]), words.ravel()[order]
        self._lists = WordLists(
            starts_of(np.bincount(listed >> 1, minlength=word_pairs)),
            rows.astype(np.int32),
            (listed & OPPOSITE | INVERTED * inverted[rows]).astype(np.uint8),
            np.vstack([view.words.signatures for view in views]).reshape(-1, 2).take(order, axis=0),
        )
        self._repeats = repeats_within(self._lists, assignments == 0, circles, self._weights)
        self._channels = CHANNELS if inverted.any() else INVERTED

    def matched_pairs(self, stored: StoredFeatures, rows: np.ndarray, allowed: np.ndarray) -> Iterator[MatchedPair]:
        """Match these images and run RANSAC on them, in one kernel call. `allowed` has each one's two handednesses."""
        sizes = np.column_stack([np.tile(self._own.frame[:2], (len(rows), 1)), stored.frames[rows, :2]]).astype(float)
        query = self._lists, self._keypoints, self._repeats, self._weights, self._channels
        flat, ends, hypotheses = _match_all(
            *query, stored.index.arrays, stored.keypoints.view(np.uint8), rows, allowed, sizes, VERIFICATION
        )
        found, starts = hypotheses[..., 0] > 0, ends.tolist()
        listed, firsts = hypotheses[found].tolist(), starts_of(found.sum(axis=(1, 2))).tolist()
        for at, row in enumerate(rows.tolist()):
            spans = enumerate(pairwise(starts[at * CHANNELS : (at + 1) * CHANNELS + 1]))
            matches = {
                channel: flat[first:end].reshape(REPEATED + 1, -1) for channel, (first, end) in spans if end > first
            }
            keypoints = self._keypoints, stored.keypoints[stored.table.span(row)]
            yield MatchedPair(matches, listed[firsts[at] : firsts[at + 1]], sizes[at], keypoints)

    @property
    def repeats(self) -> np.ndarray:
        """For each of the query's features, how many are like it elsewhere in the query."""
        return self._repeats[:, 0]

    @on_demand
    def outline(self) -> np.ndarray:
        """The convex outline of the query's keypoints, in shares of its sides."""
        return convex_outline(self._keypoints[:, :2] / POSITION_STEPS)

    def is_identical(self, keypoints: np.ndarray, size: Iterable[float]) -> bool:
        """Say whether all keypoints agree to the last stored bit, which leaves no room for chance however few."""
        own = self._own.keypoints
        if not (0 < len(own) == len(keypoints) and self._own.frame[:2] == tuple(size)):
            return False
        return all(np.array_equal(own[:end], rounded(as_packed(keypoints[:end]))) for end in (1, None))


@kernel
def _match_all(
    query: WordLists,
    query_keypoints: np.ndarray,
    repeats: np.ndarray,
    weights: np.ndarray,
    channels: int,
    index: ForwardArrays,
    all_keypoints: np.ndarray,
    rows: np.ndarray,
    allowed: np.ndarray,
    sizes: np.ndarray,
    parameters: VerificationParameters,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the matches of each image and channel end to end, where each of those ends, and their hypotheses."""
    flat, ends = np.empty(len(rows) * 4096, np.float32), np.zeros(len(rows) * CHANNELS + 1, np.int64)
    hypotheses, used = np.zeros((len(rows), CHANNELS, parameters.ransac.transforms, AFFINE + 6)), 0
    for at, row in enumerate(rows):
        keypoints = all_keypoints[index.starts[row] : index.starts[row + 1]]
        words = index.words[index.starts[row] : index.starts[row + 1]][: len(keypoints)]
        shared = np.empty(len(words), np.bool_)
        for feature, word in enumerate(words):
            pair = np.minimum(np.int64(word) >> 1, len(query.offsets) - 2)
            shared[feature] = query.offsets[pair + 1] > query.offsets[pair]
        features = true_indices(shared)
        signatures, keypoints = gather_signatures(index, row, features), packed_rows(keypoints, features)
        nearest, in_hit = nearest_in_word(query, len(query_keypoints), words[features], signatures, weights)
        for channel in range(CHANNELS):
            opposite = channel & OPPOSITE
            if channel < channels and allowed[at, opposite]:
                matches = tentative_matches(
                    nearest[channel],
                    in_hit[channel],
                    repeats,
                    query_keypoints,
                    keypoints,
                    sizes[at],
                    opposite > 0,
                    weights,
                    parameters.matching,
                )
                fit_channel(matches, channel, sizes[at], parameters, hypotheses[at, channel])
                if used + matches.size > len(flat):
                    flat = _copied(flat[:used], np.empty(2 * (used + matches.size), np.float32), 0)
                _copied(matches.reshape(-1), flat, used)
                used += matches.size
            ends[at * CHANNELS + channel + 1] = used
    return flat, ends, hypotheses


@kernel
def _copied(values: np.ndarray, target: np.ndarray, start: int) -> np.ndarray:
    """Copy `values` into `target`. Assigning to a slice would take numba seconds to compile."""
    for at in range(len(values)):
        target[start + at] = values[at]
    return target
