"""Long descriptors cut down by a fixed PCA. `scripts/fit_projections.py` made it; stored indexes depend on it."""

from abc import abstractmethod
from functools import cache
from pathlib import Path

import numpy as np

from cbir.features.descriptors.pooling import INNER, binned, log_polar, normalised, polar_gradients, pooled, to_bytes
from cbir.features.patches import gradients
from cbir.features.protocols import Descriptor

PROJECTIONS = Path(__file__).with_name("projections.npz")


@cache
def _projection(name: str) -> np.ndarray:
    with np.load(PROJECTIONS) as stored:
        return stored[name].astype(np.float32)


class Projected(Descriptor):
    """A descriptor that is reduced by its stored PCA."""

    origin = 128.0

    @abstractmethod
    def unreduced(self, patches: np.ndarray) -> np.ndarray:
        """Describe the patches before PCA."""

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        rows = _projection(type(self).__name__)  # the mean, then the axes
        return to_bytes(normalised((self.unreduced(patches) - rows[0]) @ rows[1:].T), signed=True)


class PcaSift(Projected):
    """The patch's gradients on 36 principal axes (Ke and Sukthankar 2004)."""

    dimension, radius = 36, 6.0

    def unreduced(self, patches: np.ndarray) -> np.ndarray:
        return normalised(np.stack(gradients(patches), axis=1).reshape(len(patches), -1))


class Gloh(Projected):
    """Sixteen directions in 17 log-polar regions, on 128 principal axes (Mikolajczyk and Schmid 2005)."""

    dimension = 128

    def unreduced(self, patches: np.ndarray) -> np.ndarray:
        lengths, turns = polar_gradients(patches)
        return normalised(pooled(binned(turns, lengths, 16, True), log_polar(8, INNER)), clip=2.0)
