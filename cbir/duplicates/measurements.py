"""The quantities that the verdict rests on, for one pair of pictures. Each is measured when it is first asked for."""

import math
from typing import NamedTuple, Self

import cv2
import numpy as np

from cbir.duplicates.alignment import Alignment, Box, align, area_scale, grey_of, inverse, overlap_of, transformed_box
from cbir.duplicates.differences import Differences, differences_of
from cbir.duplicates.forensics import descent_of
from cbir.duplicates.noise import noise_of
from cbir.duplicates.parameters import PARAMETERS
from cbir.duplicates.provenance import ComparedImage

_MAX_MISMATCH = 0.45  # beyond this, noise excuses no more drift
_MAX_MOTION = 1.0  # pixels: beyond this a motion is surely there, and its size says no more
Question = tuple[str, dict[str, float]]  # for the model, with its quantities


class Pair(NamedTuple):
    """Two aligned pictures."""

    own: ComparedImage  # the one with the coarser pixels
    other: ComparedImage
    swapped: bool  # from the order in which they were given
    plain: bool  # neither has any detail, as in a clear sky or a dark frame
    aligned: Alignment

    @classmethod
    def of(cls, first: ComparedImage, second: ComparedImage, guess: np.ndarray, in_order: bool = False) -> Self | None:
        """Align two pictures from a rough transform. Return None if they do not fit near it."""
        less, more = sorted((overlap_of(guess), overlap_of(inverse(guess))))
        if not (less >= PARAMETERS.min_overlap and more >= PARAMETERS.min_overlap_of_smaller):
            return None
        if swapped := not in_order and abs(area_scale(guess)) * second.pixels.size < 0.98 * first.pixels.size:
            first, second, guess = second, first, inverse(guess)
        plain = less > 0.999 and _is_plain(first.pixels) and _is_plain(second.pixels)
        aligned = align(first.pixels, second.pixels, guess, fixed=plain)
        return cls(first, second, swapped, plain, aligned) if aligned else None

    @property
    def tiny(self) -> bool:
        """Whether the common part is so small that a camera's motion leaves too little drift to tell it by."""
        return self.aligned.own.size / 3 / 4**self.aligned.level < PARAMETERS.tiny_side**2

    @property
    def icon(self) -> bool:
        """Whether they are so small that both were surely reduced, and have no sensor noise left."""
        return max(self.aligned.own.shape) < PARAMETERS.icon_side

    @property
    def unmoved(self) -> bool:
        return bool(np.abs(self.aligned.to_other - np.eye(3)).max() < PARAMETERS.max_shift)

    def view(self) -> Question:
        """Return the question whether the camera has moved between them."""
        quantities = _framing(self.aligned, self.own.size, self.other.size) | {"compression": self._compression()}
        return "another view" + ", tiny" * self.tiny, quantities

    def blankness(self) -> dict[str, float]:
        """Measure how near the colours of two plain pictures are, for how much they vary."""
        own, other = (cv2.blur(rgb.astype(np.float32), (5, 5)) for rgb in (self.aligned.own, self.aligned.laid()[0]))
        spread = min(float(np.linalg.norm(cv2.meanStdDev(rgb)[1])) for rgb in (own, other))
        pattern = float(np.linalg.norm(cv2.meanStdDev(own - other)[1]))
        return {
            "distance": math.log(math.sqrt(cv2.norm(own, other, cv2.NORM_L2SQR) / own.size) + 0.1),
            "unshared": math.log((pattern + 0.01) / (spread + 0.1)),
            "compression": self._compression(),
        }

    def exposure(self, found: Differences) -> Question:
        """Return the question whether each has a sensor's noise of its own.

        Files with the same JPEG steps get their own question: a camera saves all its frames alike, while saving a
        copy alike changes little.
        """
        own, other = self.own, self.other
        quantities = noise_of(self.aligned.own, *found.laid)
        quantities |= {"recoloured": math.log(found.colours.shift + 4), "compression": self._compression()}
        unreduced = own.size == other.size == own.pixels.shape[1::-1]
        if self.unmoved and unreduced and own.provenance.steps == other.provenance.steps != ():
            descent = descent_of(own, other, self.aligned.to_other, False)
            return "another exposure, saved alike", quantities | {
                "one lost more": abs(descent["gained"]) if descent else 0
            }
        return "another exposure", quantities

    def differences(self) -> Differences:
        return differences_of(self.aligned)

    def box_in(self, box: Box, in_own: bool) -> Box:
        """Convert a box from shares of the compared part to shares of one whole picture."""
        (left, top), (height, width) = self.aligned.corner, self.aligned.own.shape[:2]
        to_own = np.diag([*1 / np.array(self.own.pixels.shape[1::-1]), 1]) @ [
            [width, 0, left],
            [0, height, top],
            [0, 0, 1],
        ]
        return transformed_box(box, to_own if in_own else self.aligned.to_other @ to_own)

    def _compression(self) -> float:
        """Return the log of the larger step to which their JPEG files round broad detail, in the compared pixels."""
        own = self.own.pixels.shape[1] / self.own.size[0]
        other = math.sqrt(
            self.own.pixels.size / 3 / abs(area_scale(self.aligned.to_other)) / math.prod(self.other.size)
        )
        return math.log(1 + max(own * self.own.provenance.step, other * self.other.provenance.step))


def _is_plain(rgb: np.ndarray) -> bool:
    grey = cv2.pyrDown(grey_of(rgb))
    return cv2.norm(grey, cv2.blur(grey, (5, 5)), cv2.NORM_INF) < PARAMETERS.max_plain_detail


def _framing(aligned: Alignment, own_size: tuple[int, int], other_size: tuple[int, int]) -> dict[str, float]:
    """Measure how much an alignment looks like an editor's work, as a hand never holds a camera square or still."""
    side = math.sqrt(aligned.own.size / 3) / 2**aligned.level
    forward, backward = aligned.to_other, inverse(aligned.to_other)
    (a, b), (c, d) = (forward[:2, :2] * np.array(other_size)[:, None] / own_size).tolist()
    area = abs(a * d - b * c)
    slant = min(max(abs(b), abs(c)), max(abs(a), abs(d))) / math.sqrt(area) * side
    shear = min(abs(a * b + c * d), abs(a * c + b * d)) / area * side
    return {
        "broad mismatch": math.log(aligned.broad_mismatch + 0.02),
        "discord": aligned.discord,
        "mismatch": math.log(min(aligned.mismatch, _MAX_MISMATCH) + 0.02),
        "drift": math.log(aligned.drift + 0.005),
        "tilted": min(slant, _MAX_MOTION),
        "tilt shows": math.log(min(max(aligned.tilt, 0), 2) + 0.05),
        "sheared": math.log(shear + 0.1),
        "astride": min(min(_beyond(forward), _beyond(backward)) * side, _MAX_MOTION),
        "size": math.log(min(side, 160)),
    }


def _beyond(transform: np.ndarray) -> float:
    """Return how far the picture reaches out of the other."""
    return max(
        0, *(max(c + max(a, 0) + max(b, 0) - 1, -c - min(a, 0) - min(b, 0)) for a, b, c in transform[:2].tolist())
    )
