"""The default measure: shared pixels, shared geometry and, failing those, similar details. It needs no model."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cbir.features import Extractor, Features
from cbir.features.descriptors.sift import SIFT_MIRROR
from cbir.geometry.brute_force import match_descriptors, two_nearest
from cbir.geometry.placement import place, project
from cbir.geometry.warping import MIRROR, UNIT_SQUARE, correlate, shrunk, size_of, warped
from cbir.images import load
from cbir.measures.matching import allowed_hands
from cbir.measures.protocols import MeasureOptions
from cbir.options import BuildOptions
from cbir.reranking.scorer import is_overlay, is_strong


@dataclass(frozen=True)
class LocalParameters:
    side: int = 320  # of the grey thumbnails that are compared
    patch: int = 5  # in pixels: so small that patches still agree between bars that break every keypoint
    min_correlation: float = 0.8  # for two patches to agree
    flat_variance: float = 0.05  # in grey levels squared: a patch with less detail shows nothing
    min_patches: int = 300  # a smaller overlap counts for less
    chance_share: float = 0.015  # of agreeing patches, which the best of a few wrong transforms reaches
    coarse_features: int = 800  # the largest of each picture, which are compared when no geometry is shared
    clearest_matches: int = 20  # of those, which give the resemblance


LOCAL = LocalParameters()


class PatchAgreement(NamedTuple):
    """Where two aligned pictures are the same, patch by patch, on the grid of one of them."""

    covered: np.ndarray  # the other picture reaches here
    textured: np.ndarray  # there is detail here to compare
    agreement: np.ndarray  # 1 where the detail is the same, and -1 where it is opposite: on average 0 by chance

    def share(self, weights: np.ndarray | float = 1.0) -> float:
        """Return the share of the covered detail that agrees."""
        counted = (self.covered & self.textured) * (weights / np.mean(weights))
        return max(
            0.0, float((self.agreement * counted).sum() / max(counted.sum(), LOCAL.min_patches)) - LOCAL.chance_share
        )


def compare_patches(own: np.ndarray, other: np.ndarray, to_other: np.ndarray) -> PatchAgreement:
    """Compare thumbnails on the grid of `own`. `to_other` maps shares of its sides to shares of the other's."""
    area = cv2.contourArea(np.float32(project(to_other, UNIT_SQUARE) * size_of(other)))
    zoom = float(np.sqrt(max(area, 1) / own.size))
    # Both at the resolution of the coarser, as the other has no finer detail to agree with.
    own, seen, covered = warped(shrunk(own, zoom), shrunk(other, 1 / zoom), to_other, perspective=True)
    ours, theirs = (pixels - cv2.blur(pixels, (3, 3)) for pixels in (own, seen))
    correlation, own_power, their_power = correlate(ours, theirs, (LOCAL.patch,) * 2, LOCAL.flat_variance)
    agreement = np.sign(correlation) * (np.abs(correlation) > LOCAL.min_correlation)
    return PatchAgreement(covered, np.maximum(own_power, their_power) > LOCAL.flat_variance, agreement)


class Description(NamedTuple):
    features: Features
    thumbnail: np.ndarray


class BestOverlap(NamedTuple):
    """The best way found to lay two pictures over each other."""

    support: float  # of the keypoints' transform; 0 unless it is strong
    overlays: tuple[PatchAgreement, PatchAgreement]


class LocalMeasure:
    def __init__(self, options: MeasureOptions) -> None:
        self._extractor, self._mirror = Extractor(BuildOptions()), options.mirror

    def describe(self, rgb: np.ndarray) -> Description:
        grey = (picture := load(rgb)).pixels
        return Description(self._extractor.extract(picture), shrunk(grey, LOCAL.side / max(grey.shape)))

    def compare(self, first: Description, second: Description) -> float:
        support, overlays = self.align(first, second)
        pixels = np.mean([view.share() * view.covered.mean() for view in overlays])
        geometry = 0.7 * support / (support + 20)
        return 1 - (1 - pixels) * (1 - geometry) * (1 - 0.1 * self._resemblance(first.features, second.features))

    def align(self, first: Description, second: Description) -> BestOverlap:
        """Align two pictures by their keypoints, or frame on frame if that agrees better."""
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
        tried = [(compare_patches(first.thumbnail, second.thumbnail, transform), transform) for transform in transforms]
        view, transform = max(tried, key=lambda attempt: attempt[0].share())
        back = compare_patches(second.thumbnail, first.thumbnail, np.linalg.inv(transform))
        return BestOverlap(found.support if found and is_strong(found) else 0, (view, back))

    def _resemblance(self, first: Features, second: Features) -> float:
        """Measure how clearly the largest features find a match anywhere. It orders pairs that share no geometry."""
        ours, theirs = (
            features.descriptors[np.argsort(features.keypoints[:, 2], kind="stable")[-LOCAL.coarse_features :]]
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
        return float(np.sort(np.concatenate(margins))[-LOCAL.clearest_matches :].sum() / LOCAL.clearest_matches)
