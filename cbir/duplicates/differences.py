"""Where two aligned pictures differ by more than compression and resampling explain, and what that looks like."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from cbir.duplicates.alignment import Alignment, grey_of
from cbir.duplicates.colour_transfer import ColourTransfer, colour_transfer
from cbir.kernels import kernel

_BLUR = 0.8  # pixels
_WINDOW = np.ones((7, 7), np.uint8)  # as far as a JPEG's ringing reaches
_CHANGED = 4.0  # times the usual difference
_MAX_REGIONS = 6


class Differences(NamedTuple):
    colours: ColourTransfer
    surprise: np.ndarray  # each pixel's difference, over the usual one at its contrast
    peak: float  # of that
    depth: float  # the difference there, in grey levels
    greys: tuple[np.ndarray, np.ndarray]  # as they were compared
    laid: tuple[np.ndarray, np.ndarray]  # as `Alignment.laid` gives it

    @property
    def quantities(self) -> dict[str, float]:
        return {"surprise": math.log(self.peak + 1), "depth": math.log(self.depth + 1)}


class ChangedRegion(NamedTuple):
    box: tuple[float, float, float, float]  # left, top, right and bottom, in shares of the compared part
    points: tuple[np.ndarray, np.ndarray]  # the rows and columns of its pixels
    quantities: dict[str, float]
    bearer: dict[str, float]  # the evidence that the own picture has a mark there, less that for the other


def differences_of(aligned: Alignment) -> Differences:
    own, (other, covered) = aligned.own, (laid := aligned.laid())
    covered = cv2.erode(covered, None, iterations=1 << aligned.level) if aligned.level else covered
    for _ in range(aligned.level):
        own, other, covered = cv2.pyrDown(own), cv2.pyrDown(other), np.ascontiguousarray(covered[::2, ::2])
    covered = cv2.erode(covered, None, iterations=2)
    own, other = (
        cv2.GaussianBlur(rgb.astype(np.float32), (5, 5), math.sqrt(_BLUR**2 + 2 * max(sharper, 0)))
        for rgb, sharper in ((own, aligned.softness), (other, -aligned.softness))
    )
    tones = colour_transfer(own, other, covered)
    own, other = cv2.convertScaleAbs(own), cv2.convertScaleAbs(other)
    ranges = cv2.split(cv2.min(*(cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, _WINDOW) for rgb in (own, other))))
    greys, contrast = (grey_of(own), grey_of(other)), cv2.max(cv2.max(*ranges[:2]), ranges[2])
    return Differences(
        tones, *_surprise(tones.residual, contrast, covered, 0.008 if aligned.on_grid else 0.025), greys, laid
    )


@kernel
def _surprise(
    residual: np.ndarray, contrast: np.ndarray, covered: np.ndarray, slack: float
) -> tuple[np.ndarray, float, float]:
    """Return each pixel's difference over the usual one, the peak of that, and the difference at the peak.

    The usual difference is the pair's own median at that contrast, plus a share `slack` of it for resampling.
    """
    height, width = contrast.shape
    counts, bands = np.zeros((2, 8, 64), np.int32), np.empty(256, np.int64)
    for level in range(256):
        bands[level] = int(math.sqrt(level) / 2)
    for y in range(1, height - 1, 2):
        for x in range(1, width - 1, 2):
            band, chroma = bands[contrast[y, x]], max(abs(residual[1, y, x]), abs(residual[2, y, x]))
            counts[0, band, min(int(4 * abs(residual[0, y, x])), 63)] += covered[y, x]
            counts[1, band, min(int(4 * chroma), 63)] += covered[y, x]
    scales = np.empty((2, 256), np.float32)
    for kind in range(2):
        usual = np.zeros(8)
        for band in range(8):
            step, total = 0, sum(counts[kind, band])
            left = total / 2
            while total > 8 and left > counts[kind, band, step]:
                left -= counts[kind, band, step]
                step += 1
            usual[band] = max((step + 0.5) / 4, usual[max(band - 1, 0)])
        for level in range(256):
            scales[kind, level] = 1 / (1.5 * usual[bands[level]] + (1 + slack * level) * (1 + kind))
    surprise, peak, depth = np.zeros((height, width), np.float32), 0.0, 0.0
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            light, chroma = abs(residual[0, y, x]), max(abs(residual[1, y, x]), abs(residual[2, y, x]))
            surprise[y, x] = max(light * scales[0, contrast[y, x]], chroma * scales[1, contrast[y, x]])
            if surprise[y, x] > peak:
                peak, depth = surprise[y, x], max(light, chroma)
    return surprise, peak, depth


def changed_regions(found: Differences) -> Iterator[ChangedRegion]:
    """Yield the few largest regions that differ. Marks that lie close, as letters do, are one region."""
    height, width = found.surprise.shape
    marked = (found.surprise > min(max(_CHANGED, found.peak / 12), found.peak / 2)).view(np.uint8)
    gap = 2 * round(0.03 * max(height, width)) + 1
    count, labels = cv2.connectedComponents(cv2.dilate(marked, np.ones((gap // 2 | 1, 2 * gap + 1), np.uint8)))
    ys, xs = cv2.findNonZero(marked).reshape(-1, 2).T[::-1]
    masses = np.bincount(owners := labels[ys, xs], found.surprise[ys, xs] ** 2, count)
    edges = [cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, None) for grey in found.greys]
    for label in np.argsort(-masses)[:_MAX_REGIONS]:
        if masses[label] > masses.max() / 6:
            yield _region(found, edges, xs[owners == label], ys[owners == label])


def _region(found: Differences, edges: list[np.ndarray], xs: np.ndarray, ys: np.ndarray) -> ChangedRegion:
    height, width = found.surprise.shape
    left, top, right, bottom = int(xs.min()), int(ys.min()), int(xs.max()) + 1, int(ys.max()) + 1
    x, y = xs - xs.mean(), ys - ys.mean()
    xx, yy, xy = x @ x / len(x) + 0.5, y @ y / len(x) + 0.5, x @ y / len(x)
    length, breadth = (math.sqrt(6 * (xx + yy + sign * math.hypot(xx - yy, 2 * xy))) for sign in (1, -1))
    reach = max(3, round(breadth / 4))
    around = np.s_[max(top - reach, 0) : bottom + reach, max(left - reach, 0) : right + reach]
    ours, theirs = (edge[ys, xs].astype(np.float32) for edge in edges)
    added, removed = float(np.maximum(ours - theirs, 0).sum()) + 1, float(np.maximum(theirs - ours, 0).sum()) + 1
    fills = [float((edge <= 2).sum()) / len(xs) for edge in (ours, theirs)]
    rim = np.minimum(np.minimum(xs, width - 1 - xs), np.minimum(ys, height - 1 - ys)) == 3
    framing, solidity = min(1.0, 2 * float(rim.sum()) / (width + height)), min(len(xs) / (length * breadth), 1.0)
    sharpest = math.log((float(ours**2 @ ours**2) + 1) / (float(theirs**2 @ theirs**2) + 1)) / 4
    beneath = edges[sharpest > 0]
    quantities = {
        "elongation": math.log(length / breadth),
        "level": (xx - yy) / (xx + yy),
        "solidity": solidity,
        "framing": framing * max(fills),
        "one-sidedness": abs(added - removed) / (added + removed),
        "outshining": min(abs(sharpest), 1),
        "print nearby": _printed(beneath[around]),
        "print all over": _printed(beneath),
    }
    extremes = [float(np.abs(grey[ys, xs] - np.float32(128)).sum()) / len(xs) / 128 for grey in found.greys]
    bearer = {
        "edges": (added - removed) / (added + removed) * (1 - quantities["framing"]),
        "sharpest edges": sharpest,
        "fill": (fills[0] - fills[1]) * max(solidity, framing),
        "black or white": extremes[0] - extremes[1],
    }
    return ChangedRegion((left / width, top / height, right / width, bottom / height), (ys, xs), quantities, bearer)


def artwork_of(aligned: Alignment, found: Differences, region: ChangedRegion) -> list[dict[str, float]]:
    """Measure, in each of the two pictures, how much a region looks drawn: a few flat and vivid colours."""
    mask = np.zeros(found.surprise.shape, np.uint8)
    mask[region.points] = 1
    cv2.drawContours(mask, cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], -1, 1, cv2.FILLED)
    inner = cv2.erode(mask, None, iterations=2)  # the rim is mixed with its surround
    ys, xs = (each[:: 1 + len(each) // 2000] << aligned.level for each in np.nonzero(inner if inner.any() else mask))
    own, other = aligned.own, found.laid[0]
    palettes = [_palette(rgb[ys, xs]) for rgb in (own, other)]
    # A sticker hides what is beneath it, whereas a change of focus keeps the broad colours.
    window = (3 + round(math.sqrt(mask.sum()) / 2) << aligned.level,) * 2
    hiding = math.log(np.median(cv2.absdiff(cv2.blur(own, window), cv2.blur(other, window))[ys, xs].max(axis=1)) + 1.0)
    return [ours | {"flat beneath": theirs["flat"], "hiding": hiding} for ours, theirs in (palettes, palettes[::-1])]


def _palette(colours: np.ndarray) -> dict[str, float]:
    """Measure the few commonest colours that are far apart, each with only the pixels that are very near it."""
    left, modes, shares = colours.astype(np.int32), list[np.ndarray](), []
    while len(left) and len(modes) < 4:
        bins = left // 16 @ (256, 16, 1)
        modes.append(mode := np.median(left[bins == np.bincount(bins).argmax()], axis=0))
        apart = np.abs(left - mode)
        shares.append(((apart @ (0.3, 0.59, 0.11) < 5) & (apart.max(axis=1) < 20)).sum() / len(colours))
        left = left[apart.max(axis=1) > 48]
    return {
        "flat": sum(shares),
        "further colours": math.log(sum(shares) - max(shares) + 0.003),
        "vivid": math.log(float(np.ptp(modes, axis=1) @ shares) / 255 + 0.02),
    }


def printed(grey: np.ndarray) -> float:
    return _printed(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, None))


def _printed(edges: np.ndarray) -> float:
    """Return nearly 1 for sharp marks on plain ground. A photo scores low, as it has many soft gradients."""
    counts = np.cumsum(cv2.calcHist([edges], [0], None, [256], [0, 256]).ravel()) / edges.size
    plain, sharp = counts[3], 1 - counts[30]
    return float(min(1, 2 * plain) * sharp / (1.01 - plain))
