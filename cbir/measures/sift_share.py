"""Pavlidis's SIFT baseline: matches over the smaller keypoint count."""

import numpy as np

from cbir.features import Extractor, Features
from cbir.features.descriptors.sift import SIFT_MIRROR
from cbir.geometry.brute_force import two_nearest
from cbir.images import load
from cbir.measures.matching import allowed_hands
from cbir.measures.protocols import MeasureOptions
from cbir.options import BuildOptions

_RATIO = 0.8  # Lowe's test


class SiftShare:
    def __init__(self, options: MeasureOptions) -> None:
        self._extractor, self._mirror = Extractor(BuildOptions()), options.mirror

    def describe(self, rgb: np.ndarray) -> Features:
        return self._extractor.extract(load(rgb))

    def compare(self, first: Features, second: Features) -> float:
        fewer, more = sorted((first.descriptors, second.descriptors), key=len)
        if len(fewer) < 2:
            return 0.0
        shares = []
        for opposite in allowed_hands(first, second, self._mirror):
            seen = more[:, SIFT_MIRROR] if opposite else more
            nearest, runner_up = two_nearest(fewer, seen)[1].T
            shares.append(float(np.mean(nearest < _RATIO * runner_up)))
        return max(shares)
