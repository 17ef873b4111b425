"""Learned likeness of the subjects, raised where the subjects are the very same pixels."""

import math
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from cbir.features.embedding import files_of, model_input
from cbir.features.networks.files import ModelFiles, full_name, loading
from cbir.measures import local
from cbir.measures.protocols import MeasureOptions
from cbir.ranking.vectors import unit

_CLEAR_SHARE = 0.05  # of agreeing patches: well above chance
_MAX_FROM_PIXELS = 0.95
_DETAILED = (336, 336)  # a small subject needs more pixels, which only some models accept
_LOWEST_COSINE = -0.15  # unrelated pictures scatter around 0, and should still be ordered


class Description(NamedTuple):
    local: local.Description
    vector: np.ndarray
    subject: np.ndarray  # for each patch, how much it resembles the picture as a whole


@cache
def _network(files: ModelFiles) -> Any:
    from cbir.features.networks.vision import TorchRunner, Vision

    return TorchRunner(Vision(files, files.normalisation(), "own"))


class SemanticMeasure:
    def __init__(self, options: MeasureOptions) -> None:
        files, self._local = files_of(full_name(options.model)), local.LocalMeasure(options)
        with loading(files.name):
            self._size = _DETAILED if files.config["model_type"].startswith("dinov2") else files.size
            self._network = _network(files)
            self._network(np.zeros((*self._size[::-1], 3), np.uint8))  # what fails here is no vision model

    def describe(self, rgb: np.ndarray) -> Description:
        vector, tokens = map(unit, self._network(model_input(rgb, self._size)))
        side = math.isqrt(len(tokens))
        subject = np.maximum(tokens[-side * side :] @ vector, 0).reshape(side, side) ** 2 + 1e-6
        return Description(self._local.describe(rgb), vector, subject)

    def compare(self, first: Description, second: Description) -> float:
        # Shared pixels count as far as they hold the subject of both, so a shared background counts for little.
        shared = []
        for view, own in zip(self._local.align(first.local, second.local).overlays, (first, second), strict=True):
            weights = cv2.resize(own.subject, view.covered.shape[::-1])
            certainty = 1 - math.exp(-((view.share(weights) / _CLEAR_SHARE) ** 2))
            shared.append(certainty * (weights[view.covered].sum() / weights.sum()) ** 4)
        learned = (float(first.vector @ second.vector) - _LOWEST_COSINE) / (1 - _LOWEST_COSINE)
        return 1 - (1 - learned) * (1 - _MAX_FROM_PIXELS * min(shared))
