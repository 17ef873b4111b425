"""A box in an indexed image, as a query made from its stored words."""

from typing import NamedTuple

import numpy as np

from cbir.engine.searching.neighbours import candidate_at, query_of_words, ranker_of, verification_of
from cbir.engine.segments.parts import Parts
from cbir.features import Features, Frame
from cbir.features.table import POSITION_STEPS, positions
from cbir.geometry import Agreement, Candidate
from cbir.geometry.placement import corners
from cbir.geometry.presence import Presence
from cbir.options import SearchOptions
from cbir.ranking import Query


class Patch(NamedTuple):
    """In the pixels of its image's frame."""

    position: int
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, position: int, points: np.ndarray, frame: Frame) -> "Patch":
        return cls(position, *points.min(axis=0).clip(0, frame[:2]), *points.max(axis=0).clip(0, frame[:2]))

    @property
    def size(self) -> np.ndarray:
        return np.array([self.right - self.left, self.bottom - self.top])

    @property
    def corners(self) -> np.ndarray:
        return corners(self.left, self.top, *self.size)

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def widened(self, share: float) -> "Patch":
        """On every side, by this share of its longer one."""
        margin = share * self.size.max()
        return Patch(self.position, self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def holds(self, points: np.ndarray) -> np.ndarray:
        x, y = points[:, 0], points[:, 1]
        return (x >= self.left) & (x < self.right) & (y >= self.top) & (y < self.bottom)

    def overlap(self, other: "Patch") -> float:
        """The area that both cover."""
        across = min(self.right, other.right) - max(self.left, other.left)
        return max(across, 0) * max(min(self.bottom, other.bottom) - max(self.top, other.top), 0)


def query_in(image: Candidate, patch: Patch, allowed: np.ndarray) -> Query:
    width, height = np.maximum(np.ceil(patch.size), 1).astype(int).tolist()
    inside = patch.holds(places := positions(image.keypoints, image.frame))
    own = image.keypoints[inside]
    own[:, :2] = (places[inside] - (patch.left, patch.top)) / (width, height) * POSITION_STEPS
    features = Features(Frame(width, height, width, height, image.frame.flipped), own, np.empty(0))
    query = query_of_words(features, image.words[inside], image.signatures(inside)[inside], allowed)
    query.boxed = True
    return query


def scores_of(parts: Parts, query: Query, own: int) -> np.ndarray:
    """Of the other images."""
    if not len(query.features.keypoints):
        return np.zeros(len(query.allowed))
    scores = np.maximum(*(ranker_of(parts, SearchOptions()).score(query) * query.allowed).T)
    scores[own] = 0
    return scores


class PatchSearch:
    def __init__(self, parts: Parts, patch: Patch, allowed: np.ndarray) -> None:
        self.patch, self._parts = patch, parts
        self.query = query_in(candidate_at(parts, patch.position), patch, allowed)
        self.checks = verification_of(parts, self.query, Presence(self.query.features).by_inliers)

    def verified(self, depth: int, patience: int) -> dict[int, Agreement]:
        self.checks.descend(scores_of(self._parts, self.query, self.patch.position), depth, patience)
        return {position: found for position, found in self.checks.agreements.items() if found.verified}

    def patch_in(self, position: int, found: Agreement) -> Patch:
        frame = candidate_at(self._parts, position).frame
        points = corners(0, 0, *self.patch.size) @ found.affine[:, :2].T + found.affine[:, 2]
        if found.opposite:
            points[:, 0] = frame.width - points[:, 0]
        return Patch.around(position, points, frame)
