"""Tiny whole-picture vectors, which find the copies that have too few keypoints: icons, thumbnails, plain skies."""

from collections.abc import Iterator

import cv2
import numpy as np

from cbir.geometry.warping import MIRROR
from cbir.neighbours import nearest_neighbours
from cbir.ranking.vectors import PictureEncoder

_SIDE = 12
_EXACT_BELOW = 20_000  # images; more are searched through an HNSW graph
_NOISE_LENGTH = 12.0  # the length of a sketch that is mere noise, in grey levels
_BLOCK = 512
_QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 1], [0, 0, 1]], float)  # as numpy.rot90, in shares
POSES = [np.linalg.matrix_power(_QUARTER_TURN, turns) @ flip for flip in (np.eye(3), MIRROR) for turns in range(4)]


class SketchEncoder(PictureEncoder):
    dimension = _SIDE * _SIDE + 3
    coarse = True

    @classmethod
    def describe(cls, rgb: np.ndarray) -> np.ndarray:
        """Return a unit vector: the pattern of light and dark or, in a plain picture, its colour."""
        small = cv2.resize(rgb, (2 * _SIDE, 2 * _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        # The broadest shading is taken out, as every landscape has a bright top.
        pattern = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 4)
        pattern = cv2.resize(pattern, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel()
        vector = np.concatenate([pattern, _NOISE_LENGTH * (np.array(cv2.mean(small)[:3]) - 127.25) / 128])
        return vector / np.linalg.norm(vector)


def poses_of(sketches: np.ndarray) -> np.ndarray:
    """Return the sketches of the pictures after each of `POSES`, as (n, 8, dimension)."""
    grids = sketches[:, :-3].reshape(-1, _SIDE, _SIDE)
    posed = [
        np.rot90(grid, turns, (1, 2)).reshape(len(grids), -1)
        for grid in (grids, grids[..., ::-1])
        for turns in range(4)
    ]
    return np.stack([np.hstack([pattern, sketches[:, -3:]]) for pattern in posed], axis=1)


def nearest_sketches(
    asked: np.ndarray, known: np.ndarray, count: int, least: float
) -> Iterator[tuple[int, int, int, float]]:
    """Yield, for each asked row, the best `count` of (asked row, known row, pose, cosine) that reach `least`."""
    if not len(known):
        return
    graph = nearest_neighbours(known, "hnsw") if min(len(known), len(asked)) >= _EXACT_BELOW else None
    step = _BLOCK if graph else max(32, _BLOCK * 200 // len(known))
    for first in range(0, len(asked), step):
        posed = poses_of(asked[first : first + step]).reshape(-1, known.shape[1])
        if graph:
            distances, rows = graph.search(posed, min(count, len(known)), effort=32)
            owners, places = np.nonzero((cosines := 1 - distances**2 / 2) >= least)
            rows, cosines = rows[owners, places], cosines[owners, places]
        else:
            owners, rows = np.divmod(places := np.flatnonzero((cosines := posed @ known.T) >= least), len(known))
            cosines = cosines.ravel()[places]
        order = np.lexsort((owners, -cosines.round(4), owners // len(POSES)))
        (asking, poses), rows = np.divmod(owners[order], len(POSES)), rows[order]
        kept = np.arange(len(order)) - asking.searchsorted(asking) < count
        columns = first + asking, rows, poses, cosines[order]
        yield from zip(*(column[kept].tolist() for column in columns), strict=True)
