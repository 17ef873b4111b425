"""Dense comparison of two aligned pictures: how much of what should agree does agree.

One picture is warped onto the other, and optical flow (Kroeger et al. 2016) takes up what a plane cannot explain. The
locally normalised grey levels are then correlated, and the colours are compared where the detail agrees.
Transforms here map shares of one picture's sides to shares of the other's.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from cbir.geometry.placement import project
from cbir.geometry.warping import UNIT_SQUARE, between_pixels, shrunk, size_of, to_pixels, warped


@dataclass(frozen=True)
class DenseParameters:
    """Lengths are in pixels of the template, and grey levels run from 0 to 255."""

    side: int = 72  # a search compares about this many pixels squared
    min_side: int = 24  # optical flow needs twice its patch
    flow_patch: int = 12
    window: float = 3.0  # the Gaussian's deviation, for local means and correlations
    noise: float = 3.0  # in grey levels: weaker detail is not amplified
    min_power: float = 0.15  # normalised detail of this power counts half
    chance_correlation: float = 0.4  # agreement runs from 0 here
    full_correlation: float = 0.8  # to 1 here
    homography_error: float = 2.5  # the inlier threshold when a homography is fitted to the flow
    max_foreshortening: float = 3.0  # of such a homography
    grey_chroma: float = 0.01  # a picture with less colour than this is grey
    chroma_noise: float = 0.003  # the variance below which colours do not correlate
    equal_levels: int = 20  # pixels that differ by less are equal


DENSE = DenseParameters()
_TO_OPPONENTS = np.array([[1, -1, 0], [0.5, 0.5, -1], [1 / 3, 1 / 3, 1 / 3]], np.float32)  # the last is the brightness


def cropped(
    picture: np.ndarray, box: np.ndarray, other: np.ndarray, to_other: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Cut a template from `picture`, and return it with its transform to `other`.

    `box` has the two opposite corners, in shares. The template has at most `side` squared pixels, and is no finer than
    either picture.
    """
    size = size_of(picture)
    low = np.minimum(np.floor(box[0].clip(0, 1) * size), size - 1).astype(int)
    high = np.maximum(np.ceil(box[1].clip(0, 1) * size), low + 1).astype(int)
    to_other = to_other @ np.vstack([np.column_stack([np.diag(high - low), low]) / size[:, None], (0, 0, 1)])
    area = min(side**2, np.prod(high - low), _area_in(other, to_other))
    wanted = np.maximum(np.rint((high - low) * math.sqrt(area / np.prod(high - low))), DENSE.min_side).astype(int)
    return cv2.resize(picture[low[1] : high[1], low[0] : high[0]], wanted, interpolation=cv2.INTER_AREA), to_other


class Alignment:
    """A picture laid on a template, both RGB. Only the template's pixels in `mask` count.

    The transform is first corrected `refits` times, by fitting a homography to the flow.
    """

    def __init__(
        self,
        template: np.ndarray,
        picture: np.ndarray,
        to_picture: np.ndarray,
        mask: np.ndarray | bool = True,
        refits: int = 0,
    ) -> None:
        size = size_of(template)
        if (zoom := math.sqrt(size.prod() / _area_in(picture, to_picture))) < 0.75:  # or the warp would alias
            picture = cv2.resize(picture, np.ceil(size_of(picture) * zoom).astype(int), interpolation=cv2.INTER_AREA)
        grey, detail = (
            cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY),
            _normalised(cv2.cvtColor(template, cv2.COLOR_RGB2GRAY)),
        )
        power = _mean(detail * detail)
        grid = np.indices(template.shape[:2], np.float32)[::-1].transpose(1, 2, 0)
        self._template, self.transform, weights = template, to_picture, power / (power + DENSE.min_power) * mask
        for refit in range(refits + 1):
            matrix = between_pixels(template, picture, self.transform)
            flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
            other = _normalised(cv2.warpPerspective(grey, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))
            targets = np.ascontiguousarray(grid + _flow(detail, other))
            other = _sampled(other, targets)
            floor = DENSE.min_power / 5
            correlation = _mean(detail * other) / np.sqrt((power + floor) * (_mean(other * other) + floor))
            span = DENSE.full_correlation - DENSE.chance_correlation
            self._agreement = ((correlation - DENSE.chance_correlation) / span).clip(0, 1)
            if refit < refits:
                self._refit(grid, targets, (self._agreement > 0.5) & (weights > 0.5))
        targets = cv2.perspectiveTransform(targets, matrix)
        self._seen = (cv2.inRange(targets, (-0.5, -0.5), tuple(size_of(picture) - 0.5)) > 0) & mask
        self._weights, self._warped = weights * self._seen, _sampled(picture, targets)

    def _refit(self, grid: np.ndarray, targets: np.ndarray, reliable: np.ndarray) -> None:
        sources, targets = (points[::4, ::4][reliable[::4, ::4]] for points in (grid, targets))
        if len(sources) < 12:
            return
        correction = cv2.findHomography(sources, targets, cv2.RANSAC, DENSE.homography_error, maxIters=100)[0]
        if correction is not None and np.linalg.det(correction) > 0:
            pixels = to_pixels(self._template)
            transform = self.transform @ np.linalg.inv(pixels) @ correction @ pixels
            depths = UNIT_SQUARE @ transform[2, :2] + transform[2, 2]
            if depths.min() * DENSE.max_foreshortening > depths.max() > 0:
                self.transform = transform

    def evidence(self, inverted: bool = False) -> dict[str, float]:
        """Measure the agreement. There is no evidence about colour if either picture is grey, or `inverted`.

        `agreement` is the share of the template's detail that agrees, and `log_agreeing` its amount.
        """
        agreeing, prior = self._agreement * self._weights, DENSE.flow_patch**2 / 3
        evidence = {
            "agreement": float(agreeing.sum() / (self._weights.sum() + prior)),
            "log_agreeing": math.log1p(agreeing.sum() / prior),
        }
        ours, theirs = (
            cv2.transpose(_mean(each.astype(np.float32), 0.5).reshape(-1, 3)) for each in (self._template, self._warped)
        )
        own_chroma = _chroma(ours)
        if inverted or min(np.abs(chroma).mean() for chroma in (own_chroma, _chroma(theirs))) < DENSE.grey_chroma:
            return evidence
        # The light is taken out by a gain for each channel (von Kries), fitted where the detail agrees.
        weights = agreeing.ravel()
        other_chroma = _chroma(theirs * ((ours @ weights + 1) / (theirs @ weights + 1))[:, None])
        nearby = (2 * _mean(agreeing, 2.3) / (_mean(self._weights, 2.3) + 0.02) - 0.4).clip(0, 1) * self._seen
        differences = cv2.magnitude(*(own_chroma - other_chroma)).ravel()
        return evidence | {
            "colour_difference": float(weights @ differences / (weights.sum() + 10)),
            "colour_correlation": _correlation(own_chroma, other_chroma, self._seen.ravel().astype(np.float32)),
            "nearby_colour_match": -math.log(1.03 - _correlation(own_chroma, other_chroma, nearby.ravel())),
        }


def equal_shares(own: np.ndarray, other: np.ndarray, to_other: np.ndarray, points: np.ndarray) -> dict[str, float]:
    """Measure the share of equal pixels: between `points` of `own`, in its content, and in its plain ground.

    Between the strokes of a watermark they differ. On a real thing, and between the bars of a fence, they do not.
    """
    zoom = math.sqrt(_area_in(other, to_other) / size_of(own).prod())  # both are reduced to the coarser one's detail
    own, other = (shrunk(each, factor).astype(np.uint8) for each, factor in ((own, zoom), (other, 1 / zoom)))
    own, other, covered = warped(own, other, to_other, perspective=False)
    own, other = (cv2.blur(each, (3, 3)) for each in (own, other))  # a thumbnail has lost the finest colour
    equal = _equal(own, other)
    (left, top), (right, bottom) = (np.quantile(points, (0.15, 0.85), axis=0).clip(0, 1) * (size_of(own) - 1)).astype(
        int
    )
    blank = equal & _equal(own, tuple(np.median(own[::8, ::8], axis=(0, 1))))
    return {
        "equal_between": float(equal[top : bottom + 1, left : right + 1].mean()),
        "equal_content": cv2.mean(equal.view(np.uint8), (covered & ~blank).view(np.uint8))[0],
        "equal_ground": cv2.mean(blank.view(np.uint8))[0],  # such as white paper, which any two pages share
    }


def _equal(rgb: np.ndarray, other: np.ndarray | tuple[float, ...]) -> np.ndarray:
    """Mark the pixels that equal, in every channel, those of another picture or one colour."""
    return cv2.inRange(cv2.absdiff(rgb, other), (0,) * 3, (DENSE.equal_levels - 1,) * 3) > 0


def foreground(picture: np.ndarray) -> np.ndarray:
    """Return the convex outline, in shares, of what stands on a plain ground. For any other picture it is the frame."""
    rim = np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
    ground = np.median(rim, axis=0)
    points = cv2.findNonZero((np.abs(picture - ground).max(axis=2) > DENSE.equal_levels).view(np.uint8))
    if points is None or np.mean(np.abs(rim - ground).max(axis=1) <= DENSE.equal_levels) < 0.7:
        return UNIT_SQUARE
    hull = cv2.convexHull(points).reshape(-1, 2)
    return (hull + 0.5) / size_of(picture) if cv2.contourArea(hull) > DENSE.min_side**2 else UNIT_SQUARE


def _area_in(picture: np.ndarray, to_picture: np.ndarray) -> float:
    return max(cv2.contourArea(np.float32(project(to_picture, UNIT_SQUARE) * size_of(picture))), 1.0)


def _mean(values: np.ndarray, windows: float = 1.0) -> np.ndarray:
    return cv2.GaussianBlur(values, None, windows * DENSE.window)


def _normalised(grey: np.ndarray) -> np.ndarray:
    """Subtract the local mean, and divide by the local deviation."""
    detail = (levels := grey.astype(np.float32)) - _mean(levels)
    return detail / np.sqrt(_mean(detail * detail, 4 / 3) + DENSE.noise**2)


def _flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    flow.setFinestScale(0)
    flow.setPatchSize(DENSE.flow_patch)
    flow.setPatchStride(DENSE.flow_patch // 2)
    return flow.calc(*((50 * detail + 128).clip(0, 255).astype(np.uint8) for detail in (first, second)), None)


def _sampled(picture: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.remap(picture, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _chroma(rgb: np.ndarray) -> np.ndarray:
    """Return the two opponent colours of (3, n) pixels, relative to their brightness. Dark pixels are damped."""
    opponents = _TO_OPPONENTS @ rgb
    return opponents[:2] / (opponents[2] + 40)


def _correlation(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    weights, rows = weights / (weights.sum() + 10), np.concatenate([first, second])
    rows -= (rows @ weights)[:, None]
    products = (rows * weights) @ rows.T
    own, other, both = products[:2, :2].trace(), products[2:, 2:].trace(), products[:2, 2:].trace()
    return float(both / math.sqrt((own + DENSE.chroma_noise) * (other + DENSE.chroma_noise)))
