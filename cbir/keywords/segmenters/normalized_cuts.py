"""Normalized cuts (Shi and Malik 2000) on superpixels, and the iterated form of Gabbur and Barnard."""

import cv2
import numpy as np

from cbir.keywords.segmenters import PARAMETERS, REGIONS, Segmenter
from cbir.keywords.segmenters.graphs import adjacent, region_means


def best_cut(weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the least Ncut along the second generalised eigenvector, and the nodes on one side of it."""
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
    """Return each node's group, after making the cheapest cut of any group until there are `count`."""
    groups, cuts = np.zeros(len(weights), int), [best_cut(weights)]
    for new in range(1, min(count, len(weights))):
        chosen = min(range(new), key=lambda group: cuts[group][0])
        groups[np.flatnonzero(groups == chosen)[cuts[chosen][1]]] = new
        cuts[chosen], last = (best_cut(weights[np.ix_(groups == group, groups == group)]) for group in (chosen, new))
        cuts.append(last)
    return groups


class NormalizedCuts(Segmenter):
    """Superpixels, linked to those they touch by colour, texture and contour."""

    stages: tuple[int, ...] = (REGIONS,)  # the number of regions after each pass
    distant_affinity = 1e-7  # only enough to keep the graph connected

    def divide(self, rgb: np.ndarray) -> np.ndarray:
        lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
        side = min(PARAMETERS.superpixel_side, *rgb.shape[:2])
        superpixels = cv2.ximgproc.createSuperpixelSLIC(lab, cv2.ximgproc.SLIC, side, ruler=20)
        superpixels.iterate(4)
        superpixels.enforceLabelConnectivity()
        labels = np.unique(superpixels.getLabels(), return_inverse=True)[1].reshape(rgb.shape[:2])
        texture = PARAMETERS.texture_weight * np.abs(np.gradient(lab[..., 0].astype(np.float32)))
        cues = np.dstack([lab * np.array(PARAMETERS.lab_weights, np.float32), *texture])
        blurred = cv2.GaussianBlur(lab.astype(np.float32), (0, 0), 0.8)
        contours = np.linalg.norm(np.subtract(*adjacent(blurred)), axis=1)
        for count in self.stages:
            labels = partition(self._affinities(labels, cues, contours), count)[labels]
        return labels

    def _affinities(self, labels: np.ndarray, cues: np.ndarray, contours: np.ndarray) -> np.ndarray:
        """Weigh each pair of regions by how alike they are, and by how long and faint their common border is."""
        described, (first, second), side = region_means(labels, cues), adjacent(labels), PARAMETERS.superpixel_side
        count, areas = len(described), np.bincount(labels.ravel()) / side**2
        faintness = np.exp(-contours / PARAMETERS.contour_scale)
        touching = np.bincount(first * count + second, faintness, count**2).reshape(count, count)
        np.fill_diagonal(touching, 0)
        alike = np.exp(-np.square(described[:, None] - described).sum(axis=2) / (2 * PARAMETERS.affinity_sigma**2))
        return (alike + 1e-3) * ((touching + touching.T) / side + self.distant_affinity * np.outer(areas, areas))


class IteratedCuts(NormalizedCuts):
    """The regions of one pass are the nodes of the next, and all are linked, so that a plain sky stays whole."""

    stages, distant_affinity = (4 * REGIONS, 2 * REGIONS, REGIONS), PARAMETERS.distant_affinity
