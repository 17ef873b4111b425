"""Proposing which indexed images may be copies of a picture, the likeliest first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbir.duplicates.sketches import POSES, SketchEncoder, nearest_sketches
from cbir.engine.searching.shortlists import shortlist_of
from cbir.engine.segments.parts import Parts
from cbir.errors import ImageError
from cbir.features.global_descriptors import PICTURE_SIDE
from cbir.geometry import TwoViewGeometry
from cbir.ranking import Query
from cbir.reranking.scorer import is_strong

_SKETCHES = "sketches"


@dataclass(frozen=True)
class LinkParameters:
    min_inliers: int = 5  # the pixels will decide, so little geometry is enough
    min_cosine: float = 0.8  # between the sketches of two pictures that are worth comparing
    close_cosine: float = 0.93  # it takes this much if both pictures have enough features to show a copy themselves
    few_features: int = 200


LINKS = LinkParameters()


class Link(NamedTuple):
    """A guess at the transform from one picture to the image at `position`, in shares of their sides."""

    position: int
    transform: np.ndarray
    verified: bool = False  # so they show the same thing, even if they are not copies
    inliers: int = 0


def by_features(parts: Parts, query: Query, patience: int, is_known: Callable[[int], bool]) -> Iterator[Link]:
    """Propose images down the ranking, but for those known by then, until `patience` in a row share no geometry."""
    if not len(query.features.keypoints):
        return
    shortlist, to_frame = shortlist_of(parts, query), POSES[4 * query.features.frame.flipped]
    for candidate in shortlist.walk(
        shortlist.scores, len(query.allowed), patience, passes=_is_worth_comparing, skip=is_known
    ):
        if found := candidate.geometry:
            transform = POSES[4 * parts.snapshot.flipped[candidate.position]] @ found.in_shares @ to_frame
            yield Link(candidate.position, transform, is_strong(found), found.inlier_count)


def _is_worth_comparing(geometry: TwoViewGeometry | None) -> bool:
    return geometry is not None and geometry.inlier_count >= LINKS.min_inliers


def by_sketches(
    parts: Parts, sketches: np.ndarray, flipped: np.ndarray, counts: np.ndarray, allowed: np.ndarray, count: int
) -> Iterator[tuple[int, Link]]:
    """Yield links from each row of `sketches`. Like the stored ones, they are of frames that may have been flipped.

    `counts` has the number of features of each.
    """
    positions = np.flatnonzero(allowed)
    features = feature_counts(parts)
    for row, found, pose, cosine in nearest_sketches(sketches, sketches_of(parts, positions), count, LINKS.min_cosine):
        position = int(positions[found])
        if cosine < LINKS.close_cosine and min(counts[row], features[position]) > LINKS.few_features:
            continue  # if they are copies, their features will show it
        yield row, Link(position, POSES[4 * parts.snapshot.flipped[position]] @ POSES[pose] @ POSES[4 * flipped[row]])


def feature_counts(parts: Parts) -> np.ndarray:
    return np.concatenate([np.diff(table.starts) for table in parts.tables])


def sketch_of(rgb: np.ndarray, flipped: bool) -> np.ndarray:
    return SketchEncoder.describe(rgb[:, ::-1] if flipped else rgb)


def sketches_of(parts: Parts, positions: np.ndarray) -> np.ndarray:
    """Return these images' sketches, making those of photos that were out of reach before and are back."""
    snapshot, sketches = parts.snapshot, np.concatenate([part["vectors"] for part in parts.parts(_SKETCHES)])[positions]
    rows = {int(positions[row]): row for row in np.flatnonzero(~sketches.any(axis=1))}
    for position, entry in (snapshot.entries(rows) if rows else {}).items():
        try:
            sketches[rows[position]] = sketch_of(
                snapshot.picture(entry, PICTURE_SIDE).pixels, bool(entry.frame.flipped)
            )
        except ImageError:
            continue
    return sketches
