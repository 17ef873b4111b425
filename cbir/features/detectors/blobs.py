"""Blob detectors on a Gaussian scale space. A keypoint's size is twice its characteristic scale."""

import numpy as np

from cbir.features.detectors.extrema import Response, peaks
from cbir.features.orientation import UP, dominant_directions
from cbir.features.protocols import Detector, joined
from cbir.features.pyramid import LEVELS, Octave, Pyramid

_LEAST_CONTRAST = 0.012  # of the scale-normalised Laplacian, where white is 1
_DOUBLED_BLUR = 1.6
_CLEAR = 0.6  # the next highest peak of the directions is under 40% of the highest


def _between(octave: Octave) -> np.ndarray:
    return octave.blurs[:-1] * 2 ** (0.5 / LEVELS)


def _differences(pyramid: Pyramid) -> np.ndarray:
    found = (peaks(octave, Response.DIFFERENCE, _between(octave), _LEAST_CONTRAST / 4) for octave in pyramid.octaves)
    return joined(found)


def _determinants(pyramid: Pyramid, response: Response) -> np.ndarray:
    least = (_LEAST_CONTRAST / 2) ** 2
    found = joined(peaks(octave, response, octave.blurs[:-1], least) for octave in pyramid.octaves)
    found["response"] **= 0.5  # in step with contrast, as the others are
    return found


class BlobsAndSaddles(Detector):
    """DoG blobs and the Hessian's saddles, upright unless they have a clear direction; the default."""

    finds_blobs = falls_back_on_up = True
    size_power = 0.6

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        blobs, saddles = _differences(pyramid), _determinants(pyramid, Response.SADDLE)
        # A difference is this share of the Laplacian, which at a round blob is twice the determinant's root.
        blobs["response"] /= 2 * np.log(2) / LEVELS
        return joined([blobs, saddles])

    def orient(self, pyramid: Pyramid, keypoints: np.ndarray) -> np.ndarray:
        """An unclear direction changes from view to view, and most pictures are upright, so up is the better guess.

        The clear ones, about 40%, are those that would match in a turned picture anyway. An ellipse has no up.
        """
        angles, clarities = dominant_directions(pyramid, keypoints)
        return np.where((clarities < _CLEAR) & (keypoints["stretch"] == 0), UP, angles)


class QuickDifferenceOfGaussians(Detector):
    """DoG without the doubled first octave, which is three quarters of the work. It starts from less blur instead."""

    finds_blobs = True

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        return _differences(pyramid)


class ExactDifferenceOfGaussians(Detector):
    """DoG in 64 bits with symmetric sampling, so that a mirror image has the mirrored keypoints."""

    finds_blobs = True

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        found = []
        for octave in Pyramid(pyramid.grey, _DOUBLED_BLUR, doubled=True, dtype=np.float64).octaves:
            differences = octave._replace(levels=np.abs(np.diff(octave.levels, axis=0)))
            found.append(peaks(differences, Response.GIVEN, _between(octave), _LEAST_CONTRAST / 4))
        return joined(found)


class LaplacianOfGaussian(Detector):
    """Peaks of the scale-normalised Laplacian."""

    finds_blobs = True

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        octaves = Pyramid(pyramid.grey, _DOUBLED_BLUR, doubled=True).octaves
        return joined([peaks(octave, Response.LAPLACIAN, octave.blurs[:-1], _LEAST_CONTRAST) for octave in octaves])


class Hessian(Detector):
    """Peaks of the scale-normalised determinant of the Hessian."""

    finds_blobs = True

    def detect(self, pyramid: Pyramid) -> np.ndarray:
        return _determinants(pyramid, Response.DETERMINANT)
