"""Proposing which indexed images may be copies of a picture, the likeliest first."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from cbir.duplicates.alignment import inverse
from cbir.duplicates.sketches import POSES, SketchEncoder, nearest_sketches
from cbir.engine.searching.neighbours import candidate_at, ranker_of, verification_of
from cbir.engine.segments.parts import Parts
from cbir.errors import ImageError
from cbir.features import Frame
from cbir.features.whole import PICTURE_SIDE
from cbir.options import SearchOptions
from cbir.ranking import Query
from cbir.reranking.verification import best_positions

_SKETCHES = "sketches"
_LEAST_COSINE, _CLOSE_COSINE, _FEW_FEATURES = 0.8, 0.93, 200
_FEWEST_MATCHES = 5  # the pixels will decide, so little geometry is enough
_DEFAULT = SearchOptions()


class Link(NamedTuple):
    """A guess at the transform from one picture to the image at `position`, in shares of their sides."""

    position: int
    transform: np.ndarray
    verified: bool = False  # so they show the same thing, even if they are not copies
    inliers: int = 0


def by_features(parts: Parts, query: Query, patience: int, is_known: Callable[[int], bool]) -> Iterator[Link]:
    """Down the ranking, without those that are known by then, until `patience` in a row have no geometry in common."""
    if not len(query.features.keypoints):
        return
    scores, failures = np.maximum(*(ranker_of(parts, _DEFAULT).score(query) * query.allowed).T), 0
    checks, to_frame = verification_of(parts, query), inverse(_to_shares(query.features.frame, False))
    for position in _descending(scores):
        if is_known(position):
            continue
        if (agreement := checks.check(position)) and agreement.count >= _FEWEST_MATCHES:
            from_frame = _to_shares(candidate_at(parts, position).frame, agreement.opposite)
            transform, failures = from_frame @ np.vstack([agreement.affine, [0, 0, 1]]) @ to_frame, 0
            yield Link(position, transform, agreement.verified, agreement.count)
        elif (failures := failures + 1) == patience:
            return


def _descending(scores: np.ndarray) -> Iterator[int]:
    """The positions with a score, sorted only as far as they are read."""
    count = 8
    while len(top := best_positions(scores, count)):
        yield from top[np.argsort(-scores[top], kind="stable")].tolist()
        scores[top], count = 0, 4 * count


def _to_shares(frame: Frame, opposite: bool) -> np.ndarray:
    return POSES[4 * (bool(frame.flipped) != opposite)] / (frame.width, frame.height, 1)


def by_sketches(
    parts: Parts, sketches: np.ndarray, flipped: np.ndarray, counts: np.ndarray, allowed: np.ndarray, count: int
) -> Iterator[tuple[int, Link]]:
    """Links from each row of `sketches`. Like the stored ones, they are of frames that may have been flipped.

    `counts` has the number of features of each.
    """
    positions = np.flatnonzero(allowed)
    features = feature_counts(parts)
    for row, found, pose, cosine in nearest_sketches(sketches, sketches_of(parts, positions), count, _LEAST_COSINE):
        position = int(positions[found])
        if cosine < _CLOSE_COSINE and min(counts[row], features[position]) > _FEW_FEATURES:
            continue  # if they are copies, their features will show it
        yield row, Link(position, POSES[4 * parts.snapshot.flipped[position]] @ POSES[pose] @ POSES[4 * flipped[row]])


def feature_counts(parts: Parts) -> np.ndarray:
    return np.concatenate([np.diff(table.starts) for table in parts.tables])


def sketch_of(rgb: np.ndarray, flipped: bool) -> np.ndarray:
    return SketchEncoder.describe(rgb[:, ::-1] if flipped else rgb)


def sketches_of(parts: Parts, positions: np.ndarray) -> np.ndarray:
    """Also of photos that were out of reach when this snapshot's sketches were made, and are back."""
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
