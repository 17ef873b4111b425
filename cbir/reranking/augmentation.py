"""Database-side feature augmentation (Turcot and Lowe 2009; Arandjelović and Zisserman 2012).

An image is given the features of its verified neighbours, as far as they fall inside it. Scores are linear in an
image's features, so its neighbours' scores are added in that share, and no posting is stored twice.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np

from cbir.ranking import Query, Scorer, Support


class Augmented:
    """Image `takers[i]` is given `shares[i]` of `givers[i]`, mirrored if `opposite[i]`."""

    def __init__(
        self, scorer: Scorer, takers: np.ndarray, givers: np.ndarray, opposite: np.ndarray, shares: np.ndarray
    ) -> None:
        self._scorer, self._takers, self._givers, self._opposite, self._shares = (
            scorer,
            takers,
            givers,
            opposite,
            shares,
        )

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        wider = copy(query)  # an image that is left out still gives to one that is not
        wider.allowed = query.allowed.copy()
        wider.allowed[self._givers[query.allowed[self._takers].any(axis=1)]] = True
        scores = self._scorer.score(wider, support)
        given = (self._shares * scores[self._givers, self._opposite ^ hand] for hand in (0, 1))
        added = np.stack([np.bincount(self._takers, gains, len(scores)) for gains in given], axis=1)
        return (scores + added) / (1 + np.bincount(self._takers, self._shares, len(scores)))[:, None] ** 0.75
