"""Matching and non-matching patches: from Brown's files, from sequences with homographies, or from warped photos."""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from cbir.errors import ImageError, InputError
from cbir.evaluation.datasets import evenly, images_in
from cbir.evaluation.sequences import (
    ViewPair,
    centres_of,
    near_pairs,
    one_to_one,
    read_sequences,
    transferred,
    warped_views,
)
from cbir.features import Descriptor
from cbir.features.learned.training import Pairs, errors_at
from cbir.features.opencv_sift import DifferenceOfGaussians
from cbir.features.patches import resampled_blocks, sample_patches
from cbir.features.pyramid import Pyramid
from cbir.features.selection import select_keypoints
from cbir.images import load
from cbir.parallel import stream, worker_count

PATCH_SIDE = 64
# Brown's definition of a match: within 5 of a patch's pixels, a quarter of an octave and an eighth of a half turn.
_MAX_SHIFT, _MAX_OCTAVES, _MAX_TURN = 5 * 2 * Descriptor.radius / PATCH_SIDE, 0.25, np.pi / 8
_NEGATIVES_PER_MATCH = 8
_MIN_MATCHES = 50

Detected = tuple[Pyramid, np.ndarray]


def read_pairs(folder: Path, count: int, only: Sequence[str] = ()) -> Pairs:
    """Return up to `count` matching pairs, and non-matching ones, from whichever of the three the folder holds."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    if (folder / "info.txt").exists() and any(folder.glob("patches*")):
        return _brown(folder, count)
    jobs: list[Callable[[int], np.ndarray]]
    if views := read_sequences(folder, only):
        firsts = cache(lambda path: _detected(load(path).pixels))
        jobs = [partial(_of_views, pair, firsts) for pair in views]
    else:
        photos = evenly(images_in(folder), 60)
        jobs = [partial(_of_photo, photos[seed % len(photos)], seed) for seed in range(max(len(photos), 12))]
    found = np.concatenate(list(stream(lambda job: job(2 * count // len(jobs) + 1), jobs, worker_count(None))))
    if len(found) < _MIN_MATCHES:
        raise InputError(
            f"the pictures in {folder} give only {len(found)} matching patches; at least {_MIN_MATCHES} are needed"
        )
    found = found[np.sort(np.random.default_rng(0).permutation(len(found))[:count])]
    matching = np.arange(2 * len(found)).reshape(-1, 2)
    # A patch's neighbours in this order show other points of the same scene.
    other = [np.c_[matching[:, 0], np.roll(matching[:, 1], shift + 1)] for shift in range(_NEGATIVES_PER_MATCH)]
    return Pairs(found.reshape(-1, PATCH_SIDE, PATCH_SIDE), matching, np.concatenate(other))


def _detected(grey: np.ndarray) -> Detected:
    pyramid = Pyramid(grey)
    return pyramid, select_keypoints(DifferenceOfGaussians().detect(pyramid), grey.shape, 3000)


def _of_views(pair: ViewPair, firsts: Callable[[Path], Detected], most: int) -> np.ndarray:
    return _matching_patches(firsts(pair.first), _detected(load(pair.second).pixels), pair.homography, most)


def _of_photo(photo: Path, seed: int, most: int) -> np.ndarray:
    try:
        first, second, homography = warped_views(photo, np.random.default_rng(seed))
    except ImageError:  # the others will do, or the count will say that they do not
        return np.empty((0, 2, PATCH_SIDE, PATCH_SIDE), np.uint8)
    return _matching_patches(_detected(first), _detected(second), homography, most)


def _matching_patches(first: Detected, second: Detected, homography: np.ndarray, most: int) -> np.ndarray:
    """Cut patches at the keypoints that correspond. Each picture has its own, with a detector's real errors."""
    (places, axes), theirs = transferred(first[1], homography), second[1]
    own, other, distances = near_pairs(places, centres_of(theirs), 20)
    scales = theirs["size"][other] / 2
    octaves = np.log2(np.sqrt(np.abs(np.linalg.det(axes[own]))) / scales)
    directions = axes[own, 0, 0] + axes[own, 1, 1] + 1j * (axes[own, 1, 0] - axes[own, 0, 1])
    turns = np.angle(directions / np.exp(1j * np.radians(theirs["angle"][other])))
    fits = (distances < _MAX_SHIFT * scales) & (np.abs(octaves) < _MAX_OCTAVES) & (np.abs(turns) < _MAX_TURN)
    chosen = np.random.default_rng(0).permutation(one_to_one(own[fits], other[fits], distances[fits]))[:most]
    patches = (
        sample_patches(pyramid, keypoints[rows], PATCH_SIDE, Descriptor.radius, 0.3)
        for (pyramid, keypoints), rows in zip((first, second), chosen.T, strict=True)
    )
    return np.rint(255 * np.stack(list(patches), axis=1)).astype(np.uint8)


def _brown(folder: Path, count: int) -> Pairs:
    """Read Brown's data: sheets of 16x16 patches, and lists whose columns are patch, point, unused, patch, point."""
    sheets = sorted(folder.glob("patches*"))
    lists = sorted(folder.glob("m50_*.txt"), key=lambda file: file.stat().st_size)
    if not lists:
        raise InputError(f"{folder} has Brown's patches but no list of pairs, m50_*.txt")
    try:
        rows = np.loadtxt(lists[-1], int, usecols=(0, 1, 3, 4), ndmin=2, encoding="utf-8-sig")
        same = rows[:, 1] == rows[:, 3]
        matching, other = rows[same][:count, ::2], rows[~same][:count, ::2]
        wanted, patches = np.union1d(matching, other), []
        for sheet in np.unique(wanted // 256):
            grid = load(sheets[sheet]).pixels.reshape(16, PATCH_SIDE, 16, PATCH_SIDE)
            row, column = np.divmod(wanted[wanted // 256 == sheet] % 256, 16)
            patches.append(grid[row, :, column])
    except (ValueError, IndexError) as error:
        raise InputError(f"{lists[-1]} and the sheets beside it are not in Brown's format: {error}") from error
    if not len(matching) or not len(other):
        raise InputError(f"{lists[-1]} needs both matching and non-matching pairs")
    return Pairs(np.concatenate(patches), wanted.searchsorted(matching), wanted.searchsorted(other))


def judge(descriptor: Descriptor, pairs: Pairs) -> dict[str, float]:
    """Return the descriptor's error at 95% recall, its size, and its time for a patch."""
    descriptor.of_patches(next(resampled_blocks(pairs.patches[:1], descriptor.side)))  # compiled before it is timed
    start = time.perf_counter()
    rows = np.concatenate([descriptor.of_patches(block) for block in resampled_blocks(pairs.patches, descriptor.side)])
    microseconds = 1e6 * (time.perf_counter() - start) / len(rows)
    error = float(errors_at(descriptor.as_bytes(rows), pairs))
    return {"error": error, "bytes": rows[0].nbytes, "microseconds": microseconds}
