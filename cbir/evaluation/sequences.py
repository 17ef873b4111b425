"""Pairs of pictures with the homography between them, and the keypoints that correspond under it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from cbir.errors import InputError
from cbir.features import Extractor
from cbir.features.patches import patch_axes
from cbir.features.table import positions
from cbir.geometry.brute_force import two_nearest
from cbir.geometry.placement import project
from cbir.images import load
from cbir.images.formats import has_image_suffix

# The files and OpenCV count from the first pixel's centre, and cbir from its corner.
_TO_CORNER = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
_TO_CENTRE = np.linalg.inv(_TO_CORNER)
_WARPED_SIDE = 800  # pixels


class ViewPair(NamedTuple):
    sequence: str
    first: Path
    second: Path
    homography: np.ndarray


def read_sequences(folder: Path, only: Sequence[str] = ()) -> list[ViewPair]:
    """Read folders of `img1` to `imgN` with `H1toNp` (Oxford), or of `1` to `N` with `H_1_N` (HPatches)."""
    pairs = []
    for file in sorted(folder.rglob("[Hh]*")):
        if found := re.fullmatch(r"H(?:1to|_1_)(\d+)p?(\.txt)?", file.name, re.IGNORECASE):
            beside = filter(lambda path: has_image_suffix(path.name), file.parent.iterdir())
            images = {path.stem.lower().removeprefix("img"): path for path in beside}
            try:
                homography = (
                    _TO_CORNER @ np.array(file.read_text("utf-8-sig").split(), float).reshape(3, 3) @ _TO_CENTRE
                )
                pairs.append(ViewPair(file.parent.name, images["1"], images[found[1]], homography))
            except (ValueError, KeyError) as error:
                expected = f"nine numbers, and lie beside the images 1 and {found[1]}"
                raise InputError(f"{file} should hold {expected}") from error
    if unknown := set(only) - {pair.sequence for pair in pairs}:
        raise InputError(f"{folder} has no sequence named {min(unknown)}")
    return [pair for pair in pairs if not only or pair.sequence in only]


def warped_views(photo: Path, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a grey photo, the same after a random warp, blur and change of light, and the homography."""
    grey = load(photo, needed_scale=lambda *size: _WARPED_SIDE / max(size)).pixels
    scale = min(1, _WARPED_SIDE / max(grey.shape))
    grey = cv2.resize(grey, [max(1, round(side * scale)) for side in grey.shape[::-1]], interpolation=cv2.INTER_AREA)
    size, turn = np.array(grey.shape[::-1]), np.exp(1j * random.uniform(0, 2 * np.pi)) * 2 ** random.uniform(-0.7, 0.3)
    about_centre, centre = np.eye(3), np.array([[1, 0, size[0] / 2], [0, 1, size[1] / 2], [0, 0, 1]])
    shear = np.eye(2) + random.normal(0, 0.15, (2, 2))
    about_centre[:2, :2] = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]]) @ shear
    about_centre[2, :2] = random.uniform(-0.3, 0.3, 2) / size
    homography = centre @ about_centre @ np.linalg.inv(centre)
    blurred = cv2.GaussianBlur(grey, (0, 0), random.uniform(0.5, 1.5))
    seen = cv2.warpPerspective(blurred, _TO_CENTRE @ homography @ _TO_CORNER, size, borderMode=cv2.BORDER_REFLECT)
    relit = 255 * (seen / 255) ** random.uniform(0.6, 1.6) + random.normal(0, 3, seen.shape)
    return grey, relit.clip(0, 255).astype(np.uint8), homography


def centres_of(keypoints: np.ndarray) -> np.ndarray:
    return np.stack([keypoints["x"], keypoints["y"]], axis=1).astype(float)


def transferred(keypoints: np.ndarray, homography: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and the ellipse axes that the keypoints have under the homography."""
    places = project(homography, own := centres_of(keypoints))
    slopes = np.stack([project(homography, own + step) - places for step in np.eye(2)], axis=2)
    return places, slopes @ patch_axes(keypoints)


def near_pairs(places: np.ndarray, others: np.ndarray, reach: float) -> Iterator[np.ndarray]:
    """Return the rows in each array, and the distances, of the pairs of points within `reach`."""
    found = KDTree(places).sparse_distance_matrix(KDTree(others), reach, output_type="ndarray")
    return (found[name] for name in "ijv")


def one_to_one(first: np.ndarray, second: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Choose (n, 2) pairs greedily, the cheapest first, using no row twice."""
    chosen, used = [], set[tuple[int, int]]()
    for pair in np.stack([first, second], axis=1)[np.argsort(costs, kind="stable")].tolist():
        if used.isdisjoint(enumerate(pair)):
            used.update(enumerate(pair))
            chosen.append(pair)
    return np.array(chosen, int).reshape(-1, 2)


def correct_matches(extractor: Extractor, pair: ViewPair) -> int:
    """Count the nearest descriptors that lie within 3 pixels of where the homography puts them."""
    extractor = Extractor(replace(extractor.options, canonical=False))
    first, second = (extractor.extract(extractor.read(path)) for path in (pair.first, pair.second))
    nearest = two_nearest(*(extractor.descriptor.as_bytes(found.descriptors) for found in (first, second)))[0]
    own, other = (
        project(found.frame.to_source(), positions(found.keypoints, found.frame)) for found in (first, second)
    )
    return int((np.linalg.norm(project(pair.homography, own) - other[nearest], axis=1) < 3).sum())
