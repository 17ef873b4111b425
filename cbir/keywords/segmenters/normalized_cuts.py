"""Normalized cuts (Shi and Malik 2000) on superpixels, and the iterated form of Gabbur and Barnard."""

import cv2
import numpy as np

from cbir.keywords.segmenters import REGIONS, Segmenter
from cbir.keywords.segmenters.graphs import means, neighbours

_SUPERPIXEL = 9  # pixels
_CUE_SPREAD, _CONTOUR_SPREAD = 18.0, 25.0
_TEXTURE_WEIGHT = 1.5
_FAR = 0.02  # the weight of a link between regions that do not touch, in the iterated form
_STAGES = (4 * REGIONS, 2 * REGIONS, REGIONS)


def best_cut(weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The least Ncut along the second generalised eigenvector, and the nodes on one side of it."""
    if len(weights) < 2:
        return np.inf, np.zeros(0, int)
    degrees = weights.sum(axis=1)
    roots = np.sqrt(degrees)
    order = np.argsort(np.linalg.eigh(weights / roots / roots[:, None])[1][:, -2] / roots)
    volumes = degrees[order].cumsum()[:-1]
    cuts = volumes - weights[np.ix_(order, order)].cumsum(axis=0).cumsum(axis=1).diagonal()[:-1]
    costs = cuts / volumes + cuts / (degrees.sum() - volumes)
    return float(costs.min()), order[: costs.argmin() + 1]


def partition(weights: np.ndarray, count: int) -> np.ndarray:
    """Each node's group, after making the cheapest cut of any group until there are `count`."""
    groups, cuts = np.zeros(len(weights), int), [best_cut(weights)]
    for new in range(1, min(count, len(weights))):
        chosen = min(range(new), key=lambda group: cuts[group][0])
        groups[np.flatnonzero(groups == chosen)[cuts[chosen][1]]] = new
        cuts[chosen], last = (best_cut(weights[np.ix_(groups == group, groups == group)]) for group in (chosen, new))
        cuts.append(last)
    return groups


class NormalizedCuts(Segmenter):
    """Superpixels, linked to those they touch by colour, texture and contour."""

    stages: tuple[int, ...] = (REGIONS,)
    far = 1e-7

    def divide(self, rgb: np.ndarray) -> np.ndarray:
        lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
        superpixels = cv2.ximgproc.createSuperpixelSLIC(lab, cv2.ximgproc.SLIC, min(_SUPERPIXEL, *rgb.shape[:2]), 20)
        superpixels.iterate(4)
        superpixels.enforceLabelConnectivity()
        labels = np.unique(superpixels.getLabels(), return_inverse=True)[1].reshape(rgb.shape[:2])
        light = lab[..., 0].astype(np.float32)
        cues = np.dstack(
            [
                lab * np.array([0.6, 1.5, 1.5], np.float32),
                *(_TEXTURE_WEIGHT * np.abs(slope) for slope in np.gradient(light)),
            ]
        )
        contours = np.linalg.norm(
            np.subtract(*neighbours(cv2.GaussianBlur(lab.astype(np.float32), (0, 0), 0.8))), axis=1
        )
        for count in self.stages:
            labels = partition(self._weights(labels, cues, contours), count)[labels]
        return labels

    def _weights(self, labels: np.ndarray, cues: np.ndarray, contours: np.ndarray) -> np.ndarray:
        described, (first, second) = means(labels, cues), neighbours(labels)
        count, areas = len(described), np.bincount(labels.ravel()) / _SUPERPIXEL**2
        touching = np.bincount(first * count + second, np.exp(-contours / _CONTOUR_SPREAD), count**2).reshape(
            count, count
        )
        np.fill_diagonal(touching, 0)
        alike = np.exp(-np.square(described[:, None] - described).sum(axis=2) / (2 * _CUE_SPREAD**2))
        return (alike + 1e-3) * ((touching + touching.T) / _SUPERPIXEL + self.far * np.outer(areas, areas))


class IteratedCuts(NormalizedCuts):
    """The regions of one pass are the nodes of the next, and all are linked, so that a plain sky stays whole."""

    stages, far = _STAGES, _FAR
