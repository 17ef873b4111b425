"""Checking one query's geometry against many images."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cbir.features import Frame
from cbir.features.table import places_of, starts_of
from cbir.geometry.agreement import Agreement, Comparison, best_of, occurrences
from cbir.geometry.anchoring import sees_overlay
from cbir.geometry.matching import Partners, closest, repeats_within
from cbir.vocabulary import View

_BOTH_HANDS = (False, True)


class Candidate(NamedTuple):
    """What the index stores of an image for verification."""

    frame: Frame
    keypoints: np.ndarray
    words: np.ndarray
    signatures: Callable[[np.ndarray | None], np.ndarray]  # of all features, or right only for those in a mask


ShareThere = Callable[[Candidate, Agreement], float]


class _Listed:
    """Views of one polarity together, listed by word, without the features that see any of `marks`."""

    def __init__(self, views: Sequence[View], pairs: int, marks: Sequence[np.ndarray]) -> None:
        self.keypoints = np.vstack([view.features.keypoints for view in views])
        places = places_of(self.keypoints, views[0].features.frame)
        words = np.vstack([view.words.words for view in views])
        signatures = np.vstack([view.words.signatures for view in views]).reshape(-1, 2)
        order = np.argsort(words, axis=None, kind="stable")
        if marks:
            x, y = places[:, :2].T.astype(np.float32, order="C")
            order = order[~sees_overlay(x, y, np.hstack(marks))[order // words.shape[1]]]
        rows, assignments = np.divmod(order, words.shape[1])
        self.sizes = np.bincount(words.ravel()[order] >> 1, minlength=pairs)
        self._lists = starts_of(self.sizes), rows, words.ravel()[order], signatures.take(order, axis=0)
        self.repeats = repeats_within(*self._lists, assignments, places)

    def partners(self, words: np.ndarray, signatures: np.ndarray, hands: Sequence[bool]) -> dict[bool, Partners]:
        nearest, in_hit = closest(*self._lists, len(self.keypoints), words, signatures)
        return {hand: Partners(nearest[int(hand)], in_hit[int(hand)], self.repeats) for hand in hands}


class Verifier:
    """The first view is the query as it would be indexed. `share_there` and `boxed` are as for a `Comparison`.

    `marks` are those that another verifier of this query has found.
    """

    def __init__(
        self,
        views: Sequence[View],
        pairs: int,
        share_there: ShareThere | None = None,
        boxed: bool = False,
        marks: Sequence[np.ndarray] = (),
    ) -> None:
        self._own, self._share_there, self._boxed = views[0].features, share_there, boxed
        self._listed = {
            inverted: _Listed([view for view in views if view.inverted == inverted], pairs, marks)
            for inverted in dict.fromkeys(view.inverted for view in views)
        }
        self._has_word = np.repeat(sum(listed.sizes for listed in self._listed.values()) > 0, 2)
        self.marks: list[np.ndarray] = []  # for each image that shared an overlay, where that is in the query

    def check(self, candidate: Candidate, hands: Sequence[bool] = _BOTH_HANDS) -> Agreement | None:
        """The best agreement in the handednesses allowed, if there is any."""
        found = best_of(comparisons := self._comparisons(candidate, hands))
        if overlays := comparisons[0].overlays:
            self.marks.append(np.hstack([overlay.in_query for overlay in overlays]))
        if not (found and found.verified) and False in hands and self._is_identical(candidate):
            return Agreement.identical()
        return found

    def occurrences(self, candidate: Candidate, hands: Sequence[bool], first: Agreement) -> list[Agreement]:
        return occurrences(self._comparisons(candidate, hands), first)

    @property
    def repeats(self) -> np.ndarray:
        """For each of the query's features, how many are like it elsewhere in the query."""
        return self._listed[False].repeats[:, 0]

    def _is_identical(self, candidate: Candidate) -> bool:
        """Keypoints that agree to the last bit leave no room for chance, however few they are."""
        own = self._own
        return (
            len(own.keypoints) > 0
            and own.frame[:2] == candidate.frame[:2]
            and np.array_equal(own.keypoints, candidate.keypoints)
        )

    def _comparisons(self, candidate: Candidate, hands: Sequence[bool]) -> list[Comparison]:
        signatures = candidate.signatures(self._has_word.take(candidate.words, mode="clip"))
        return [
            Comparison(
                listed.partners(candidate.words, signatures, hands),
                (self._own.frame, candidate.frame),
                (listed.keypoints, candidate.keypoints),
                self._share_there and partial(self._share_there, candidate),
                inverted,
                self._boxed,
            )
            for inverted, listed in self._listed.items()
        ]
