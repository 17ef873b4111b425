"""Randomised kd-trees, through OpenCV's FLANN."""

import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cbir.neighbours.interface import Arrays, NeighbourIndex

_KD_TREES = {"algorithm": 1, "trees": 4}


class KdForest(NeighbourIndex):
    """Randomised kd-trees with bounded backtracking (Muja and Lowe 2009). Effort is the vectors checked."""

    default_effort = 2048

    @classmethod
    def build(cls, vectors: np.ndarray) -> Arrays:
        cv2.setRNGSeed(1)
        with tempfile.TemporaryDirectory() as scratch:  # FLANN saves only to a file
            cv2.flann_Index(vectors, _KD_TREES).save(file := f"{scratch}/trees")
            return {"trees": np.fromfile(file, np.uint8)}

    @cached_property
    def _index(self) -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, "trees")).write_bytes(self.structure["trees"].tobytes())
            (index := cv2.flann_Index()).load(self.vectors, str(file))
        return index

    def candidates(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        return self._index.knnSearch(queries, k, params={"checks": max(k, effort)})[0]
