"""Affine adaptation (Baumberg 2000): reshaping a blob until its second-moment matrix is isotropic."""

import numpy as np

from cbir.features.parameters import EXTRACTION, ExtractionParameters
from cbir.features.patches import gaussian_matrix, gradients, grid, sample_patches, shapes_of
from cbir.features.pyramid import Pyramid

_SIDE = 19  # of the patch, in samples
_RADIUS, _WINDOW = 5.0, 2.0  # of the patch and of its Gaussian weighting, in units of a keypoint's scale


def adapt_affine_shapes(
    pyramid: Pyramid, keypoints: np.ndarray, parameters: ExtractionParameters = EXTRACTION
) -> np.ndarray:
    """Fit an ellipse to each keypoint, and drop those that lie along an edge. They have no angle yet."""
    _, first = np.unique(np.stack([keypoints[name] for name in ("x", "y", "size")]), axis=1, return_index=True)
    keypoints = keypoints[np.sort(first)]  # one blob may come with several angles
    keypoints["angle"] = 0
    blur, moving = gaussian_matrix(_SIDE, 0.55 * _SIDE / (2 * _RADIUS)), np.arange(len(keypoints))
    window = np.exp(-np.square(grid(_SIDE))[:, 1:-1, 1:-1].sum(axis=0) * (_RADIUS / _WINDOW) ** 2 / 2).ravel()
    longest = np.log(parameters.max_axis_ratio)
    for _ in range(parameters.affine_iterations):
        # Blurred in the patch and not in the picture, where a round blur would pull every ellipse towards a circle.
        across, down = gradients(blur @ sample_patches(pyramid, keypoints[moving], _SIDE, _RADIUS, blur=0.22) @ blur.T)
        xx, xy, yy = (
            (product.reshape(-1, len(window)) @ window).astype(float) for product in (across**2, across * down, down**2)
        )
        stretch, shear = (-value / 2 for value in _half_logarithm(xx + 1e-9, xy, yy + 1e-9))
        shape = shapes_of(keypoints["stretch"][moving], keypoints["shear"][moving]) @ shapes_of(stretch, shear)
        squared = shape @ shape.transpose(0, 2, 1)
        new = [value / 2 for value in _half_logarithm(squared[:, 0, 0], squared[:, 0, 1], squared[:, 1, 1])]
        keypoints["stretch"][moving], keypoints["shear"][moving] = new
        moving = moving[(np.hypot(stretch, shear) > parameters.affine_tolerance) & (2 * np.hypot(*new) < longest)]
    return keypoints[2 * np.hypot(keypoints["stretch"], keypoints["shear"]) < longest]


def _half_logarithm(xx: np.ndarray, xy: np.ndarray, yy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the p and q for which a symmetric matrix is a multiple of exp([[p, q], [q, -p]])."""
    anisotropy = np.maximum(np.hypot((xx - yy) / 2, xy), 1e-30)
    length = np.arctanh(np.minimum(2 * anisotropy / (xx + yy), 0.9999))
    return length * (xx - yy) / 2 / anisotropy, length * xy / anisotropy
