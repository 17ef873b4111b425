"""Checking one query's geometry against many images."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbir.features import Features, Frame
from cbir.features.table import starts_of
from cbir.geometry.consensus import find_consensus
from cbir.geometry.evidence import (
    FEWEST_INLIERS,
    LEAST_EVIDENCE,
    UPRIGHT_DISCOUNT,
    evidence_of,
    exactness_of,
    one_per_location,
)
from cbir.geometry.matching import UPRIGHT, WEIGHT, closest, mutual_matches
from cbir.geometry.overlays import without_overlays
from cbir.kernels import frozen
from cbir.vocabulary import Words

_FEWEST_MATCHES = 4


class Candidate(NamedTuple):
    """What the index stores of an image for verification."""

    frame: Frame
    keypoints: np.ndarray
    words: np.ndarray
    signatures: Callable[[np.ndarray | None], np.ndarray]  # of all features, or right only for those in a mask


@dataclass(frozen=True)
class Agreement:
    """The best map from the query's frame to a candidate's, which is mirrored first if `opposite`."""

    opposite: bool
    affine: np.ndarray
    matches: np.ndarray  # the columns of cbir.geometry.matching
    inliers: np.ndarray  # a mask over the matches, one per location
    telling: np.ndarray  # those of them that are not on an overlay: the inliers that users see
    count: int  # of those
    evidence: float
    exactness: float
    upright: int  # of `count`

    @property
    def verified(self) -> bool:
        return self.reaches(LEAST_EVIDENCE) and self.count - UPRIGHT_DISCOUNT * self.upright >= FEWEST_INLIERS

    def reaches(self, evidence: float) -> bool:
        return self.count >= FEWEST_INLIERS and self.evidence >= evidence

    def merit(self) -> tuple[bool, int]:
        """Of two agreements with one image, the better has more."""
        return self.verified, self.count


class Verifier:
    def __init__(self, features: Features, words: Words, pairs: int) -> None:
        self.frame, self.pairs = features.frame, pairs
        self._keypoints = features.keypoints
        order = np.argsort(words.words, axis=None)
        listed = words.words.ravel()[order]
        sizes = np.bincount(listed >> 1, minlength=pairs)
        self._has_word = np.repeat(sizes > 0, 2)
        self._lists = (
            starts_of(sizes),
            order // words.words.shape[1],
            listed,
            words.signatures.reshape(-1, 2).take(order, axis=0),
            len(features.keypoints),
        )

    def check(self, candidate: Candidate, hands: tuple[bool, ...] = (False, True)) -> Agreement | None:
        """The better agreement of the handednesses allowed, if there is any."""
        signatures = candidate.signatures(self._has_word.take(candidate.words, mode="clip"))
        of_query, of_hit = closest(*self._lists, candidate.words, signatures)
        tables = {opposite: (of_query[int(opposite)], of_hit[int(opposite)]) for opposite in hands}
        return best_agreement(tables, (self.frame, candidate.frame), (self._keypoints, candidate.keypoints))


def best_agreement(
    tables: Mapping[bool, tuple[np.ndarray, np.ndarray]],
    frames: tuple[Frame, Frame],
    keypoints: tuple[np.ndarray, np.ndarray],
) -> Agreement | None:
    """`tables` holds both images' closest partners, as `closest` gives them, for each handedness to try."""
    sizes, best = np.array([*frames[0][:2], *frames[1][:2]], float), None
    for opposite, partners in tables.items():
        matches = mutual_matches(*partners, frozen(keypoints[0]), frozen(keypoints[1]), sizes, opposite)
        if len(matches) < _FEWEST_MATCHES:
            continue
        columns = np.ascontiguousarray(matches.T)
        affine, inliers = find_consensus(columns, np.argsort(-columns[WEIGHT], kind="stable"), sizes)
        if (count := one_per_location(columns, inliers, sizes)) < _FEWEST_MATCHES:
            continue
        telling = inliers
        if count >= FEWEST_INLIERS:
            telling = without_overlays(columns, inliers, affine, sizes, keypoints, opposite)
        evidence, exactness = evidence_of(columns, telling, affine, sizes), exactness_of(columns, affine, count)
        exactness, upright = exactness_of(columns, affine, count), int(columns[UPRIGHT] @ telling)
        found = Agreement(opposite, affine, columns, inliers, telling, int(telling.sum()), evidence, exactness, upright)
        if not best or found.merit() > best.merit():
            best = found
    return best
