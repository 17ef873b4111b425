"""What a verified hit adds to the query (Chum et al. 2007)."""

from collections.abc import Sequence

import numpy as np

from cbir.features import Features, Frame
from cbir.features.table import positions
from cbir.geometry import Agreement, Candidate
from cbir.ranking import Support

_RANK_OFFSET = 10


def back_project(position: int, candidate: Candidate, agreement: Agreement, query: Frame) -> Support:
    """The hit's features that fall inside the query, as words in the query's handedness."""
    x, y = positions(candidate.keypoints, candidate.frame).T
    (a, b, c), (d, e, f) = agreement.affine
    x, y = (candidate.frame.width - x if agreement.opposite else x) - c, y - f
    determinant = a * e - b * d
    across, down = (e * x - b * y) / determinant, (a * y - d * x) / determinant
    inside = (across >= 0) & (across <= query.width) & (down >= 0) & (down <= query.height)
    words = candidate.words[inside].astype("int64") ^ agreement.opposite
    signatures = candidate.signatures(inside).compress(inside, axis=0)
    return Support(position, agreement.opposite, words, signatures, agreement.inverted)


def share_seen(query: Features, agreement: Agreement, hit: Frame) -> float:
    """The share of the query's features that fall inside the hit."""
    mapped = positions(query.keypoints, query.frame) @ agreement.affine[:, :2].T + agreement.affine[:, 2]
    return float(((mapped >= 0) & (mapped <= hit[:2])).all(axis=1).mean())


def merged_rankings(rankings: Sequence[np.ndarray]) -> np.ndarray:
    """Reciprocal rank fusion (Cormack et al. 2009), given back on the scale of the scores."""
    votes = np.sum(
        [(scores > 0) / (_RANK_OFFSET + np.argsort(np.argsort(-scores, kind="stable"))) for scores in rankings], axis=0
    )
    levels = np.mean([np.sort(scores) for scores in rankings], axis=0)
    return levels[np.sort(votes).searchsorted(votes, "right") - 1]
