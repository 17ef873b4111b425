"""Mean shift (Comaniciu and Meer 2002): OpenCV's filter, then pixels of one mode joined and small regions absorbed."""

import cv2
import numpy as np

from cbir.keywords.segmenters import PARAMETERS, Segmenter
from cbir.keywords.segmenters.graphs import adjacent, components, region_means


class MeanShift(Segmenter):
    """Modes of position and colour."""

    def divide(self, rgb: np.ndarray) -> np.ndarray:
        lab, bandwidths = (
            cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab),
            (PARAMETERS.spatial_bandwidth, PARAMETERS.colour_bandwidth),
        )
        modes = cv2.pyrMeanShiftFiltering(lab, *bandwidths, maxLevel=0).astype(np.float32)
        pixels = np.arange(len(rgb) * rgb.shape[1]).reshape(rgb.shape[:2])
        first, second = adjacent(pixels)
        same = np.linalg.norm(np.subtract(*adjacent(modes)), axis=1) <= PARAMETERS.same_mode
        labels = components(pixels.size, first[same], second[same])
        for share in PARAMETERS.min_region_shares:
            apart = labels[first] != labels[second]
            first, second = first[apart], second[apart]
            own, other = labels[np.concatenate([first, second])], labels[np.concatenate([second, first])]
            small, colours = np.bincount(labels)[own] < share * pixels.size, region_means(labels, modes)
            own, other = own[small], other[small]
            order = np.lexsort((np.square(colours[own] - colours[other]).sum(axis=1), own))
            nearest = order[np.diff(own[order], prepend=-1) > 0]
            labels = components(len(colours), own[nearest], other[nearest])[labels]
        return labels.reshape(rgb.shape[:2])
