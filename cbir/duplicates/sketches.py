"""Tiny whole-picture vectors, which find the copies that have too few keypoints: icons, thumbnails, plain skies."""

from collections.abc import Iterator

import cv2
import numpy as np

from cbir.geometry.warping import MIRROR
from cbir.neighbours import nearest_neighbours
from cbir.ranking.pictures import PictureEncoder

_SIDE = 12
_EXACT_BELOW = 20_000
_FLAT = 12.0  # the length of a sketch that is mere noise, in grey levels
_BLOCK = 512
_QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 1], [0, 0, 1]], float)  # as numpy.rot90, in shares
POSES = [np.linalg.matrix_power(_QUARTER_TURN, turns) @ flip for flip in (np.eye(3), MIRROR) for turns in range(4)]


class SketchEncoder(PictureEncoder):
    dimension = _SIDE * _SIDE + 3

    @classmethod
    def describe(cls, rgb: np.ndarray) -> np.ndarray:
        """A unit vector: the pattern of light and dark or, in a plain picture, its colour."""
        small = cv2.resize(rgb, (2 * _SIDE, 2 * _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        # The broadest shading is taken out, as every landscape has a bright top.
        pattern = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 4)
        pattern = cv2.resize(pattern, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel()
        vector = np.concatenate([pattern, _FLAT * (small.mean(axis=(0, 1)) - 127.25) / 128])
        return vector / np.linalg.norm(vector)


def poses_of(sketches: np.ndarray) -> np.ndarray:
    """(n, 8, dimension): the sketches of the pictures after each of `POSES`."""
    grids = sketches[:, :-3].reshape(-1, _SIDE, _SIDE)
    posed = [
        np.rot90(grid, turns, (1, 2)).reshape(len(grids), -1)
        for grid in (grids, grids[..., ::-1])
        for turns in range(4)
    ]
    return np.stack([np.hstack([pattern, sketches[:, -3:]]) for pattern in posed], axis=1)


def nearest_sketches(asked: np.ndarray, known: np.ndarray, count: int, least: float) -> Iterator[tuple[int, int, int]]:
    """Up to `count` of (asked row, known row, pose) for each asked row, with a cosine of at least `least`."""
    if not len(known):
        return
    graph = nearest_neighbours(known, "hnsw") if min(len(known), len(asked)) >= _EXACT_BELOW else None
    step = _BLOCK if graph else max(1, _BLOCK * 1000 // len(known))
    for first in range(0, len(asked), step):
        posed = poses_of(asked[first : first + step])
        flat, most = posed.reshape(-1, posed.shape[2]), min(count, len(known))
        if graph:
            distances, rows = graph.search(flat, most, effort=32)
            cosines = 1 - distances**2 / 2
        else:
            cosines, rows = _exact(flat, known, most)
        cosines, rows = cosines.reshape(len(posed), -1), rows.reshape(len(posed), -1)
        best = np.argsort(-cosines.round(4), axis=1, kind="stable")[:, :count]
        for at, place in zip(*np.nonzero(np.take_along_axis(cosines, best, axis=1) >= least), strict=True):
            yield first + int(at), int(rows[at, best[at, place]]), int(best[at, place] // most)


def _exact(asked: np.ndarray, known: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    cosines, each = asked @ known.T, np.arange(len(asked))
    found = []
    for _ in range(count):  # far quicker than a partition, for so few
        rows = cosines.argmax(axis=1)
        found.append((cosines[each, rows], rows))
        cosines[each, rows] = -2
    return np.stack([value for value, _ in found], axis=1), np.stack([rows for _, rows in found], axis=1)
