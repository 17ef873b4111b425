"""Shot boundary detection, and choosing the frames that represent a video.

The video is sampled a few times a second, as grey miniatures. A new subshot starts at a cut, when the camera has moved
to a mostly new view, and after a set time. Each subshot is represented by its sharpest frame.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np


@dataclass(frozen=True)
class ShotParameters:
    """How a video's frames are chosen. A change is from 0, for the same view, to 1, for an unrelated one."""

    samples_per_second: int = 4
    miniature_size: tuple[int, int] = (96, 64)  # the width and height at which samples are compared, for any video
    cells: tuple[int, int] = (12, 8)  # across and down a miniature; each is correlated by itself
    noise_variance: float = 4.0  # of the grey levels in a cell that shows nothing
    detail_variance: float = 16.0  # above which a cell shows something, and so counts
    large_change: float = 0.5  # most of the view is new
    large_cut_ratio: float = 2  # a large change is a cut if it is this many times either of those beside it
    small_change: float = 0.05  # as when one slide follows another of the same design
    small_cut_ratio: float = 5  # a small change is a cut if it is this many times both of those beside it
    min_seconds: float = 1.0  # of a subshot, unless a cut ends it
    max_seconds: float = 10.0  # of a subshot, so that slow changes are indexed too
    max_zoom: float = 1.5  # beyond it, one of two views has detail that the other lacks
    first_frame_weight: float = 0.9  # on its sharpness, as a player sent to a cut may still show the shot before it


PARAMETERS = ShotParameters()

_WIDTH, _HEIGHT = PARAMETERS.miniature_size
_TRACKED_POINTS = np.array([(x, y) for x in range(12, _WIDTH, 12) for y in range(12, _HEIGHT, 10)], np.float32)
_OPTICAL_FLOW = {"winSize": (11, 11), "maxLevel": 2, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
_HANN_WINDOW = cv2.createHanningWindow(PARAMETERS.miniature_size, cv2.CV_32F)


class Sample(NamedTuple):
    seconds: float
    miniature: np.ndarray  # grey, as float32
    frame: Any  # the whole frame, which is only passed on


def representative_frames(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Yield the sharpest sample of each subshot. Only a few samples are held at a time."""
    first, best, best_sharpness = None, None, 0.0
    for sample, after_cut in mark_cuts(samples):
        sharpness = cv2.norm(cv2.Laplacian(sample.miniature, -1))
        if first is None or after_cut or _starts_subshot(sample, first):
            if best:
                yield best
            first, best, best_sharpness = sample._replace(frame=None), sample, PARAMETERS.first_frame_weight * sharpness
        elif sharpness > best_sharpness:
            best, best_sharpness = sample, sharpness
    if best:
        yield best


def mark_cuts(samples: Iterable[Sample]) -> Iterator[tuple[Sample, bool]]:
    """Pair each sample with whether it follows a cut: a change that stands out from its neighbours, unlike motion."""
    earlier = 0.0
    for (sample, change), (_, later) in pairwise(chain(_with_changes(samples), [(None, 0.0)])):
        large_cut = change > max(PARAMETERS.large_change, PARAMETERS.large_cut_ratio * min(earlier, later))
        small_cut = change > max(PARAMETERS.small_change, PARAMETERS.small_cut_ratio * max(earlier, later))
        if sample:
            yield sample, large_cut or small_cut
        earlier = change


def _with_changes(samples: Iterable[Sample]) -> Iterator[tuple[Sample, float]]:
    before = None
    for sample in samples:
        yield sample, 0.0 if before is None else _change(before, sample.miniature)
        before = sample.miniature


def _starts_subshot(sample: Sample, first: Sample) -> bool:
    """Tell whether the subshot that began with `first` has lasted too long, or the view has become mostly new."""
    length = sample.seconds - first.seconds
    if not PARAMETERS.min_seconds <= length < PARAMETERS.max_seconds:
        return length >= PARAMETERS.max_seconds
    before, after = first.miniature, sample.miniature
    if _change(before, after) <= PARAMETERS.large_change:
        return False
    guesses = (0, 0), _estimate_pan(before, after)  # in a zoom, each part suggests another pan
    return all(_difference(_compensate_motion(before, after, pan), after) > PARAMETERS.large_change for pan in guesses)


def _change(before: np.ndarray, after: np.ndarray) -> float:
    """Measure how much of the detail differs, once a pan and a change of brightness are allowed for."""
    if (unmoved := _difference(before, after)) < PARAMETERS.small_change / PARAMETERS.small_cut_ratio:
        return unmoved  # too little to affect any decision
    x, y = _estimate_pan(before, after)
    return min(unmoved, _difference(_warp(before, np.array([[1, 0, x], [0, 1, y]])), after))


def _difference(before: np.ndarray, after: np.ndarray) -> float:
    """Return one less the mean normalised cross-correlation of the cells that show something."""
    mean_a, mean_b, square_a, square_b, product = (
        cv2.resize(values, PARAMETERS.cells, interpolation=cv2.INTER_AREA)
        for values in (before, after, before * before, after * after, before * after)
    )
    variance_a, variance_b, noise = square_a - mean_a**2, square_b - mean_b**2, PARAMETERS.noise_variance
    correlation = (product - mean_a * mean_b + noise) / np.sqrt((variance_a + noise) * (variance_b + noise))
    detailed = np.maximum(variance_a, variance_b) > PARAMETERS.detail_variance
    return float(1 - correlation[detailed].clip(0, 1).mean()) if detailed.any() else 0.0


def _estimate_pan(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """Find the peak of their edges' cross-correlation. Phase correlation is often half a pixel out at this size."""
    first, second = (cv2.dft(cv2.Laplacian(pixels, -1, ksize=3) * _HANN_WINDOW) for pixels in (before, after))
    surface = cv2.idft(cv2.mulSpectrums(second, first, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
    x, y = cv2.minMaxLoc(surface)[3]

    def subpixel_shift(line: np.ndarray, at: int) -> float:
        left, peak, right = line.take([at - 1, at, at + 1], mode="wrap").tolist()
        whole = (at + len(line) // 2) % len(line) - len(line) // 2
        return whole + (right - left) / (4 * peak - 2 * (left + right) or 1)  # the top of a parabola through the three

    return subpixel_shift(surface[y], x), subpixel_shift(surface[:, x], y)


def _compensate_motion(before: np.ndarray, after: np.ndarray, pan: tuple[float, float]) -> np.ndarray:
    """Move `before` as the camera has moved, if optical flow shows that to be a pan, a roll and a moderate zoom."""
    first, second, guess = before.astype(np.uint8), after.astype(np.uint8), _TRACKED_POINTS + np.array(pan, np.float32)
    tracked, *_ = cv2.calcOpticalFlowPyrLK(first, second, _TRACKED_POINTS, guess, **_OPTICAL_FLOW)
    motion, _ = cv2.estimateAffinePartial2D(_TRACKED_POINTS, tracked, ransacReprojThreshold=1, maxIters=100)
    if motion is None or not 1 / PARAMETERS.max_zoom < np.hypot(*motion[0, :2]) < PARAMETERS.max_zoom:
        return before
    return _warp(before, motion)


def _warp(miniature: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(miniature, transform, PARAMETERS.miniature_size, borderMode=cv2.BORDER_REPLICATE)
