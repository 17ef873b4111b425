"""Two ways to make SIFT the same in a mirror. Both start from its root."""

import numpy as np

from cbir.features.sift import SIFT_MIRROR, RootSift


class MiSift(RootSift):
    """Each value merged with its mirror partner, as their sum and their distance (Ma et al. 2010)."""

    mirror_permutation, mirror_invariant = None, True

    def finished(self, sift: np.ndarray) -> np.ndarray:
        rooted, first = super().finished(sift).astype(np.float32), np.flatnonzero(np.arange(128) < SIFT_MIRROR)
        own, partner = rooted[:, first], rooted[:, SIFT_MIRROR[first]]
        return np.minimum(np.hstack([own + partner, np.abs(own - partner)]) * 0.5**0.5 + 0.5, 255).astype(np.uint8)


class Mift(RootSift):
    """SIFT read towards the side of its direction that has more gradient (Guo et al. 2009)."""

    mirror_permutation, mirror_invariant = None, True

    def finished(self, sift: np.ndarray) -> np.ndarray:
        rooted, by_direction = super().finished(sift), sift.reshape(-1, 16, 8).sum(axis=1)
        leans_back = by_direction[:, 1:4].sum(axis=1) < by_direction[:, 5:].sum(axis=1)
        return np.where(leans_back[:, None], rooted[:, SIFT_MIRROR], rooted)
