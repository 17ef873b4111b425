"""Proposing which indexed images may be copies of a picture, a bounded number for each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cbir.duplicates.sketches import POSES, nearest_sketches
from cbir.engine.searching.neighbours import candidate_at, verified_neighbours
from cbir.engine.segments.parts import Parts
from cbir.features import Frame
from cbir.geometry import Agreement
from cbir.geometry.placement import place
from cbir.ranking import Query

SKETCHES = "sketches"
MOST_VERIFIED, _PATIENCE = 16, 6
MOST_SKETCHES, _LEAST_COSINE = 3, 0.8
COMPARED_SIDE = 640


class Link(NamedTuple):
    """A guess at the transform from one picture to the image at `position`, in shares of their sides."""

    position: int
    transform: np.ndarray
    verified: bool  # so they show the same thing, even if they are not copies
    inliers: int


def by_features(parts: Parts, query: Query, most: int = MOST_VERIFIED, patience: int = _PATIENCE) -> Iterator[Link]:
    for position, agreement in verified_neighbours(parts, query, most, patience):
        if agreement.inliers.sum() >= 6:  # the pixels will decide, so little geometry is enough
            transform = _in_shares(agreement, query.features.frame, candidate_at(parts, position).frame)
            yield Link(position, transform, agreement.verified, agreement.count)


def by_sketches(
    parts: Parts, sketches: np.ndarray, flipped: np.ndarray, allowed: np.ndarray, count: int
) -> Iterator[tuple[int, Link]]:
    """Links from each row of `sketches`. Like the stored ones, they are of frames that may have been flipped."""
    positions = np.flatnonzero(allowed)
    for row, found, pose in nearest_sketches(sketches, sketches_of(parts)[positions], count, _LEAST_COSINE):
        position = int(positions[found])
        yield (
            row,
            Link(
                position, POSES[4 * parts.snapshot.flipped[position]] @ POSES[pose] @ POSES[4 * flipped[row]], False, 0
            ),
        )


def sketches_of(parts: Parts) -> np.ndarray:
    return np.concatenate([part["vectors"] for part in parts.parts(SKETCHES)])


def _in_shares(agreement: Agreement, own: Frame, other: Frame) -> np.ndarray:
    own, other = (frame._replace(source_width=1, source_height=1) for frame in (own, other))
    return place(agreement, own, other, (0, 0), refine=True, perspective=False).transform
