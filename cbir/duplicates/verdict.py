"""Whether two pictures are the same one.

A second shot from the same spot can agree almost as well as a recompressed copy. But a hand never holds a camera
exactly square or still, so the less an alignment looks like an editor's work, the more exactly it must fit.
"""

import cv2
import numpy as np

from cbir.duplicates.alignment import align, overlap_of, refined
from cbir.duplicates.detail import Detail, detail_of, grey_of
from cbir.geometry.placement import project
from cbir.geometry.warping import UNIT_SQUARE, size_of

# The least agreement and the most drift, for the same frame, for a crop or a frame, and for any other turn.
_SAME_FRAME, _SQUARE, _TURNED = (0.8, 0.13), (0.9, 0.085), (0.95, 0.055)
_SQUARE_PIXELS = 0.6
_LEAST_AREA = 80  # pixels of detail
_SMALL_AREA, _SMALL_AGREEMENT = 3000, 0.93  # with so little detail, unrelated pictures can agree by chance
_LEAST_OVERLAP = (0.04, 0.4)  # of the larger picture and of the smaller
_MOST_SHEAR = 0.06
_STRAY_CONFLICT, _MOST_OVERLAID, _PROMISING = 0.02, 0.35, 0.6
_MOST_HIDDEN = 0.22
_ONE_SIDED = 0.7
_MOST_CHANGED_INK = 40  # pixels, about one letter
_TINY = 96  # pixels to a side
_TINY_SQUARE, _TINY_TURNED = (0.97, 0.11), (0.99, 0.055)
_TINY_AREA, _TINY_OVERLAP = 380, 0.85
_PLAIN_MEAN, _PLAIN_MOST = 1.6, 12  # differences in grey levels


def same_picture(own: np.ndarray, other: np.ndarray, to_other: np.ndarray) -> np.ndarray | None:
    """If two RGB pictures are copies under about this transform, the transform that shows it."""
    if abs(np.linalg.det(to_other)) <= 1:  # work on the one that shows less
        return _fitted(own, other, to_other)
    found = _fitted(other, own, np.linalg.inv(to_other))
    return None if found is None else np.linalg.inv(found)


def _fitted(own: np.ndarray, other: np.ndarray, to_other: np.ndarray) -> np.ndarray | None:
    if not _is_plausible(own, other, to_other):
        return None
    first, second, side = grey_of(own), grey_of(other), _compared_side(own, other, to_other)
    detail = detail_of(align(first, second, to_other))
    if detail.area < _LEAST_AREA and _are_plain_twins(own, other, to_other):
        return to_other
    for attempt in range(3):
        if _is_same(detail, corrected := to_other @ detail.drift.correction, own, other):
            return corrected
        if side <= _TINY and not attempt:  # its transform is a mere guess
            better = refined(first, second, to_other)
        else:
            moved = np.abs(corrected - to_other).max() * side > 0.1
            better = corrected if detail.conflict < _PROMISING and moved and detail.drift.pixels < 0.3 else None
        if better is None or attempt == 2 or not _is_plausible(own, other, to_other := better):
            break
        detail = detail_of(align(first, second, to_other))
    return None


def _is_same(detail: Detail, to_other: np.ndarray, own: np.ndarray, other: np.ndarray) -> bool:
    if detail.area < _LEAST_AREA or detail.conflict > _MOST_OVERLAID or detail.hidden > _MOST_HIDDEN:
        return False
    if detail.graphic and detail.changed_ink > _MOST_CHANGED_INK:
        return False  # on a form or a screen, the few words that differ are the content
    side = _compared_side(own, other, to_other)
    corners, tolerance = project(to_other, UNIT_SQUARE), _SQUARE_PIXELS / side
    slant = np.abs(np.diff(corners, axis=0)).min(axis=1).max() / np.abs(to_other[:2, :2]).max()
    same_frame = np.abs(corners - np.rint(corners)).max() <= tolerance
    least, most_drift = _SAME_FRAME if same_frame else _SQUARE if slant <= tolerance else _TURNED
    if detail.changed_ink > _STRAY_CONFLICT * detail.area and detail.one_sided < _ONE_SIDED:
        # Something moved between two shots; or, with no drift at all, the copies have different borders.
        least, most_drift = _TURNED[0], 0 if same_frame else _TURNED[1] / 2
    elif side <= _TINY and not same_frame:
        # Drift is then too small to tell a camera's motion by, but one copy lies almost wholly inside the other.
        if detail.area < _TINY_AREA or max(map(overlap_of, (to_other, np.linalg.inv(to_other)))) < _TINY_OVERLAP:
            return False
        least, most_drift = _TINY_SQUARE if slant <= tolerance / 2 else _TINY_TURNED
    least = max(least, _SMALL_AGREEMENT * (detail.area < _SMALL_AREA))
    return detail.agreement >= least and detail.drift.pixels < most_drift


def _linear(own: np.ndarray, other: np.ndarray, to_other: np.ndarray) -> np.ndarray:
    return size_of(other)[:, None] * to_other[:2, :2] / size_of(own)


def _compared_side(own: np.ndarray, other: np.ndarray, to_other: np.ndarray) -> float:
    return float(max(own.shape[:2]) * min(1, np.sqrt(abs(np.linalg.det(_linear(own, other, to_other))))))


def _is_plausible(own: np.ndarray, other: np.ndarray, to_other: np.ndarray) -> bool:
    """An editor crops, turns and stretches, but does not shear."""
    if not abs(np.linalg.det(to_other)) > 1e-6:
        return False
    overlaps = sorted([overlap_of(to_other), overlap_of(np.linalg.inv(to_other))])
    linear = _linear(own, other, to_other)
    shears = [abs(a @ b) / np.linalg.norm(a) / np.linalg.norm(b) for a, b in (linear, linear.T)]
    return overlaps[0] >= _LEAST_OVERLAP[0] and overlaps[1] >= _LEAST_OVERLAP[1] and min(shears) <= _MOST_SHEAR


def _are_plain_twins(own: np.ndarray, other: np.ndarray, to_other: np.ndarray) -> bool:
    """With no detail to go by, only the whole of both pictures in the same shape and colours will do."""
    stretches = np.linalg.svd(_linear(own, other, to_other))[1]
    if min(overlap_of(to_other), overlap_of(np.linalg.inv(to_other))) < 0.97 or stretches[0] > 1.06 * stretches[1]:
        return False
    first, second, _ = align(own, other, to_other)
    difference = np.abs(cv2.GaussianBlur(first - second, (0, 0), 1.5))
    return bool(difference.mean() < _PLAIN_MEAN and difference.max() < _PLAIN_MOST)
