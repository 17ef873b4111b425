"""Parts that hold one vector for each image, made from its pixels with nothing to train."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from cbir.declarations import Declaration, Reads
from cbir.features import Descriptor, FeatureTable
from cbir.ranking.protocols import Arrays, Collection


class PictureEncoder(ABC):
    declared = Declaration(Reads.PICTURES)
    dimension: ClassVar[int]
    by_colour: ClassVar[bool] = False  # so that the index's colour constancy applies
    coarse: ClassVar[bool] = False  # so that a thumbnail will do

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None:
        self.model = model

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        return {"dimension": np.array([cls.dimension])}

    @classmethod
    @abstractmethod
    def describe(cls, rgb: np.ndarray) -> np.ndarray: ...

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        """The features say nothing of the pixels, so these are zero rows for the engine to fill."""
        return {"vectors": np.zeros((len(table), self.dimension), np.float32)}

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        return {"vectors": kept_vectors(parts, keep)}


def kept_vectors(parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([part["vectors"][kept] for part, kept in zip(parts, keep, strict=True)])
