"""Parts that hold one vector for each image, made from its pixels with nothing to train."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from cbir.features import Descriptor, FeatureTable
from cbir.ranking.protocols import Arrays, Collection, Reads

PICTURE_SIDE = 256  # the long side at which they see a picture


class PictureEncoder(ABC):
    reads = Reads.PICTURES
    dimension: ClassVar[int]

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self.model = model

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        return {"dimension": np.array([cls.dimension])}

    @staticmethod
    @abstractmethod
    def describe(rgb: np.ndarray) -> np.ndarray: ...

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        """The features say nothing of the pixels, so these are zero rows for the engine to fill."""
        return {"vectors": np.zeros((len(table), self.dimension), np.float32)}

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        return {"vectors": kept_vectors(parts, keep)}


def kept_vectors(parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([part["vectors"][kept] for part, kept in zip(parts, keep, strict=True)])
