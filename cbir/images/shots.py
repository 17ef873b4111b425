"""Choosing the frames that stand for a video.

Miniatures, a few a second, are split into stretches: at a cut, when most of the view is new, and after some time.
Each stretch gives its sharpest frame.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Generic, NamedTuple, TypeVar

import cv2
import numpy as np

T = TypeVar("T")

LOOKS_A_SECOND = 4
MINIATURE = (96, 64)  # whatever the video's shape
_CELLS = (12, 8)
_NOISE = 4.0  # the variance of a cell that shows nothing
_MOSTLY_NEW = 0.5
_SLIGHTLY_NEW = 0.05  # as when one slide follows another of the same design
_STANDS_OUT = 5  # times the changes on both sides, which makes a slight one a cut
_SHORTEST, _LONGEST = 1.0, 10.0  # seconds in a stretch; only a cut makes it shorter
_MOST_ZOOM = 1.5  # beyond it, one of the two views has detail that the other lacks
_GRID = np.array([(x, y) for x in range(12, 96, 12) for y in range(12, 64, 10)], np.float32)
_TRACKING = {"winSize": (11, 11), "maxLevel": 2, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
_WINDOW = cv2.createHanningWindow(MINIATURE, cv2.CV_32F)


class Look(NamedTuple, Generic[T]):
    seconds: float
    miniature: np.ndarray  # grey, as float32
    frame: T


def chosen(looks: Iterable[Look[T]]) -> Iterator[Look[T]]:
    """Holds only a few looks at a time."""
    first, best, best_sharpness = None, None, 0.0
    for look, after_cut in _with_cuts(looks):
        sharpness = cv2.norm(cv2.Laplacian(look.miniature, -1))
        if first is None or after_cut or _has_moved_on(first, look):
            if best:
                yield best
            # A player that is sent to the very first frame may still show the shot before it.
            first, best, best_sharpness = Look(look.seconds, look.miniature, None), look, 0.9 * sharpness
        elif sharpness > best_sharpness:
            best, best_sharpness = look, sharpness
    if best:
        yield best


def novelty(before: np.ndarray, after: np.ndarray) -> float:
    """From 0 to 1: how much of the detail differs, once a pan and a change of brightness are allowed for."""
    if (unmoved := _difference(before, after)) < _SLIGHTLY_NEW / _STANDS_OUT:
        return unmoved
    x, y = _pan(before, after)
    moved = cv2.warpAffine(before, np.array([[1, 0, x], [0, 1, y]]), MINIATURE, borderMode=cv2.BORDER_REPLICATE)
    return min(unmoved, _difference(moved, after))


def _pan(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """The peak of their edges' cross-correlation. OpenCV's phase correlation is often half a pixel out at this size."""
    first, second = (cv2.dft(cv2.Laplacian(pixels, -1, ksize=3) * _WINDOW) for pixels in (before, after))
    surface = cv2.idft(cv2.mulSpectrums(second, first, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
    x, y = cv2.minMaxLoc(surface)[3]

    def refined(line: np.ndarray, at: int) -> float:
        left, peak, right = line.take([at - 1, at, at + 1], mode="wrap").tolist()
        return (
            (at + len(line) // 2) % len(line) - len(line) // 2 + (right - left) / (4 * peak - 2 * (left + right) or 1)
        )

    return refined(surface[y], x), refined(surface[:, x], y)


def _difference(before: np.ndarray, after: np.ndarray) -> float:
    """One less the mean correlation of the cells that show something."""
    mean_a, mean_b, square_a, square_b, product = (
        cv2.resize(values, _CELLS, interpolation=cv2.INTER_AREA)
        for values in (before, after, before * before, after * after, before * after)
    )
    variance_a, variance_b = square_a - mean_a**2, square_b - mean_b**2
    correlation = (product - mean_a * mean_b + _NOISE) / np.sqrt((variance_a + _NOISE) * (variance_b + _NOISE))
    detailed = np.maximum(variance_a, variance_b) > 4 * _NOISE
    return float(1 - correlation[detailed].clip(0, 1).mean()) if detailed.any() else 0.0


def _with_cuts(looks: Iterable[Look[T]]) -> Iterator[tuple[Look[T], bool]]:
    """A cut is a change that stands out from those beside it, which fast motion does not."""
    earlier = 0.0
    for (look, change), (_, later) in pairwise(chain(_with_changes(looks), [(None, 0.0)])):
        least, most = sorted((earlier, later))
        if look:
            yield look, change > max(_MOSTLY_NEW, 2 * least) or change > max(_SLIGHTLY_NEW, _STANDS_OUT * most)
        earlier = change


def _with_changes(looks: Iterable[Look[T]]) -> Iterator[tuple[Look[T], float]]:
    before = None
    for look in looks:
        yield look, 0.0 if before is None else novelty(before, look.miniature)
        before = look.miniature


def _has_moved_on(first: Look, look: Look) -> bool:
    length = look.seconds - first.seconds
    if not _SHORTEST <= length < _LONGEST:
        return length >= _LONGEST
    before, after = first.miniature, look.miniature
    if novelty(before, after) <= _MOSTLY_NEW:
        return False
    guesses = (0, 0), _pan(before, after)  # in a zoom, each part suggests another pan
    return all(_difference(_followed(before, after, pan), after) > _MOSTLY_NEW for pan in guesses)


def _followed(before: np.ndarray, after: np.ndarray, pan: tuple[float, float]) -> np.ndarray:
    """`before`, moved as the camera has moved, if that was a pan, a roll and a moderate zoom."""
    first, second, guess = before.astype(np.uint8), after.astype(np.uint8), _GRID + np.array(pan, np.float32)
    tracked, *_ = cv2.calcOpticalFlowPyrLK(first, second, _GRID, guess, **_TRACKING)
    motion, _ = cv2.estimateAffinePartial2D(_GRID, tracked, ransacReprojThreshold=1, maxIters=100)
    if motion is None or not 1 / _MOST_ZOOM < np.hypot(*motion[0, :2]) < _MOST_ZOOM:
        return before
    return cv2.warpAffine(before, motion, MINIATURE, borderMode=cv2.BORDER_REPLICATE)
