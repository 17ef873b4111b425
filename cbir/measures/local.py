"""The default measure: shared pixels, shared geometry and, failing those, similar details. It needs no model."""

from typing import NamedTuple

import numpy as np

from cbir.features import Extractor, Features
from cbir.features.descriptors.sift import SIFT_MIRROR
from cbir.geometry.brute_force import match_descriptors, two_nearest
from cbir.geometry.placement import place
from cbir.geometry.warping import MIRROR, shrunk
from cbir.images import load
from cbir.measures.matching import allowed_hands
from cbir.measures.overlay import THUMBNAIL_SIDE, Overlay, overlay
from cbir.measures.protocols import MeasureOptions
from cbir.options import BuildOptions
from cbir.reranking.scorer import is_overlay, is_strong

_COARSE_FEATURES = 800
_CLEAREST = 20


class Description(NamedTuple):
    features: Features
    thumbnail: np.ndarray


class Alignment(NamedTuple):
    """The best way found to lay two pictures over each other."""

    evidence: float  # 0 unless the geometry is verified
    overlays: tuple[Overlay, Overlay]


class LocalMeasure:
    def __init__(self, options: MeasureOptions) -> None:
        self._extractor, self._mirror = Extractor(BuildOptions()), options.mirror

    def describe(self, rgb: np.ndarray) -> Description:
        grey = (picture := load(rgb)).pixels
        return Description(self._extractor.extract(picture), shrunk(grey, THUMBNAIL_SIDE / max(grey.shape)))

    def compare(self, first: Description, second: Description) -> float:
        evidence, overlays = self.align(first, second)
        pixels = np.mean([view.share() * view.covered.mean() for view in overlays])
        geometry = 0.7 * evidence / (evidence + 20)
        return 1 - (1 - pixels) * (1 - geometry) * (1 - 0.1 * self._resemblance(first.features, second.features))

    def align(self, first: Description, second: Description) -> Alignment:
        """Try the transform that keypoints give, and frame on frame, which needs none."""
        ours, theirs = first.features, second.features
        hands = allowed_hands(ours, theirs, self._mirror)
        pair = match_descriptors(ours, theirs, SIFT_MIRROR, hands, lambda _, evidence: is_overlay(evidence))
        found = pair.best()
        transforms = [np.eye(3), MIRROR] if self._mirror else [np.eye(3)]
        if found:
            transform = place(found, ours.frame, theirs.frame, (0, 0), refine=True).transform
            own_size, their_size = (np.diag([f.source_width, f.source_height, 1]) for f in (ours.frame, theirs.frame))
            if abs(np.linalg.det(in_shares := np.linalg.inv(their_size) @ transform @ own_size)) > 1e-6:
                transforms.append(in_shares)
        tried = [(overlay(first.thumbnail, second.thumbnail, transform), transform) for transform in transforms]
        view, transform = max(tried, key=lambda attempt: attempt[0].share())
        back = overlay(second.thumbnail, first.thumbnail, np.linalg.inv(transform))
        return Alignment(found.support if found and is_strong(found) else 0, (view, back))

    def _resemblance(self, first: Features, second: Features) -> float:
        """How clearly the largest features find a partner anywhere. This orders pairs that share no geometry."""
        ours, theirs = (
            features.descriptors[np.argsort(features.keypoints[:, 2], kind="stable")[-_COARSE_FEATURES:]]
            for features in (first, second)
        )
        if min(len(ours), len(theirs)) < 2:
            return 0.0
        margins = []
        for opposite in allowed_hands(first, second, self._mirror):
            seen = theirs[:, SIFT_MIRROR] if opposite else theirs
            (partners, forth), (returns, back) = two_nearest(ours, seen), two_nearest(seen, ours)
            ratios = forth[:, 0] / np.maximum(np.minimum(forth[:, 1], back[partners, 1]), 1)
            margins.append((1 - ratios)[returns[partners] == np.arange(len(ours))])
        return float(np.sort(np.concatenate(margins))[-_CLEAREST:].sum() / _CLEAREST)
