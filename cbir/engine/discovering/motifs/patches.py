"""A box in an indexed image, as a query made from its stored words."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cbir.engine.discovering.motifs.parameters import MOTIFS
from cbir.engine.searching.shortlists import IndexedImages, query_of_words, shortlist_of
from cbir.engine.segments.parts import Parts
from cbir.features import Features, Frame
from cbir.features.table import POSITION_STEPS, positions
from cbir.geometry import IndexedFeatures, TwoViewGeometry
from cbir.geometry.placement import corners
from cbir.ranking import Query
from cbir.reranking.scorer import SCORING


class Patch(NamedTuple):
    """A box in one image, in the pixels of its frame."""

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
        """Return it grown on every side by this share of its longer side."""
        margin = share * self.size.max()
        return Patch(self.position, self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def holds(self, points: np.ndarray) -> np.ndarray:
        x, y = points[:, 0], points[:, 1]
        return (x >= self.left) & (x < self.right) & (y >= self.top) & (y < self.bottom)

    def overlap(self, other: "Patch") -> float:
        """Return the area that both cover."""
        across = min(self.right, other.right) - max(self.left, other.left)
        return max(across, 0) * max(min(self.bottom, other.bottom) - max(self.top, other.top), 0)

    def agreement(self, others: Iterable["Patch"]) -> float:
        """Return its largest intersection over union with any of these."""
        shared = ((self.overlap(other), other.area) for other in others)
        return max((both / (self.area + area - both) for both, area in shared), default=0)


def query_in(image: IndexedFeatures, patch: Patch, allowed: np.ndarray) -> Query:
    """Make a query of the image's features inside the patch."""
    width, height = np.maximum(np.ceil(patch.size), 1).astype(int).tolist()
    inside = patch.holds(places := positions(image.keypoints, image.frame))
    own = image.keypoints[inside]
    own[:, :2] = (places[inside] - (patch.left, patch.top)) / (width, height) * POSITION_STEPS
    features = Features(Frame(width, height, width, height, image.frame.flipped), own, np.empty(0))
    query = query_of_words(features, image.words[inside], image.signatures(inside), allowed)
    query.boxed = True
    return query


class PatchSearch:
    """A patch as an object query against the other images."""

    def __init__(self, parts: Parts, patch: Patch, allowed: np.ndarray) -> None:
        self.patch, self.query = patch, query_in(IndexedImages(parts).features(patch.position), patch, allowed)
        self.shortlist = shortlist_of(parts, self.query)

    def verified(self, depth: int, patience: int) -> dict[int, TwoViewGeometry]:
        """Return the transforms to the images that show the patch, and not only a line or a corner of it."""
        if len(self.query.features.keypoints):
            self.shortlist.scores[self.patch.position] = 0
            self.shortlist.verify(depth, patience)
        strong = self.shortlist.geometries(SCORING.strong_support).items()
        return {
            at: found for at, found in strong if np.ptp(found.inlier_box.clip(0, 1), axis=0).prod() >= MOTIFS.min_spread
        }

    def patch_in(self, position: int, found: TwoViewGeometry) -> Patch:
        """Return the box in which a transform puts this patch."""
        frame = self.shortlist.images.features(position).frame
        points = corners(0, 0, *self.patch.size) @ found.affine[:, :2].T + found.affine[:, 2]
        if found.opposite:
            points[:, 0] = frame.width - points[:, 0]
        return Patch.around(position, points, frame)
