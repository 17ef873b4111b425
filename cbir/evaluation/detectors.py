"""Evaluating a detector: repeatability (Mikolajczyk et al. 2005), and reflection invariance."""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from scipy.spatial import KDTree

from cbir.evaluation.sequences import ViewPair, centres_of, near_pairs, one_to_one, transferred
from cbir.features import Extractor
from cbir.features.global_descriptors import fitted
from cbir.features.patches import grid, patch_axes
from cbir.features.pyramid import Pyramid
from cbir.geometry.placement import project
from cbir.images import load

_STANDARD_RADIUS, _MAX_OVERLAP_ERROR = 30, 0.4  # as in the paper
_UNIT_DISC = np.array(grid(20)).reshape(2, -1)[:, np.hypot(*grid(20)).ravel() <= 1]  # points that sample an overlap
_ROUNDING_ERROR = 1e-3  # pixels, of 32-bit coordinates
_SIFT_INITIAL_BLUR = 1.24899971  # the sigma with which the paper on reflection tests OpenCV's blur
_AUDIT_SIDE = 1024  # pixels, to which a larger picture is reduced


def overlaps(offsets: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the intersection over union of pairs of ellipses, scaled so that the first has the standard radius."""
    areas = np.abs(np.linalg.det([own, other]))
    zoom = _STANDARD_RADIUS / np.sqrt(areas[0])[:, None, None]
    points = np.linalg.inv(other * zoom) @ (own * zoom @ _UNIT_DISC - offsets[..., None])
    shared = (np.square(points).sum(axis=1) <= 1).mean(axis=1) * areas[0]
    return shared / (areas.sum(axis=0) - shared)


def repeatability(extractor: Extractor, pairs: Sequence[ViewPair]) -> float:
    """Return the mean share of regions found again, of those in the part that both pictures show."""

    @cache
    def detected(path: Path) -> tuple[np.ndarray, tuple[int, ...]]:
        pixels = load(path, colour=extractor.detector.needs_colour).pixels
        keypoints = extractor.keypoints(Pyramid(pixels), extractor.options.features)
        return keypoints[np.unique(centres_of(keypoints), axis=0, return_index=True)[1]], pixels.shape[1::-1]

    def seen_in_both(keypoints: np.ndarray, homography: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        places = project(homography, centres_of(keypoints))
        return keypoints[((places >= 0) & (places <= size)).all(axis=1)]

    shares = []
    for pair in pairs:
        (first, first_size), (second, second_size) = detected(pair.first), detected(pair.second)
        back = np.linalg.inv(pair.homography)
        first, second = seen_in_both(first, pair.homography, second_size), seen_in_both(second, back, first_size)
        places, axes = transferred(second, back)
        own, other, _ = near_pairs(centres_of(first), places, _STANDARD_RADIUS * _MAX_OVERLAP_ERROR)
        errors = 1 - overlaps(places[other] - centres_of(first)[own], patch_axes(first)[own], axes[other])
        close = errors < _MAX_OVERLAP_ERROR
        shares.append(len(one_to_one(own[close], other[close], errors[close])) / max(1, min(len(first), len(second))))
    return fmean(shares)


def _audited_pixels(path: Path, colour: bool) -> np.ndarray:
    pixels = load(path, colour=colour).pixels
    return fitted(pixels, _AUDIT_SIDE) if max(pixels.shape) > _AUDIT_SIDE else np.ascontiguousarray(pixels)


def reflection_audit(extractor: Extractor, images: Sequence[Path]) -> dict[str, float]:
    """Measure how far each of the raw detector's keypoints is from the nearest one found in the mirror image."""
    distances, seconds = [np.empty(0)], []
    for path in images:
        pixels = _audited_pixels(path, extractor.detector.needs_colour)
        mirrored = centres_of(extractor.detector.detect(Pyramid(cv2.flip(pixels, 1)))) * (-1, 1) + (pixels.shape[1], 0)
        start, own = time.perf_counter(), centres_of(extractor.detector.detect(Pyramid(pixels)))
        seconds.append(time.perf_counter() - start)
        distances.append(np.minimum(KDTree(mirrored).query(own)[0], max(pixels.shape)))
    every = np.concatenate(distances)
    count = max(len(every), 1)
    return {
        "keypoints": len(every) / len(images),
        "milliseconds": 1000 * fmean(seconds),
        "exact": float((every <= _ROUNDING_ERROR).sum() / count),
        "within_a_pixel": float((every <= 1).sum() / count),
        "mirror_error": float(every.sum() / count),
    }


def blur_experiment(images: Sequence[Path], bits: int) -> dict[str, float]:
    """Measure whether OpenCV's Gaussian blur of a mirror image is the mirror image of the blur."""
    differences = []
    for path in images:
        grey = _audited_pixels(path, False).astype(f"float{bits}")
        own, mirrored = (cv2.GaussianBlur(pixels, (0, 0), _SIFT_INITIAL_BLUR) for pixels in (grey, cv2.flip(grey, 1)))
        difference = np.abs(own - mirrored[:, ::-1])
        differences.append((difference.any(), np.mean(difference > 0), difference.max()))
    changed, shares, largest = np.array(differences, float).T
    return {
        "images_that_differ": int(changed.sum()),
        "pixels_that_differ": float(shares.mean()),
        "largest": float(largest.max()),
    }
