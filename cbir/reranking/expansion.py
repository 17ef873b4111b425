"""What a verified hit adds to the query (Chum et al. 2007)."""

from cbir.features import Frame
from cbir.features.table import positions
from cbir.geometry import Agreement, Candidate
from cbir.ranking import Support


def back_project(position: int, candidate: Candidate, agreement: Agreement, query: Frame) -> Support:
    """The hit's features that fall inside the query, as words in the query's handedness."""
    x, y = positions(candidate.keypoints, candidate.frame).T
    (a, b, c), (d, e, f) = agreement.affine
    x, y = (candidate.frame.width - x if agreement.opposite else x) - c, y - f
    determinant = a * e - b * d
    across, down = (e * x - b * y) / determinant, (a * y - d * x) / determinant
    inside = (across >= 0) & (across <= query.width) & (down >= 0) & (down <= query.height)
    words = candidate.words[inside].astype("int64") ^ agreement.opposite
    return Support(position, agreement.opposite, words, candidate.signatures.compress(inside, axis=0))
