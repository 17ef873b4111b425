"""Spatial verification of one query against many indexed images."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cbir.features import Frame
from cbir.features.table import positions_and_sizes, starts_of
from cbir.geometry.matching import NearestFeatures, nearest_in_word, repeat_weights, repeats_within
from cbir.geometry.overlays import on_overlay
from cbir.geometry.two_view import IsOverlay, MatchedPair, TwoViewGeometry, VerificationParameters
from cbir.vocabulary import QueryView


class IndexedFeatures(NamedTuple):
    """What the index stores of an image for verification."""

    frame: Frame
    keypoints: np.ndarray
    words: np.ndarray
    signatures: Callable[[np.ndarray | None], np.ndarray]  # given a mask, only the rows in it are filled


Coverage = Callable[[IndexedFeatures, TwoViewGeometry], float]


class _FeaturesByWord:
    """The features of some views of a query, sorted by visual word, without those that lie on `overlays`."""

    def __init__(
        self,
        views: Sequence[QueryView],
        word_pairs: int,
        overlays: Sequence[np.ndarray],
        parameters: VerificationParameters,
    ) -> None:
        self.keypoints = np.vstack([view.features.keypoints for view in views])
        circles = positions_and_sizes(self.keypoints, views[0].features.frame)
        words = np.vstack([view.words.words for view in views])
        signatures = np.vstack([view.words.signatures for view in views]).reshape(-1, 2)
        order = np.argsort(words, axis=None, kind="stable")
        if overlays:
            x, y = circles[:, :2].T.astype(np.float32, order="C")
            order = order[~on_overlay(x, y, np.hstack(overlays), parameters.overlays)[order // words.shape[1]]]
        rows, assignments = np.divmod(order, words.shape[1])
        self.counts = np.bincount(words.ravel()[order] >> 1, minlength=word_pairs)
        self._lists = starts_of(self.counts), rows, words.ravel()[order], signatures.take(order, axis=0)
        self._weights = repeat_weights(parameters.matching)
        self.repeats = repeats_within(*self._lists, assignments, circles, self._weights)

    def nearest(self, words: np.ndarray, signatures: np.ndarray, hands: Sequence[bool]) -> dict[bool, NearestFeatures]:
        nearest, in_hit = nearest_in_word(*self._lists, len(self.keypoints), words, signatures, self._weights)
        return {hand: NearestFeatures(nearest[int(hand)], in_hit[int(hand)], self.repeats) for hand in hands}


class SpatialVerifier:
    """Matches one query to indexed images. Its first view is the query as it would be indexed.

    `coverage` is as for a `MatchedPair`. The query's features on `overlays` are ignored.
    """

    def __init__(
        self,
        views: Sequence[QueryView],
        word_pairs: int,
        parameters: VerificationParameters,
        coverage: Coverage | None = None,
        overlays: Sequence[np.ndarray] = (),
    ) -> None:
        self._own, self._parameters, self._coverage = views[0].features, parameters, coverage
        self._by_word = {
            inverted: _FeaturesByWord([v for v in views if v.inverted == inverted], word_pairs, overlays, parameters)
            for inverted in dict.fromkeys(view.inverted for view in views)
        }
        self._has_word = np.repeat(sum(features.counts for features in self._by_word.values()) > 0, 2)

    def matched_pairs(
        self, image: IndexedFeatures, hands: Sequence[bool], is_overlay: IsOverlay | None
    ) -> list[MatchedPair]:
        """Find the tentative matches with an image. `hands` lists the values of `opposite` that are allowed."""
        signatures = image.signatures(self._has_word.take(image.words, mode="clip"))
        return [
            MatchedPair(
                features.nearest(image.words, signatures, hands),
                (self._own.frame, image.frame),
                (features.keypoints, image.keypoints),
                self._parameters,
                self._coverage and partial(self._coverage, image),
                inverted,
                is_overlay,
            )
            for inverted, features in self._by_word.items()
        ]

    @property
    def repeats(self) -> np.ndarray:
        """For each of the query's features, how many are like it elsewhere in the query."""
        return self._by_word[False].repeats[:, 0]

    def is_identical(self, image: IndexedFeatures) -> bool:
        """Say whether all keypoints agree to the last bit, which leaves no room for chance however few they are."""
        own = self._own
        same_size = own.frame[:2] == image.frame[:2]
        return len(own.keypoints) > 0 and same_size and np.array_equal(own.keypoints, image.keypoints)
