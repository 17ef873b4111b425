"""Database-side feature augmentation (Turcot and Lowe 2009; Arandjelović and Zisserman 2012).

An image is given the features of its verified neighbours, as far as they fall inside it. Scores are linear in an
image's features, so its neighbours' scores are added in that share, and no posting is stored twice.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from cbir.features import Features
from cbir.features.table import positions
from cbir.geometry import IndexedFeatures, TwoViewGeometry
from cbir.ranking import Query, Scorer, Support
from cbir.reranking.query_expansion import back_project


@dataclass(frozen=True)
class AugmentationParameters:
    neighbours: int = 24  # the most images that are verified against each one
    patience: int = 8  # verification stops after this many failures in a row
    length_power: float = 0.75  # a score is divided by the augmented image's relative size to this power


AUGMENTATION = AugmentationParameters()


def shares_in_common(own: Features, other: IndexedFeatures, geometry: TwoViewGeometry) -> tuple[float, float]:
    """Return the share of the other image's features that fall inside this one, and the reverse."""
    mapped = positions(own.keypoints, own.frame) @ geometry.affine[:, :2].T + geometry.affine[:, 2]
    given = ((mapped >= 0) & (mapped <= other.frame[:2])).all(axis=1).mean()
    return len(back_project(0, other, geometry).words) / len(other.words), float(given)


@dataclass(frozen=True)
class Augmented:
    """Image `takers[i]` is given `shares[i]` of `givers[i]`, mirrored if `opposite[i]`."""

    scorer: Scorer
    takers: np.ndarray
    givers: np.ndarray
    opposite: np.ndarray
    shares: np.ndarray

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        wider = copy(query)  # an image that is left out still gives to one that is not
        wider.allowed = query.allowed.copy()
        wider.allowed[self.givers[query.allowed[self.takers].any(axis=1)]] = True
        scores = self.scorer.score(wider, support)
        given = (self.shares * scores[self.givers, self.opposite ^ hand] for hand in (0, 1))
        added = np.stack([np.bincount(self.takers, gains, len(scores)) for gains in given], axis=1)
        return (scores + added) / (1 + np.bincount(self.takers, self.shares, len(scores)))[
            :, None
        ] ** AUGMENTATION.length_power
