"""Learned likeness of the subjects, raised where the subjects are the very same pixels."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from cbir.features.embedding import load_embedder, model_input
from cbir.measures import local
from cbir.measures.protocols import MeasureOptions

_CLEAR_SHARE = 0.05  # of agreeing patches: well above chance
_MOST_FROM_PIXELS = 0.95
_LOWEST_COSINE = -0.15  # unrelated pictures scatter around 0, and should still be ordered


class Description(NamedTuple):
    local: local.Description
    vector: np.ndarray
    subject: np.ndarray  # for each patch, how much it resembles the picture as a whole


class SemanticMeasure:
    def __init__(self, options: MeasureOptions) -> None:
        self._embedder, self._local = load_embedder(options.model), local.LocalMeasure(options)

    def describe(self, rgb: np.ndarray) -> Description:
        [tokens] = self._embedder.tokens([model_input(rgb, side=self._embedder.detailed_side)])
        side = math.isqrt(len(tokens) - 1)
        subject = np.maximum(tokens[-side * side :] @ tokens[0], 0).reshape(side, side) ** 2 + 1e-6
        return Description(self._local.describe(rgb), tokens[0], subject)

    def compare(self, first: Description, second: Description) -> float:
        # Shared pixels count as far as they hold the subject of both, so a shared background counts for little.
        shared = []
        for view, own in zip(self._local.align(first.local, second.local).overlays, (first, second), strict=True):
            weights = cv2.resize(own.subject, view.covered.shape[::-1])
            certainty = 1 - math.exp(-((view.share(weights) / _CLEAR_SHARE) ** 2))
            shared.append(certainty * (weights[view.covered].sum() / weights.sum()) ** 4)
        learned = (float(first.vector @ second.vector) - _LOWEST_COSINE) / (1 - _LOWEST_COSINE)
        return 1 - (1 - learned) * (1 - _MOST_FROM_PIXELS * min(shared))
