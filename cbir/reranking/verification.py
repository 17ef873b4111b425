"""Checking a query's geometry down a ranking."""

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from cbir.geometry import Agreement, Candidate, Verifier
from cbir.geometry.verifier import ShareThere
from cbir.ranking import Query

_STRIDE = 64
_RECURRING, _MOST_MARKS = 3, 24  # images
_evidence = attrgetter("evidence")


def best_positions(scores: np.ndarray, k: int | None) -> np.ndarray:
    """Of the best `k` positive scores and any that tie with the last, ascending."""

    def kth_best(values: np.ndarray) -> float:
        return max(np.partition(values, -k)[-k] if k and k < len(values) else 0, np.finfo(float).tiny)

    # A sample's k-th best is no higher than that of all, so one comparison leaves few to partition.
    likely = np.flatnonzero(scores >= kth_best(scores[::_STRIDE]))
    return likely[scores[likely] >= kth_best(scores[likely])]


class Verification:
    """Checks each image once, in the handednesses that the query allows, and always against the original query."""

    def __init__(
        self, query: Query, pairs: int, candidate: Callable[[int], Candidate], share_there: ShareThere | None = None
    ) -> None:
        self._query, self._pairs, self.candidate, self.share_there = query, pairs, candidate, share_there
        self.agreements: dict[int, Agreement] = {}  # by position, in the order of checking
        self._descended = False
        self._marks: list[np.ndarray] = []
        self.start_again()

    def start_again(self) -> None:
        """As the query has gained features. Each image keeps the better of its agreements."""
        self.verifier = Verifier(self._query.views, self._pairs, self.share_there, self._query.boxed, self._marks)
        self._checked: set[int] = set()

    def check(self, position: int) -> Agreement | None:
        if position not in self._checked:
            self._checked.add(position)
            if agreement := self.verifier.check(self.candidate(position), self._hands(position)):
                self.agreements[position] = max(self.agreements.get(position, agreement), agreement, key=_evidence)
        return self.agreements.get(position)

    def occurrences(self, position: int) -> list[Agreement]:
        """In a verified image, the best first."""
        return self.verifier.occurrences(self.candidate(position), self._hands(position), self.agreements[position])

    def _hands(self, position: int) -> list[bool]:
        return [opposite for opposite in (False, True) if self._query.allowed[position, int(opposite)]]

    def descend(self, scores: np.ndarray, depth: int, patience: int, always: int = 0) -> None:
        """Check the best `depth`. Past the first `always`, stop when `patience` in a row are not verified."""
        first = not self._descended
        self._descend(scores, depth, patience, always)
        if first and self._has_overlay():
            self._marks = self.verifier.marks[:_MOST_MARKS]
            self.agreements.clear()
            self.start_again()
            self._descend(scores, depth, patience, always)

    def _has_overlay(self) -> bool:
        """What the query shares with several images as an overlay is one, even where it matches in some other way.

        A logo's file is nothing but the mark, which some hits may have in their middle. Most do not.
        """
        verified = sum(agreement.verified for agreement in self.agreements.values()) if self.share_there else 0
        return len(self.verifier.marks) >= max(_RECURRING, 2 * verified)

    def _descend(self, scores: np.ndarray, depth: int, patience: int, always: int) -> None:
        self._descended = True
        top, failures = best_positions(scores, depth), 0
        for rank, position in enumerate(top[np.argsort(-scores[top], kind="stable")[:depth]].tolist()):
            if failures >= patience and rank >= always:
                return
            agreement = self.check(position)
            failures = 0 if agreement and agreement.verified else failures + 1
