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
from cbir.features.patches import axes_of
from cbir.features.table import positions
from cbir.geometry.brute_force import two_nearest
from cbir.geometry.placement import project
from cbir.images import load
from cbir.images.formats import has_image_suffix

_TO_OURS = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # the files count from the first pixel's centre


class ViewPair(NamedTuple):
    sequence: str
    first: Path
    second: Path
    homography: np.ndarray


def read_sequences(folder: Path, only: Sequence[str] = ()) -> list[ViewPair]:
    """Folders of `img1` to `imgN` with `H1toNp` (Oxford), or of `1` to `N` with `H_1_N` (HPatches)."""
    pairs = []
    for file in sorted(folder.rglob("[Hh]*")):
        if found := re.fullmatch(r"H(?:1to|_1_)(\d+)p?(\.txt)?", file.name, re.IGNORECASE):
            images = {
                path.stem.lower().removeprefix("img"): path
                for path in file.parent.iterdir()
                if has_image_suffix(str(path))
            }
            try:
                homography = np.array(file.read_text("utf-8-sig").split(), float).reshape(3, 3)
                pairs.append(
                    ViewPair(
                        file.parent.name, images["1"], images[found[1]], _TO_OURS @ homography @ np.linalg.inv(_TO_OURS)
                    )
                )
            except (ValueError, KeyError) as error:
                raise InputError(
                    f"{file} should hold nine numbers, and lie beside the images 1 and {found[1]}"
                ) from error
    if unknown := set(only) - {pair.sequence for pair in pairs}:
        raise InputError(f"{folder} has no sequence named {min(unknown)}")
    return [pair for pair in pairs if not only or pair.sequence in only]


def warped_views(photo: Path, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grey photo; the same turned, scaled, slanted, blurred and relit; and the homography."""
    grey = load(photo, needed_scale=lambda *size: 800 / max(size)).pixels
    scale = min(1, 800 / max(grey.shape))
    grey = cv2.resize(grey, [max(1, round(side * scale)) for side in grey.shape[::-1]], interpolation=cv2.INTER_AREA)
    size, turn = np.array(grey.shape[::-1]), np.exp(1j * random.uniform(0, 2 * np.pi)) * 2 ** random.uniform(-0.7, 0.3)
    about_centre, centre = np.eye(3), np.array([[1, 0, size[0] / 2], [0, 1, size[1] / 2], [0, 0, 1]])
    about_centre[:2, :2] = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]]) @ (
        np.eye(2) + random.normal(0, 0.15, (2, 2))
    )
    about_centre[2, :2] = random.uniform(-0.3, 0.3, 2) / size
    homography = centre @ about_centre @ np.linalg.inv(centre)
    blurred = cv2.GaussianBlur(grey, (0, 0), random.uniform(0.5, 1.5))
    seen = cv2.warpPerspective(
        blurred, np.linalg.inv(_TO_OURS) @ homography @ _TO_OURS, size, borderMode=cv2.BORDER_REFLECT
    )
    relit = 255 * (seen / 255) ** random.uniform(0.6, 1.6) + random.normal(0, 3, seen.shape)
    return grey, relit.clip(0, 255).astype(np.uint8), homography


def places_of(keypoints: np.ndarray) -> np.ndarray:
    return np.stack([keypoints["x"], keypoints["y"]], axis=1).astype(float)


def carried(keypoints: np.ndarray, homography: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their places and axes in the other picture."""
    places = project(homography, own := places_of(keypoints))
    slopes = np.stack([project(homography, own + step) - places for step in np.eye(2)], axis=2)
    return places, slopes @ axes_of(keypoints)


def near_pairs(places: np.ndarray, others: np.ndarray, reach: float) -> Iterator[np.ndarray]:
    """The rows of each, and the distances, of the points within `reach` of each other."""
    found = KDTree(places).sparse_distance_matrix(KDTree(others), reach, output_type="ndarray")
    return (found[name] for name in "ijv")


def one_to_one(first: np.ndarray, second: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The (n, 2) pairs, cheapest first, that use no row twice."""
    chosen, used = [], set[tuple[int, int]]()
    for pair in np.stack([first, second], axis=1)[np.argsort(costs, kind="stable")].tolist():
        if used.isdisjoint(enumerate(pair)):
            used.update(enumerate(pair))
            chosen.append(pair)
    return np.array(chosen, int).reshape(-1, 2)


def correct_matches(extractor: Extractor, pair: ViewPair) -> int:
    """Nearest descriptors that lie within 3 pixels of where the homography puts them."""
    extractor = Extractor(replace(extractor.options, canonical=False))
    first, second = (extractor.extract(extractor.read(path)) for path in (pair.first, pair.second))
    nearest = two_nearest(*(extractor.descriptor.as_bytes(found.descriptors) for found in (first, second)))[0]
    own, other = (
        project(found.frame.to_source(), positions(found.keypoints, found.frame)) for found in (first, second)
    )
    return int((np.linalg.norm(project(pair.homography, own) - other[nearest], axis=1) < 3).sum())
