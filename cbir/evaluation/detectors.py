"""Judging a detector: repeatability under known homographies, and what it makes of a mirror image."""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from scipy.spatial import KDTree

from cbir.evaluation.sequences import ViewPair, carried, near_pairs, one_to_one, places_of
from cbir.features import Extractor
from cbir.features.patches import axes_of, grid
from cbir.features.pyramid import Pyramid
from cbir.features.whole import fitted
from cbir.geometry.placement import project
from cbir.images import load

_RADIUS, _MOST_OVERLAP_ERROR = 30, 0.4  # as in Mikolajczyk et al. (2005)
_DISC = np.array(grid(20)).reshape(2, -1)[:, np.hypot(*grid(20)).ravel() <= 1]
_EXACT = 1e-3  # pixels: the rounding of 32-bit coordinates
_PAPER_BLUR = 1.24899971


def overlaps(offsets: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Intersection over union of pairs of ellipses, both enlarged until the first has the standard radius."""
    areas = np.abs(np.linalg.det([own, other]))
    zoom = _RADIUS / np.sqrt(areas[0])[:, None, None]
    points = np.linalg.inv(other * zoom) @ (own * zoom @ _DISC - offsets[..., None])
    shared = (np.square(points).sum(axis=1) <= 1).mean(axis=1) * areas[0]
    return shared / (areas.sum(axis=0) - shared)


def repeatability(extractor: Extractor, pairs: Sequence[ViewPair]) -> float:
    """The mean share of regions found again, of those in the part that both pictures show."""

    @cache
    def detected(path: Path) -> tuple[np.ndarray, tuple[int, ...]]:
        pixels = load(path, colour=extractor.detector.needs_colour).pixels
        keypoints = extractor.keypoints(Pyramid(pixels), extractor.options.features)
        return keypoints[np.unique(places_of(keypoints), axis=0, return_index=True)[1]], pixels.shape[1::-1]

    def seen_in_both(keypoints: np.ndarray, homography: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        places = project(homography, places_of(keypoints))
        return keypoints[((places >= 0) & (places <= size)).all(axis=1)]

    shares = []
    for pair in pairs:
        (first, first_size), (second, second_size), back = (
            detected(pair.first),
            detected(pair.second),
            np.linalg.inv(pair.homography),
        )
        first, second = seen_in_both(first, pair.homography, second_size), seen_in_both(second, back, first_size)
        places, axes = carried(second, back)
        own, other, _ = near_pairs(places_of(first), places, _RADIUS * _MOST_OVERLAP_ERROR)
        errors = 1 - overlaps(places[other] - places_of(first)[own], axes_of(first)[own], axes[other])
        close = errors < _MOST_OVERLAP_ERROR
        shares.append(len(one_to_one(own[close], other[close], errors[close])) / max(1, min(len(first), len(second))))
    return fmean(shares)


def audit_picture(path: Path, colour: bool) -> np.ndarray:
    pixels = load(path, colour=colour).pixels
    return fitted(pixels, 1024) if max(pixels.shape) > 1024 else np.ascontiguousarray(pixels)


def reflection_audit(extractor: Extractor, images: Sequence[Path]) -> dict[str, float]:
    """Of the raw detector. The mirror error is the mean distance to the nearest keypoint of the mirror image."""
    distances, seconds = [np.empty(0)], []
    for path in images:
        pixels = audit_picture(path, extractor.detector.needs_colour)
        mirrored = places_of(extractor.detector.detect(Pyramid(cv2.flip(pixels, 1)))) * (-1, 1) + (pixels.shape[1], 0)
        start, own = time.perf_counter(), places_of(extractor.detector.detect(Pyramid(pixels)))
        seconds.append(time.perf_counter() - start)
        distances.append(np.minimum(KDTree(mirrored).query(own)[0], max(pixels.shape)))
    every = np.concatenate(distances)
    count = max(len(every), 1)
    return {
        "keypoints": len(every) / len(images),
        "milliseconds": 1000 * fmean(seconds),
        "exact": float((every <= _EXACT).sum() / count),
        "within_a_pixel": float((every <= 1).sum() / count),
        "mirror_error": float(every.sum() / count),
    }


def blur_experiment(images: Sequence[Path], bits: int) -> dict[str, float]:
    """Whether OpenCV's Gaussian blur of a mirror image is the mirror image of the blur."""
    differences = []
    for path in images:
        grey = audit_picture(path, False).astype(f"float{bits}")
        own, mirrored = (cv2.GaussianBlur(pixels, (0, 0), _PAPER_BLUR) for pixels in (grey, cv2.flip(grey, 1)))
        difference = np.abs(own - mirrored[:, ::-1])
        differences.append((difference.any(), np.mean(difference > 0), difference.max()))
    changed, shares, largest = np.array(differences, float).T
    return {
        "images_that_differ": int(changed.sum()),
        "pixels_that_differ": float(shares.mean()),
        "largest": float(largest.max()),
    }
