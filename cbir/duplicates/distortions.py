"""Recognising the edits that make a copy look like another photo or a better one: noise, sharpening and warps.

Pictures are RGB, and a guess is roughly the transform from the first to the second.
"""

from typing import NamedTuple

import cv2
import numpy as np

from cbir.duplicates.alignment import grey_of, inverse, to_pixels
from cbir.duplicates.parameters import PARAMETERS
from cbir.geometry.placement import corners, project

_NOISE_MASK = np.array([1, -2, 1], np.float32)
_MIN_WARPED_SIDE = 16  # pixels
_FILL_TOLERANCE = 12  # grey levels
_MAX_FILL_IN_RIM = 0.75  # the share of the source's rim that may have the colour of the fill


class Undone(NamedTuple):
    """Two pictures that no longer differ by an edit of the first."""

    first: np.ndarray
    second: np.ndarray
    guess: np.ndarray  # between these two
    transform: np.ndarray  # between the two that were given


def noise_level(rgb: np.ndarray) -> float:
    """Return the standard deviation of the noise in the plainest parts, in grey levels (Immerkær 1996)."""
    response = np.abs(cv2.sepFilter2D(grey_of(rgb), cv2.CV_32F, _NOISE_MASK, _NOISE_MASK))
    tiles = np.sort(cv2.resize(response, (12, 12), interpolation=cv2.INTER_AREA), axis=None)
    return float(tiles[len(tiles) // 10]) * 1.25 / 6


def is_noisier(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether the first picture is covered in strong noise that the second lacks."""
    level = noise_level(first)
    return level > PARAMETERS.min_added_noise and level > PARAMETERS.min_added_noise_ratio * noise_level(second)


def enhancement_of(first: np.ndarray, second: np.ndarray) -> str:
    """Return "sharpened" or "noisy" if that is all that makes the first of two aligned pictures look more detailed.

    A sharpened picture has the same finest detail as its source, only stronger, whereas a blurred one has lost it.
    """
    greys = [grey_of(rgb) for rgb in (first, second)]
    details = [cv2.Laplacian(grey, cv2.CV_32F) for grey in greys]
    strengths, contrasts = ([cv2.meanStdDev(each)[1].item() for each in both] for both in (details, greys))
    ours, theirs = (strength / (contrast + 1) for strength, contrast in zip(strengths, contrasts, strict=True))
    correlation = cv2.mean(details[0] * details[1])[0] / (strengths[0] * strengths[1] + 1e-6)
    if ours > PARAMETERS.min_sharpening * theirs and correlation > PARAMETERS.min_sharpening_correlation:
        return "sharpened"
    return "noisy" * is_noisier(first, second)


def without_noise(first: np.ndarray, second: np.ndarray, guess: np.ndarray) -> Undone | None:
    """Filter and reduce both pictures alike, so that the first one's noise is gone."""
    if not is_noisier(first, second):
        return None
    ours, theirs = (cv2.pyrDown(cv2.medianBlur(rgb, 5)) for rgb in (first, second))
    return Undone(ours, theirs, guess, guess)


def without_warp(first: np.ndarray, second: np.ndarray, guess: np.ndarray) -> Undone | None:
    """Warp the second picture as an editor has warped the first.

    A camera that turns gives a homography too. Only an editor leaves the second picture's outline in the first, with
    one plain colour beyond it.
    """
    if min(*first.shape[:2], *second.shape[:2]) < _MIN_WARPED_SIDE:
        return None
    colours = first[[1, 1, -2, -2], [1, -2, 1, -2]].astype(int)
    level = 0 if colours.max(axis=1).min() < _FILL_TOLERANCE else 255  # editors fill with black or white
    if np.abs(colours - level).max(axis=1).min() >= _FILL_TOLERANCE:
        return None
    limits = [(level + sign * _FILL_TOLERANCE,) * 3 for sign in (-1, 1)]
    rim = np.concatenate([second[2], second[-3], second[:, 2], second[:, -3]])[None]
    if cv2.inRange(rim, *limits).mean() > 255 * _MAX_FILL_IN_RIM:  # as around a cut-out object, where no outline shows
        return None
    fill = cv2.inRange(first, *limits) > 0
    if fill.mean() < PARAMETERS.min_warp_fill or (warp := _homography(first, second, guess, fill)) is None:
        return None
    size, back = first.shape[1::-1], cv2.WARP_INVERSE_MAP
    covered = cv2.warpPerspective(np.ones(second.shape[:2], np.uint8), warp, size, None, back)
    outside = cv2.dilate(covered, None, iterations=2) == 0
    inside = cv2.erode(covered, None, iterations=2)
    just_inside = inside > cv2.erode(covered, None, iterations=5)
    if outside.mean() < PARAMETERS.min_warp_fill or not just_inside.any():
        return None
    if fill[outside].mean() < 0.97 or fill[just_inside].mean() > 0.5:
        return None
    warped = cv2.warpPerspective(second, warp, size, None, back | cv2.INTER_CUBIC)
    warped = np.where(inside[..., None], warped, first)  # editors differ in how they smooth the outline
    middle = corners(0.25, 0.25, 0.5, 0.5)
    there = project(inverse(to_pixels(second)) @ warp @ to_pixels(first), middle)
    affine = np.linalg.lstsq(np.c_[middle, np.ones(4)], there)[0].T
    return Undone(first, warped, np.eye(3), np.vstack([affine, [0, 0, 1]]))


def _roughly_alike(ours: np.ndarray, theirs: np.ndarray, warp: np.ndarray, fill: np.ndarray) -> bool:
    """Say whether two grey pictures share their broad shapes, which even a rough warp lays on each other."""
    seen = cv2.warpPerspective(theirs, warp, ours.shape[::-1], None, cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)
    masked = ((levels * ~fill).astype(np.float32) for levels in (1, ours, seen))
    kept, *small = (cv2.resize(each, (32, 32), interpolation=cv2.INTER_AREA) for each in masked)
    own, other = (each - kept * cv2.blur(each, (9, 9)) / (cv2.blur(kept, (9, 9)) + 1e-3) for each in small)
    return bool(np.vdot(own, other) > PARAMETERS.min_warp_correlation * np.linalg.norm(own) * np.linalg.norm(other))


def _homography(first: np.ndarray, second: np.ndarray, guess: np.ndarray, fill: np.ndarray) -> np.ndarray | None:
    """Return the homography between their pixels, from corners that are tracked again after each new estimate."""
    ours, theirs, warp = grey_of(first), grey_of(second), to_pixels(second) @ guess @ inverse(to_pixels(first))
    if not _roughly_alike(ours, theirs, warp, fill):
        return None
    points = cv2.goodFeaturesToTrack(ours, 300, 0.003, 8, mask=cv2.erode((~fill).view(np.uint8), None, iterations=6))
    if points is None or len(points) < 20:
        return None
    for _ in range(3):
        seen = cv2.warpPerspective(theirs, warp, ours.shape[::-1], None, cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
        tracked, _, _ = cv2.calcOpticalFlowPyrLK(ours, seen, points, None, winSize=(15, 15), maxLevel=3)
        step, inliers = cv2.findHomography(points, tracked, cv2.USAC_FAST, 1.5, maxIters=300)
        if step is None or inliers.mean() < 0.15:
            return None
        warp = warp @ step
    return warp if inliers.mean() > 0.6 else None
