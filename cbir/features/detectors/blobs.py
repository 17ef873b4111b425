"""Blob detectors on a Gaussian scale space. A keypoint's size is twice its characteristic scale."""

import numpy as np

from cbir.features.detectors.extrema import Response, find_peaks
from cbir.features.orientation import UPRIGHT, dominant_orientations
from cbir.features.parameters import ExtractionParameters
from cbir.features.protocols import Detector, concatenate_keypoints
from cbir.features.pyramid import LEVELS, Octave, Pyramid

_DOUBLED_BLUR = 1.6  # Lowe's first blur, for a pyramid that starts at twice the picture's size


def _dog_scales(octave: Octave) -> np.ndarray:
    """Return the scale of each difference of Gaussians: the geometric mean of its two blurs."""
    return octave.blurs[:-1] * 2 ** (0.5 / LEVELS)


def _dog_peaks(pyramid: Pyramid, parameters: ExtractionParameters) -> np.ndarray:
    threshold = parameters.min_contrast / 4
    return concatenate_keypoints(
        find_peaks(octave, Response.DIFFERENCE, _dog_scales(octave), threshold, parameters)
        for octave in pyramid.octaves
    )


def _hessian_peaks(pyramid: Pyramid, response: Response, parameters: ExtractionParameters) -> np.ndarray:
    threshold = (parameters.min_contrast / 2) ** 2
    found = concatenate_keypoints(
        find_peaks(octave, response, octave.blurs[:-1], threshold, parameters) for octave in pyramid.octaves
    )
    found["response"] **= 0.5  # proportional to contrast, as the other detectors' responses are
    return found


class BlobsAndSaddles(Detector):
    """DoG blobs and the Hessian's saddles, upright unless they have a clear direction; the default."""

    finds_blobs = upright_fallback = True

    @property
    def size_power(self) -> float:
        return self.parameters.size_power

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        blobs, saddles = _dog_peaks(pyramid, self.parameters), _hessian_peaks(pyramid, Response.SADDLE, self.parameters)
        # A difference is this share of the Laplacian, which at a round blob is twice the determinant's root.
        blobs["response"] /= 2 * np.log(2) / LEVELS
        return concatenate_keypoints([blobs, saddles])

    def orient(self, pyramid: Pyramid, keypoints: np.ndarray) -> np.ndarray:
        """Return each keypoint's dominant orientation if that is clear, and leave the others upright.

        An unclear orientation changes from view to view, and most pictures are upright, so up is the better guess. The
        clear ones, about 40%, are those that would match in a turned picture anyway. An ellipse is never left upright.
        """
        angles, clarities = dominant_orientations(pyramid, keypoints, self.parameters)
        return np.where(
            (clarities < self.parameters.min_orientation_clarity) & (keypoints["stretch"] == 0), UPRIGHT, angles
        )


class QuickDifferenceOfGaussians(Detector):
    """DoG without the doubled first octave, which is three quarters of the work. It starts from less blur instead."""

    finds_blobs = True

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        return _dog_peaks(pyramid, self.parameters)


class ExactDifferenceOfGaussians(Detector):
    """DoG in 64 bits with symmetric sampling, so that a mirror image has the mirrored keypoints."""

    finds_blobs = True

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        found, threshold = [], self.parameters.min_contrast / 4
        for octave in Pyramid(pyramid.grey, _DOUBLED_BLUR, doubled=True, dtype=np.float64).octaves:
            differences = octave._replace(levels=np.abs(np.diff(octave.levels, axis=0)))
            found.append(find_peaks(differences, Response.GIVEN, _dog_scales(octave), threshold, self.parameters))
        return concatenate_keypoints(found)


class LaplacianOfGaussian(Detector):
    """Peaks of the scale-normalised Laplacian."""

    finds_blobs = True

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        octaves = Pyramid(pyramid.grey, _DOUBLED_BLUR, doubled=True).octaves
        return concatenate_keypoints(
            find_peaks(octave, Response.LAPLACIAN, octave.blurs[:-1], self.parameters.min_contrast, self.parameters)
            for octave in octaves
        )


class Hessian(Detector):
    """Peaks of the scale-normalised determinant of the Hessian."""

    finds_blobs = True

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        return _hessian_peaks(pyramid, Response.DETERMINANT, self.parameters)
